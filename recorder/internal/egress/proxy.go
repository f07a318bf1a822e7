package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/stepwind/stepwind/recorder/internal/splice"
	"github.com/stepwind/stepwind/sessions"
)

const (
	maxHeader   = 64 << 10
	idleTimeout = 90 * time.Second
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Proxy serves one sandbox. It is safe for concurrent use.
type Proxy struct {
	rules    atomic.Pointer[Rules]
	lookUp   func(ctx context.Context, host string) ([]netip.Addr, error)
	upstream func(*url.URL) (*url.URL, error)
	log      requestLog

	life      context.Context
	end       context.CancelFunc
	conns     chan net.Conn
	server    *http.Server
	transport *http.Transport
}

// routeKey finds a request's route in its context.
type routeKey struct{}

// New starts a proxy that goes out as this process's HTTP_PROXY, HTTPS_PROXY
// and NO_PROXY say. Its log starts with the earlier requests.
func New(rules Rules, earlier []sessions.Request) *Proxy {
	p := &Proxy{upstream: httpproxy.FromEnvironment().ProxyFunc(), conns: make(chan net.Conn)}
	p.SetRules(rules)
	p.lookUp = func(ctx context.Context, host string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	for _, request := range earlier {
		p.log.add(request, false)
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.transport = &http.Transport{
		Proxy: func(request *http.Request) (*url.URL, error) {
			return request.Context().Value(routeKey{}).(route).upstream, nil
		},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if r := ctx.Value(routeKey{}).(route); r.upstream == nil {
				return r.dial(ctx)
			}
			return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address) // the host's proxy
		},
		DisableCompression: true, MaxIdleConns: 16, IdleConnTimeout: idleTimeout, TLSHandshakeTimeout: dialTimeout,
	}
	p.server = &http.Server{
		Handler: http.HandlerFunc(p.serve), MaxHeaderBytes: maxHeader, IdleTimeout: idleTimeout, ErrorLog: quiet,
		BaseContext: func(net.Listener) context.Context { return p.life },
	}
	go func() { _ = p.server.Serve(listener{p}) }() // ends at Close
	return p
}

// quiet keeps a guest's mistakes from filling the daemon's log.
var quiet = log.New(io.Discard, "", 0)

// Serve takes over a connection from the sandbox.
func (p *Proxy) Serve(conn net.Conn) {
	select {
	case p.conns <- conn:
	case <-p.life.Done():
		_ = conn.Close()
	}
}

// Take returns the requests since it was last called, and how many more there were than it lists.
func (p *Proxy) Take() (requests []sessions.Request, omitted int) { return p.log.take() }

// Close ends every connection.
func (p *Proxy) Close() {
	p.end()
	_ = p.server.Close() // its listener cannot fail to close
	p.transport.CloseIdleConnections()
}

func (p *Proxy) serve(w http.ResponseWriter, request *http.Request) {
	asked := sessions.Request{Method: request.Method, Host: request.URL.Hostname()}
	scheme := "https"
	if request.Method != http.MethodConnect {
		scheme, asked.Path = request.URL.Scheme, request.URL.EscapedPath()
	}
	var r route
	var err error
	if asked.Port, err = parsePort(cmp.Or(request.URL.Port(), defaultPorts[scheme])); err != nil || defaultPorts[scheme] == "" {
		err = denial{errors.New("this proxy takes CONNECT, and whole http and https URLs")}
	} else {
		// The lookup runs to its end, so that a request whose client has gone is still judged.
		r, err = p.route(p.life, scheme, asked.Host, asked.Port)
	}
	if _, denied := errors.AsType[denial](err); denied {
		asked.Reason = err.Error()
		p.log.add(asked, false)
		w.Header().Set("Connection", "close")
		http.Error(w, fmt.Sprintf("stepwind denied %s: %v", asked.Target(), err), http.StatusForbidden)
		return
	}

	asked.Allowed = true
	e := p.log.add(asked, true)
	defer e.update(func() { e.open = false })
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		e.update(func() { e.Reason = clip(err.Error()) })
		http.Error(w, fmt.Sprintf("stepwind could not reach %s: %v", r.target(), err), http.StatusBadGateway)
	}
	switch {
	case err != nil:
		fail(w, request, err)
	case request.Method == http.MethodConnect:
		if far, err := r.dial(p.life); err != nil {
			fail(w, request, err)
		} else {
			p.tunnel(w, far, e)
		}
	default:
		p.relay(r, e, fail).ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), routeKey{}, r)))
	}
}

func (p *Proxy) tunnel(w http.ResponseWriter, far net.Conn, e *entry) {
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	if _, err := io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	inside, outside := splice.Of(near), splice.Of(far)
	inside.Reader = e.counting(io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), near), &e.Sent)
	outside.Reader = e.counting(far, &e.Received)
	splice.Join(p.life, inside, outside)
}

// relay passes on one plain HTTP request. A redirect goes back to the client, and so past the rules again.
func (p *Proxy) relay(r route, e *entry, fail func(http.ResponseWriter, *http.Request, error)) http.Handler {
	counted := func(body io.ReadCloser, count *int64) io.ReadCloser {
		return struct {
			io.Reader
			io.Closer
		}{e.counting(body, count), body}
	}
	return &httputil.ReverseProxy{
		Transport: p.transport, ErrorHandler: fail, ErrorLog: quiet, FlushInterval: -1,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Host, request.Out.URL.RawQuery = r.target(), request.In.URL.RawQuery
			if request.Out.Body != nil {
				request.Out.Body = counted(request.Out.Body, &e.Sent)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			e.update(func() { e.Status = response.StatusCode })
			if response.StatusCode != http.StatusSwitchingProtocols { // whose body must stay writable
				response.Body = counted(response.Body, &e.Received)
			}
			return nil
		},
	}
}

// listener hands the server what Serve is given.
type listener struct{ *Proxy }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error   { return nil }
func (l listener) Addr() net.Addr { return &net.TCPAddr{} }

// SetRules applies to later requests. Tunnels that are open stay so.
func (p *Proxy) SetRules(rules Rules) { p.rules.Store(&rules) }
