package remotetest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy stands in front of a server, so that a test can watch, break or hold up requests. It returns its own URL.
func Proxy(t *testing.T, endpoint string, handle func(w http.ResponseWriter, request *http.Request, server http.Handler)) string {
	target, err := url.Parse(endpoint)
	require.NoError(t, err)
	server := httputil.NewSingleHostReverseProxy(target) // which keeps the signed Host header
	server.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { handle(w, request, server) }))
	t.Cleanup(proxy.Close)
	return proxy.URL
}
