// Package e2b offers E2B's API on a port, so that programs written for E2B are recorded unchanged.
// It passes their requests to the store's daemon, which does the work.
package e2b

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/server/tcp"
)

// DefaultDomain needs no DNS, since names under localhost mean loopback.
const DefaultDomain = "e2b.localhost"

// Key returns the API key that goes with a token. Older SDKs take only keys of this form.
func Key(token string) string { return fmt.Sprintf("e2b_%.20x", sha256.Sum256([]byte(token))) }

// Port is all of a tcp.Companion for E2B's API but its handler. Its value is the domain, in small letters.
type Port string

// Domain implements tcp.Companion.
func (p Port) Domain() string { return string(p) }

// Claims implements tcp.Companion. Stepwind's own routes are all under /v1.
func (p Port) Claims(r *http.Request) bool {
	return !strings.HasPrefix(r.URL.Path, "/v1/") || r.Header.Get("E2b-Sandbox-Id") != "" ||
		strings.HasSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), "."+string(p))
}

// Refuse implements tcp.Companion.
func (p Port) Refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"code": status, "message": message}) // fails only if the client has gone
}

// Server is E2B's API as a tcp.Companion.
type Server struct {
	Port
	life     context.Context
	client   *client.Client
	proxy    http.Handler
	settings api.E2B
	token    string

	mu sync.Mutex
	// id is what the daemon knows the settings by, until lost is closed.
	id   string
	lost chan struct{}
}

// New has the daemon serve the API until the context ends. Clients may send the token, or its Key.
func New(ctx context.Context, c *client.Client, token string, settings api.E2B) (*Server, error) {
	settings.Key, settings.Domain = Key(token), strings.ToLower(settings.Domain)
	s := &Server{Port: Port(settings.Domain), life: ctx, client: c, settings: settings, token: token}
	s.proxy = c.ProxyAsIs(func(w http.ResponseWriter, status int, err error) { s.Refuse(w, status, err.Error()) })
	_, err := s.register()
	return s, err
}

// register tells the daemon of the settings, unless the present one has them.
func (s *Server) register() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.lost:
	default:
		if s.id != "" {
			return s.id, nil
		}
	}
	var err error
	ids, lost := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(lost)
		_, err = api.E2BRoute.Call(s.life, s.client, "", s.settings, api.Listener{Notice: func(id string) { ids <- id }})
	}()
	select {
	case s.id = <-ids:
		s.lost = lost
		return s.id, nil
	case <-lost:
		return "", errors.Join(errors.New("the recorder cannot serve E2B's API"), err)
	}
}

var _ tcp.Companion = (*Server)(nil)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := s.register()
	if err != nil {
		s.Refuse(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("X-API-Key")), []byte(s.token)) == 1 {
		r.Header.Set("X-API-Key", s.settings.Key)
	}
	r.Header.Set(api.E2BHeader, id)
	s.proxy.ServeHTTP(w, r)
}
