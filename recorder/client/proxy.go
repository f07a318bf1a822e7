package client

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// Proxy returns the daemon's API as a handler, which starts the daemon whenever it is needed. It does no authentication.
func (c *Client) Proxy() http.Handler {
	proxy := c.ProxyAsIs(func(w http.ResponseWriter, status int, err error) {
		failure, _ := api.NewError(err)
		failure.Write(w, status)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == api.EventsRoute.Path {
			// Watching alone lets the daemon exit, and a remote watcher cannot see it come back.
			_, _ = c.Attach(request.Context(), rand.Text()) // a failure shows in the request itself
		}
		request.Header.Del("Authorization")
		request.Header.Del(api.E2BHeader)
		proxy.ServeHTTP(w, request)
	})
}

// MetricsProxy answers any request with the daemon's metrics.
func (c *Client) MetricsProxy() http.Handler {
	proxy := c.Proxy()
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request.URL = &url.URL{Path: api.MetricsRoute.Path}
		proxy.ServeHTTP(w, request)
	})
}

// ProxyAsIs passes requests to the daemon with all their headers. Refuse answers one that cannot be passed on.
func (c *Client) ProxyAsIs(refuse func(w http.ResponseWriter, status int, err error)) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport:     c.starting.http.Transport,
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // it tells only of streams that a client left
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", "stepwind"
			request.Out.Header["X-Forwarded-Proto"] = request.In.Header["X-Forwarded-Proto"]
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			status := http.StatusBadGateway
			if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
				err, status = sessions.Errorf(sessions.ErrInvalid, "the request is over this server's limit of %d bytes", tooLarge.Limit), http.StatusRequestEntityTooLarge
			}
			refuse(w, status, err)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// The reply may begin while the last of the request is still being passed on.
		_ = http.NewResponseController(w).EnableFullDuplex()
		defer request.Body.Close() // left to net/http, the end of an unread body would race with the next request
		proxy.ServeHTTP(w, request)
	})
}
