package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/hashicorp/yamux"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/splice"
	"github.com/stepwind/stepwind/sessions"
)

func (s *Server) serveForward(w http.ResponseWriter, request *http.Request) error {
	call, err := decode(api.ForwardRoute.Operation(), w, request)
	if err != nil {
		return err
	}
	if request.Header.Get("Upgrade") != api.ForwardProtocol {
		return sessions.Errorf(sessions.ErrInvalid, "this route needs the header `Upgrade: %s`", api.ForwardProtocol)
	}
	var conn net.Conn
	var refusal error
	err = s.recorder.Forward(request.Context(), call.Target, call.Request.(api.Forward), func(ctx context.Context, dial func() (net.Conn, error)) {
		if conn, _, refusal = http.NewResponseController(w).Hijack(); refusal == nil {
			carry(ctx, conn, dial)
		}
	})
	if conn == nil {
		return errors.Join(err, refusal)
	}
	if err != nil {
		slog.Error("end a forwarded fork", "error", err)
	}
	return nil
}

// carry connects each of the client's streams to the fork, until either of them goes.
func carry(ctx context.Context, conn net.Conn, dial func() (net.Conn, error)) {
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", api.ForwardProtocol); err != nil {
		return
	}
	mux, err := yamux.Server(conn, splice.MuxConfig())
	if err != nil {
		return
	}
	defer mux.Close()
	for {
		stream, err := mux.AcceptStreamWithContext(ctx)
		if err != nil {
			return
		}
		go func() {
			defer stream.Close()
			if inside, err := dial(); err == nil { // else the server has gone, and the browser sees it hang up
				splice.Join(ctx, splice.Of(stream), splice.Of(inside))
			}
		}()
	}
}
