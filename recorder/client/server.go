package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// The variables that name a Server.
const (
	ServerVariable    = "STEPWIND_SERVER"
	TokenVariable     = "STEPWIND_TOKEN"
	TokenFileVariable = "STEPWIND_TOKEN_FILE"
	CAVariable        = "STEPWIND_CA"
)

const (
	connectLimit = 10 * time.Second
	// idleLimit is below the server's, so that no call is sent on a connection that it is closing.
	idleLimit = time.Minute
)

// Server is a recorder that `stepwind serve` runs, usually on another host.
type Server struct {
	URL string
	// The token is in TokenFile if that is set, and otherwise in Token.
	Token, TokenFile string
	// CAFile holds PEM certificates to trust in place of the system's.
	CAFile string
}

// Connect returns a client of a server. It does not connect yet, and uses no local store.
func Connect(server Server) (*Client, error) {
	to := &serverLink{Server: server, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectLimit}).DialContext,
		TLSHandshakeTimeout: connectLimit, IdleConnTimeout: idleLimit, MaxIdleConnsPerHost: 8,
	}}
	if err := to.prepare(); err != nil {
		return nil, err
	}
	via := link{&http.Client{Transport: to, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
	return &Client{server: to, starting: via, watching: via}, nil
}

// Exposed reports whether the token and all data cross a network in clear.
func (c *Client) Exposed() bool {
	if c.server == nil || c.server.base.Scheme == "https" {
		return false
	}
	address, _ := netip.ParseAddr(c.server.base.Hostname()) // a name gives no address
	return !address.IsLoopback() && c.server.base.Hostname() != "localhost"
}

// serverLink sends each request to a server, and explains what goes wrong on the way.
type serverLink struct {
	Server
	base      *url.URL
	transport *http.Transport
}

func (l *serverLink) prepare() (err error) {
	invalid := func(format string, args ...any) error { return sessions.Errorf(sessions.ErrInvalid, format, args...) }
	if strings.Contains(l.URL, "@") {
		return invalid("a server's address takes no user or password: put the token in $%s", TokenVariable)
	}
	l.base, err = url.Parse(strings.TrimRight(l.URL, "/"))
	if err != nil || l.base.Scheme != "http" && l.base.Scheme != "https" || l.base.Hostname() == "" || l.base.RawQuery != "" {
		return invalid("a server's address is like https://HOST:7337, and %q is not", l.URL)
	}
	if l.TokenFile != "" {
		token, err := os.ReadFile(l.TokenFile)
		if err != nil {
			return fmt.Errorf("read the server's token: %w", err)
		}
		l.Token = string(token)
	}
	if l.Token = strings.TrimSpace(l.Token); l.Token == "" || strings.ContainsFunc(l.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return invalid("%s needs a token of one word: put it in $%s, or in a file named by --server-token-file; `stepwind serve` says where it keeps it", l.URL, TokenVariable)
	}
	if l.CAFile != "" {
		pem, err := os.ReadFile(l.CAFile)
		if err != nil {
			return fmt.Errorf("read the server's CA: %w", err)
		}
		l.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !l.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return invalid("%s holds no PEM certificate", l.CAFile)
		}
		l.CAFile, err = filepath.Abs(l.CAFile) // for a harness that runs elsewhere
		return err
	}
	return nil
}

func (l *serverLink) RoundTrip(request *http.Request) (response *http.Response, err error) {
	request = request.Clone(request.Context())
	if request.URL, err = url.Parse(l.base.String() + request.URL.RequestURI()); err != nil {
		return nil, err
	}
	request.Host = ""
	request.Header.Set("Authorization", "Bearer "+l.Token)
	request.Header.Set(api.ProtocolHeader, api.Protocol)
	if response, err = l.transport.RoundTrip(request); err != nil {
		return nil, l.unreachable(err)
	}
	switch protocol := response.Header.Get(api.ProtocolHeader); {
	case protocol == "" && l.base.Scheme == "http" && response.StatusCode == http.StatusBadRequest:
		err = fmt.Errorf("%s did not understand the request: if it has a certificate, use https://", l.URL)
	case protocol == "":
		err = fmt.Errorf("%s answered with status %d, and not as `stepwind serve` does: check the address, and that both sides have the same Stepwind", l.URL, response.StatusCode)
	case protocol != api.Protocol:
		err = fmt.Errorf("%s speaks protocol %.20q and this Stepwind speaks %q: upgrade the older one", l.URL, protocol, api.Protocol)
	case response.StatusCode == http.StatusUnauthorized:
		err = &api.Error{Code: "unauthorized", Message: l.URL + " refused the token: give the one that `stepwind serve` names when it starts"}
	default:
		return response, nil
	}
	_ = response.Body.Close() // nothing was read
	return nil, err
}

func (l *serverLink) unreachable(err error) error {
	advice := "check that `stepwind serve` is running there"
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.As(err, new(x509.UnknownAuthorityError)):
		advice = "to trust its certificate, name a copy with --server-ca or $" + CAVariable
	case errors.As(err, new(*tls.CertificateVerificationError)):
		advice = "check the address against its certificate"
	case errors.As(err, new(tls.RecordHeaderError)):
		advice = "if it has no certificate, use http://"
	}
	return fmt.Errorf("cannot reach %s (%w): %s", l.URL, err, advice)
}

// environment has the variables that lead another process to the same recorder.
func (c *Client) environment() []string {
	if c.server != nil {
		return []string{ServerVariable + "=" + c.server.URL, TokenVariable + "=" + c.server.Token, TokenFileVariable + "=", CAVariable + "=" + c.server.CAFile}
	}
	variables := []string{ServerVariable + "=", "STEPWIND_HOME=" + c.daemon.store}
	if c.daemon.program != "" {
		variables = append(variables, "STEPWIND_PROGRAM="+c.daemon.program)
	}
	return variables
}
