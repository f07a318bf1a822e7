package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// Version is the protocol's version. Snapshots keep old guests alive, so new
// fields and operations do not raise it: only a change of meaning would.
const Version = 1

// header opens every call. The request follows it.
type header struct {
	Version int
	Op      string
}

// Handler serves one call. It starts by receiving the request.
type Handler func(*Stream) error

// Handle makes a Handler of a function that takes the decoded request.
func Handle[Request any](serve func(Request, *Stream) error) Handler {
	return func(s *Stream) error {
		var request Request
		if err := s.Receive(&request); err != nil {
			return err
		}
		return serve(request, s)
	}
}

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.LogOutput = io.Discard
	c.AcceptBacklog = 64
	c.StreamCloseTimeout = 5 * time.Second
	// A paused peer is not a dead one, and an idle guest must not dirty its memory.
	c.EnableKeepAlive = false
	c.StreamOpenTimeout = 0
	c.ConnectionWriteTimeout = 24 * time.Hour
	return c
}

// Serve answers calls until the connection ends.
func Serve(conn io.ReadWriteCloser, handlers map[string]Handler) error {
	session, err := yamux.Server(conn, config())
	if err != nil {
		return err
	}
	defer session.Close()
	for {
		call, err := session.Accept()
		if err != nil {
			return lost(err)
		}
		go func() {
			defer call.Close()
			// Errors from here on mean that the caller has gone.
			stream := NewStream(call)
			if err := dispatch(stream, handlers); err != nil {
				_ = stream.fail(err)
			} else {
				_ = stream.End()
			}
			// The caller closes first, and may still be sending what a failed handler left unread.
			_, _ = io.Copy(io.Discard, call)
		}()
	}
}

func dispatch(stream *Stream, handlers map[string]Handler) error {
	var h header
	if err := stream.Receive(&h); err != nil {
		return err
	}
	if h.Version != Version {
		return fmt.Errorf("this sandbox speaks protocol version %d, not %d", Version, h.Version)
	}
	handler := handlers[h.Op]
	if handler == nil {
		return fmt.Errorf("this sandbox was started by a Stepwind that has no %q operation; restore it with --files-only to get a new one", h.Op)
	}
	return handler(stream)
}

// Session is the calling end of a connection. It is safe for concurrent use.
type Session struct {
	mux  *yamux.Session
	conn io.Closer
}

// NewSession takes over a connection.
func NewSession(conn io.ReadWriteCloser) (*Session, error) {
	mux, err := yamux.Client(&answersOnly{ReadWriteCloser: conn}, config())
	return &Session{mux, conn}, err
}

// Call sends a request, lets exchange (which may be nil) carry on the
// conversation, and waits for the handler to return.
func (s *Session) Call(ctx context.Context, op string, request any, exchange func(*Stream) error) error {
	// Writes block while the peer reads nothing, and only closing the session frees them.
	returned := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(time.Second):
			_ = s.Close()
		}
	})()
	defer close(returned)

	call, err := s.mux.OpenStream()
	if err != nil {
		return errors.Join(ctx.Err(), lost(err))
	}
	defer call.Close()
	defer context.AfterFunc(ctx, func() { _ = call.SetDeadline(time.Now()) })()

	err = converse(NewStream(call), op, request, exchange)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func converse(stream *Stream, op string, request any, exchange func(*Stream) error) error {
	if err := stream.Queue(header{Version, op}); err != nil {
		return err
	}
	if err := stream.Send(request); err != nil {
		return err
	}
	if exchange != nil {
		if err := exchange(stream); err != nil {
			return err
		}
	}
	return stream.ReceiveEnd()
}

// Closed reports whether the connection has ended.
func (s *Session) Closed() bool { return s.mux.IsClosed() }

// Close ends the connection and every call on it. It never fails.
func (s *Session) Close() error {
	// Yamux waits for a write under way, which over a pipe lasts for as long as the peer reads nothing.
	go s.mux.Close()
	<-s.mux.CloseChan()
	_ = s.conn.Close() // yamux may have been first
	return nil
}
