package tcp

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
)

type guard struct {
	token, readToken string
	names            []string
	certificate      *x509.Certificate
	maxRequest       int64
	companion        Companion
}

type connKey struct{}

func (g guard) wrap(next http.Handler) http.Handler {
	reading := readOnly(next)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		claimed, refuse := g.companion != nil && g.companion.Claims(request), refuse
		if claimed {
			refuse = func(w http.ResponseWriter, status int, _, message string) { g.companion.Refuse(w, status, message) }
		} else {
			w.Header().Set(api.ProtocolHeader, api.Protocol)
		}
		switch protocol := request.Header.Get(api.ProtocolHeader); {
		case !g.answersTo(request.Host):
			refuse(w, http.StatusForbidden, "forbidden", "this server does not answer to that host name: start it with --host-name NAME")
		case !sameOrigin(request):
			refuse(w, http.StatusForbidden, "forbidden", "pages from other origins may not call this server")
		case !claimed && !hasToken(request, g.token) && !hasToken(request, g.readToken):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "unauthorized", `the token is missing or wrong: send it as "Authorization: Bearer TOKEN"`)
		case protocol != "" && protocol != api.Protocol:
			refuse(w, http.StatusBadRequest, "invalid", fmt.Sprintf("this server speaks protocol %q and its client %.20q: upgrade the older one", api.Protocol, protocol))
		case request.ContentLength > g.maxRequest:
			refuse(w, http.StatusRequestEntityTooLarge, "invalid", fmt.Sprintf("the request is over this server's limit of %d bytes", g.maxRequest))
		default:
			request.Body = http.MaxBytesReader(w, request.Body, g.maxRequest)
			if claimed {
				request.Header.Set("X-Forwarded-Proto", schemeOf(request))
				g.companion.ServeHTTP(w, request)
			} else if hasToken(request, g.token) {
				next.ServeHTTP(w, request)
			} else {
				reading.ServeHTTP(w, request)
			}
		}
	})
}

// readOnly passes on the routes that package api opens to a read-only token, and refuses all else.
func readOnly(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	for _, pattern := range api.LookingPatterns() {
		mux.Handle(pattern, next)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusForbidden, "forbidden", "this token is read-only: it can look, but running or changing anything needs the server's full token")
	})
	return mux
}

// answersTo stops DNS rebinding, which needs a name: an IP address is always safe.
func (g guard) answersTo(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	_, notAddress := netip.ParseAddr(host)
	return notAddress == nil ||
		g.companion != nil && strings.HasSuffix(strings.ToLower(host), "."+g.companion.Domain()) ||
		slices.ContainsFunc(g.names, func(name string) bool { return strings.EqualFold(name, host) }) ||
		g.certificate != nil && g.certificate.VerifyHostname(host) == nil
}

func schemeOf(request *http.Request) string {
	if conn, either := request.Context().Value(connKey{}).(*eitherConn); request.TLS != nil || either && conn.isSecure() {
		return "https"
	}
	return "http"
}

func sameOrigin(request *http.Request) bool {
	origin := request.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin == "" || err == nil && strings.EqualFold(parsed.Host, request.Host)
}

func hasToken(request *http.Request, token string) bool {
	scheme, sent, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	given, wanted := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Connection", "close")
	(&api.Error{Code: code, Message: message}).Write(w, status)
}
