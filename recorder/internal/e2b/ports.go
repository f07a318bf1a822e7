package e2b

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
)

const trafficHeader = "E2B-Traffic-Access-Token"

// forward passes a request on to a server in the sandbox. It makes no step.
func (c call) forward(w http.ResponseWriter, r *http.Request, port int) error {
	m, err := c.machine(r.Context())
	if err == nil {
		err = c.recordRunning(r.Context(), false)
	}
	if err != nil {
		return err
	}
	defer m.Keep()()
	_ = http.NewResponseController(w).EnableFullDuplex() // the reply may begin before the request has ended
	defer r.Body.Close()
	(&httputil.ReverseProxy{
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // it tells only of streams that a client left
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			if conn, err := m.Guest.Dial(fmt.Sprint("127.0.0.1:", port)); err == nil {
				return conn, nil
			}
			return m.Guest.Dial(fmt.Sprint("[::1]:", port))
		}},
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", "sandbox"
			if mask := c.session.Sandbox.MaskHost; mask != "" {
				request.Out.Host = strings.ReplaceAll(mask, "${PORT}", strconv.Itoa(port))
			}
			request.Out.Header.Set("X-Forwarded-Proto", r.Header.Get("X-Forwarded-Proto"))
			request.Out.Header.Del(trafficHeader)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, failure{http.StatusBadGateway, fmt.Sprintf("the sandbox is running, but its port is not open: %d (%v)", port, err)})
		},
	}).ServeHTTP(w, r)
	return nil
}
