package fleet_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"
)

// balancer stands in for the chart's Service. It sends requests to the gateways in turn.
type balancer struct {
	url string

	mu      sync.Mutex
	targets []string
	turn    int
}

func newBalancer(t testing.TB) *balancer {
	b := new(balancer)
	proxy := &httputil.ReverseProxy{FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(request *httputil.ProxyRequest) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.turn++
		request.Out.URL.Scheme, request.Out.URL.Host = "http", strings.TrimPrefix(b.targets[b.turn%len(b.targets)], "http://")
	}, ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		defer r.Body.Close()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	b.url = server.URL
	return b
}

func (b *balancer) set(urls ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.targets = slices.Clone(urls)
}
