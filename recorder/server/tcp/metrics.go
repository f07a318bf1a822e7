package tcp

import (
	"context"
	"fmt"
	"net/http"
)

// ServeMetrics binds a port that needs no token, and answers on it in the background until the context ends.
// The address is as in Options. It has only /metrics, /healthz, and /readyz, which fails while ready does. Ready may be nil.
func ServeMetrics(ctx context.Context, address string, metrics http.Handler, ready func() error) (url string, err error) {
	listener, err := Bind(address)
	if err != nil {
		return "", err
	}
	answer := func(check func() error) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if check != nil {
				if err := check(); err != nil {
					http.Error(w, err.Error(), http.StatusServiceUnavailable)
					return
				}
			}
			fmt.Fprintln(w, "ok")
		}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /healthz", answer(nil))
	mux.Handle("GET /readyz", answer(ready))
	server := &http.Server{Handler: mux, ReadTimeout: headerLimit, IdleTimeout: idleLimit}
	go func() { _ = server.Serve(listener) }() // ends when it is closed
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}
