package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// An agent's connections to its model end inside the guest, which keeps all that
// the agent sends. A snapshot therefore holds a request that awaits its reply, and
// the guest offers it again to whichever host serves the restored machine. Until
// one does, the agent only sees a slow model.
const (
	OpModelListen = "model.listen"
	// OpModelAccept waits for the first connection with an ID above the request's.
	OpModelAccept = "model.accept"
	// OpModelRead streams what the agent has sent from the request's Offset on, until it hangs up.
	OpModelRead = "model.read"
	// OpModelWrite is followed by the part of the reply that starts at the request's Offset.
	OpModelWrite = "model.write"
	OpModelClose = "model.close"
	// OpMemoSet and OpMemoGet keep a value for the host, which then comes back with each snapshot.
	OpMemoSet = "memo.set"
	OpMemoGet = "memo.get"
)

// ModelAddress is where a guest listens after ListenForModel.
const ModelAddress = "127.0.0.1:9754"

const (
	// MaxModelConns bounds the connections to ModelAddress that are served at once. Others wait.
	MaxModelConns = 32
	// MaxModelRequest bounds what is kept of one connection, in bytes.
	MaxModelRequest = 64 << 20
)

// ModelRequest is the request of every call about a connection to the model.
type ModelRequest struct {
	// Host tells one ServeModel from another. A new one resets the connections that
	// have had part of a reply, since the rest of that is lost.
	Host   string
	ID     int64
	Offset int64 `cbor:",omitempty"`
}

// ListenForModel opens ModelAddress, unless it is open.
func (c *Client) ListenForModel(ctx context.Context) error {
	return c.persist(ctx, OpModelListen, func() any { return nil }, nil)
}

// ServeModel passes each unanswered connection to serve, in a goroutine of its own,
// until the context or the machine ends. One that serve does not close stays in the guest.
func (c *Client) ServeModel(ctx context.Context, serve func(*ModelConn)) error {
	slots := make(chan struct{}, MaxModelConns)
	for last := (ModelRequest{Host: rand.Text()}); ; {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.life.Done():
			return context.Cause(c.life)
		}
		var id int64
		if err := c.persist(ctx, OpModelAccept, func() any { return last }, func(s *wire.Stream) error { return s.Receive(&id) }); err != nil {
			return err
		}
		if id <= last.ID {
			return errors.New("the guest numbered a connection out of order")
		}
		last.ID = id
		conn := &ModelConn{ID: id, client: c, host: last.Host}
		go func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer conn.open(ctx).Close()
			serve(conn)
		}()
	}
}

// ModelConn is the host's end of an agent's connection. Reading starts at its first byte, and ends if the agent hangs up.
type ModelConn struct {
	// ID is the same in every machine that is restored from a snapshot with the connection.
	ID int64
	// Conn is a pipe that only carries what is read, and gives reads their deadlines.
	net.Conn

	ctx     context.Context
	client  *Client
	host    string
	written int64
}

func (m *ModelConn) open(ctx context.Context) io.Closer {
	near, far := net.Pipe()
	m.ctx, m.Conn = ctx, near
	go func() {
		defer far.Close() // any failure is the end
		var read int64
		_ = m.client.persist(ctx, OpModelRead, func() any { return ModelRequest{m.host, m.ID, read} }, func(s *wire.Stream) error {
			n, err := io.Copy(far, s.Reader())
			read += n
			return err
		})
	}()
	return near
}

func (m *ModelConn) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, maxPush) {
		err := m.client.persist(m.ctx, OpModelWrite, func() any { return ModelRequest{m.host, m.ID, m.written} }, func(s *wire.Stream) error {
			if err := s.QueueBytes(piece); err != nil {
				return err
			}
			return s.End()
		})
		if err != nil {
			return written, err
		}
		written, m.written = written+len(piece), m.written+int64(len(piece))
	}
	return written, nil
}

// Close ends the reply, and lets the guest forget the request.
func (m *ModelConn) Close() error {
	return m.client.persist(m.ctx, OpModelClose, func() any { return ModelRequest{Host: m.host, ID: m.ID} }, nil)
}

// SetMemo leaves a value in the guest's memory.
func (c *Client) SetMemo(ctx context.Context, memo []byte) error {
	return c.persist(ctx, OpMemoSet, func() any { return memo }, nil)
}

// Memo returns what SetMemo left, unless the guest has changed it.
func (c *Client) Memo(ctx context.Context) (memo []byte, err error) {
	err = c.persist(ctx, OpMemoGet, func() any { return nil }, func(s *wire.Stream) error { return s.Receive(&memo) })
	return memo, err
}
