// Package e2b answers E2B's API with sessions: the control routes, and those of the
// services that E2B runs inside a sandbox. Package recorder/e2b puts it on a port.
package e2b

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/sessions"
)

// The ports at which clients expect E2B's own services in a sandbox.
const (
	envdPort        = 49983
	interpreterPort = 49999
)

// maxJSON bounds a request that is not a file, in bytes.
const maxJSON = 2 * sessions.MaxCommand

// Service holds the state that all of a recorder's E2B clients share. It is safe for concurrent use.
type Service struct {
	*session.Manager
	// servers has each *server by its ID, sandboxes each *sandbox by its name, and builds each *templateBuild by its ID.
	servers, sandboxes, builds sync.Map
}

// New returns a service that no client can reach until Serve is called.
func New(m *session.Manager) *Service { return &Service{Manager: m} }

// server is the API as one operator offers it.
type server struct {
	*Service
	api.E2B
	granted                    egress.Rules
	control, envd, interpreter *http.ServeMux
	// uploaded maps the hash of a template's files to an upload's ID.
	uploaded sync.Map
}

// Serve answers the requests that carry the ID which it passes to ready, until the context ends.
func (s *Service) Serve(ctx context.Context, settings api.E2B, ready func(id string)) (err error) {
	v := &server{Service: s, E2B: settings, control: http.NewServeMux(), envd: http.NewServeMux(), interpreter: http.NewServeMux()}
	if v.granted, err = egress.ParseRules(settings.Sandbox.AllowHosts); err != nil {
		return invalid("%w", err)
	} else if settings.Key == "" {
		return invalid("E2B's API needs a key")
	}
	for _, mux := range []*http.ServeMux{v.control, v.envd, v.interpreter} {
		handle(mux, "/", func(_ http.ResponseWriter, r *http.Request) error { return unsupported(r.Method + " " + r.URL.Path) })
	}
	v.routeSandboxes()
	v.routeSnapshots()
	v.routeTemplates()
	v.routeCommands()
	v.routeFiles()
	v.routeWatchers()
	v.routeInterpreter()
	id := rand.Text()
	s.servers.Store(id, v)
	defer s.servers.Delete(id)
	ready(id)
	<-ctx.Done()
	return nil
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = r.WithContext(context.WithValue(r.Context(), metricsKey{}, s.Metrics))
	err := s.Work.Do(r.Context(), func(ctx context.Context) error {
		v, ok := s.servers.Load(r.Header.Get(api.E2BHeader))
		if !ok {
			return failure{http.StatusServiceUnavailable, "the recorder has restarted; try again"}
		}
		r.Header.Del(api.E2BHeader)
		return v.(*server).route(w, r.WithContext(ctx))
	})
	if err != nil {
		countFailure(r.Context(), err)
		writeError(w, err)
	}
}

// route finds whom a request is for: by its host name, by its headers, or by the signature in its URL.
func (v *server) route(w http.ResponseWriter, r *http.Request) error {
	name, port := Addressee(r, v.Domain)
	switch {
	case name == "" && r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		all, _ := v.Store.Sessions() // with none, the signature fits no sandbox
		name = SignedFor(r, v.Key, all)
	case name == "" && strings.HasPrefix(r.URL.Path, UploadPath):
		v.control.ServeHTTP(w, r)
		return nil
	case name == "" && !equal(r.Header.Get("X-API-Key"), v.Key):
		return failure{http.StatusUnauthorized, "the API key is missing or wrong: Stepwind sets its own in E2B_API_KEY"}
	case name == "":
		v.control.ServeHTTP(w, r)
		return nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if port == "" {
		number = envdPort
	} else if err != nil {
		return invalid("%.20q is not a port", port)
	}
	return v.routeInside(w, r, name, int(number))
}

type callKey struct{}

// call is a request to something inside a running sandbox.
type call struct {
	*sandbox
	session sessions.Session
	// user is the one that the request names, or else the sandbox's default.
	user string
}

func callOf(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

func (v *server) routeInside(w http.ResponseWriter, r *http.Request, name string, port int) error {
	hasAccess, hasTraffic := equal(r.Header.Get("X-Access-Token"), v.token("access", name)), equal(r.Header.Get(trafficHeader), v.token("traffic", name))
	switch {
	case hasAccess || port == interpreterPort && hasTraffic:
	case port == envdPort && r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		if err := v.checkSignature(r, name); err != nil {
			return err
		}
	case port == envdPort || port == interpreterPort:
		return failure{http.StatusUnauthorized, "the sandbox's access token is missing or wrong: connect to the sandbox again"}
	}
	sb, found, err := v.find(name)
	if err == nil {
		err = v.checkGrant(found)
	}
	if err == nil && found.Sandbox.PrivatePorts && !hasAccess && !hasTraffic && port != envdPort {
		return failure{http.StatusForbidden, "this sandbox takes no public traffic: send its token as " + trafficHeader}
	}
	if err == nil && (port == interpreterPort || port == envdPort) && r.URL.Path != "/health" {
		err = v.reportLoss(found, notCarriedOut)
	}
	if err == nil && found.Sandbox.State == sessions.SandboxPaused && found.Sandbox.AutoResume && (port != envdPort || r.URL.Path != "/health") {
		found, err = sb.connect(r.Context(), defaultTimeout)
	}
	if errors.Is(err, sessions.ErrNotFound) || err == nil && found.Sandbox.State != sessions.SandboxRunning {
		// The SDKs know these words, and add the likely causes.
		return reply(w, http.StatusBadGateway, object{"code": http.StatusBadGateway, "message": "The sandbox was not found", "sandboxId": name})
	} else if err != nil {
		return err
	}
	c := call{sb, found, found.Sandbox.Defaults.User}
	if user, _, _ := r.BasicAuth(); user != "" {
		c.user = user
	} else if user = r.URL.Query().Get("username"); user != "" {
		c.user = user
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), callKey{}, c))
	defer cancel(nil)
	defer context.AfterFunc(sb.lifetime(), func() { cancel(errEnded) })()
	switch r = r.WithContext(ctx); port {
	case envdPort:
		v.envd.ServeHTTP(w, r)
	case interpreterPort:
		v.interpreter.ServeHTTP(w, r)
	default:
		return c.forward(w, r, port)
	}
	return nil
}

// token derives a sandbox's credential from the key, so that the store holds none.
func (v *server) token(purpose, name string) string { return token(v.Key, purpose, name) }

func token(key, purpose, name string) string {
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprint(mac, purpose, " ", name)
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func equal(given, wanted string) bool { return hmac.Equal([]byte(given), []byte(wanted)) }

// failure is an error with the status that E2B's clients know it by.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f failure) Error() string { return f.Message }

// errEnded has the words by which clients know the cause.
var errEnded = failure{http.StatusBadGateway, "the sandbox was killed or reached its end of life, or it was paused"}

func invalid(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}

func notFound(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrNotFound, format, args...)
}

func unsupported(what string) error {
	return failure{http.StatusNotImplemented, fmt.Sprintf("Stepwind does not support %.200s; docs/e2b.md lists what it does", what)}
}

func failureOf(err error) failure {
	if f, ok := errors.AsType[failure](err); ok {
		return f
	}
	if status, ok := statusOfPath(err); ok {
		return failure{status, err.Error()}
	}
	_, status := api.NewError(err)
	return failure{status, err.Error()}
}

func writeError(w http.ResponseWriter, err error) {
	f := failureOf(err)
	_ = reply(w, f.Code, f)
}

// reply sends a value as JSON, or with nil just the status. It always returns nil, as only a client that has gone makes it fail.
func reply(w http.ResponseWriter, status int, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if value != nil {
		_ = json.NewEncoder(w).Encode(value)
	}
	return nil
}

// handle adds a route. Its handler may fail only before it writes.
func handle(mux *http.ServeMux, pattern string, serve func(http.ResponseWriter, *http.Request) error) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			countFailure(r.Context(), err)
			writeError(w, err)
		}
	})
}

// handleJSON is handle for a route whose body, if it has one, is JSON.
func handleJSON[Body any](mux *http.ServeMux, pattern string, serve func(http.ResponseWriter, *http.Request, Body) error) {
	handle(mux, pattern, func(w http.ResponseWriter, r *http.Request) error {
		var body Body
		data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxJSON))
		if err == nil && len(data) > 0 {
			err = json.Unmarshal(data, &body)
		}
		if err != nil {
			return invalid("the request's body cannot be read: %w", err)
		}
		return serve(w, r, body)
	})
}

// object is a reply that has no type of its own.
type object = map[string]any
