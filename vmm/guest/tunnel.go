package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// A tunnel is a TCP connection inside the guest whose other end is on the
// host. Each piece of data is a numbered call that bears repeating, so a
// tunnel outlives the connection to the guest, which a snapshot may cut.
const (
	// OpAccept waits for the first connection to ProxyAddress with an ID above the request's.
	OpAccept = "tunnel.accept"
	// OpDial connects to the request's Address, under the request's ID.
	OpDial = "tunnel.dial"
	// OpPull returns a piece of what the guest's side has written. An empty piece is the end.
	OpPull = "tunnel.pull"
	// OpPush is followed by a piece for the guest's side to read. An empty piece is the end.
	OpPush  = "tunnel.push"
	OpClose = "tunnel.close"
)

// ProxyAddress is where a guest that was set up with Proxy listens.
const ProxyAddress = "127.0.0.1:9753"

const (
	// MaxTunnels bounds the connections to ProxyAddress that are served at once. Others wait.
	MaxTunnels = 256
	// MaxPull bounds a piece from the guest, which keeps the last one of each tunnel.
	MaxPull = 32 << 10
	maxPush = 256 << 10
)

// TunnelRequest is the request of every call about a tunnel.
type TunnelRequest struct {
	// Host tells one Client from another. A restored guest drops the tunnels of the one before.
	Host string
	// ID is positive for a tunnel that the guest accepted, and negative for one that the host dialled.
	ID int64
	// Piece counts from 1, in each direction.
	Piece   uint64 `cbor:",omitempty"`
	Address string `cbor:",omitempty"`
}

// callTunnel takes no context, since abandoning a call to a paused guest would drop the connection for all.
func (c *Client) callTunnel(op string, request TunnelRequest, exchange func(*wire.Stream) error) error {
	request.Host = c.id
	return c.persist(c.life, op, func() any { return request }, exchange)
}

// ServeProxy passes each connection to ProxyAddress to serve, in a goroutine of
// its own, until the machine ends. Serve must close it.
func (c *Client) ServeProxy(serve func(net.Conn)) error {
	slots := make(chan struct{}, MaxTunnels)
	for last := int64(0); ; {
		select {
		case slots <- struct{}{}:
		case <-c.life.Done():
			return context.Cause(c.life)
		}
		var id int64
		if err := c.callTunnel(OpAccept, TunnelRequest{ID: last}, func(s *wire.Stream) error { return s.Receive(&id) }); err != nil {
			return err
		}
		if id <= last {
			return errors.New("the guest numbered a connection out of order")
		}
		last = id
		go serve(c.newTunnel(id, func() { <-slots }))
	}
}

// Dial connects to a TCP address inside the guest. Like those of ServeProxy,
// the connection has a CloseWrite method, and no deadline for writes.
func (c *Client) Dial(address string) (net.Conn, error) {
	id := c.dialled.Add(-1)
	if err := c.callTunnel(OpDial, TunnelRequest{ID: id, Address: address}, nil); err != nil {
		return nil, err
	}
	return c.newTunnel(id, func() {}), nil
}

type tunnel struct {
	// Conn is a pipe that only carries what is pulled, and gives reads their deadlines.
	net.Conn
	client *Client
	id     int64
	hangUp func()

	writing sync.Mutex
	pushed  uint64
}

func (c *Client) newTunnel(id int64, closed func()) *tunnel {
	near, far := net.Pipe()
	t := &tunnel{Conn: near, client: c, id: id}
	t.hangUp = sync.OnceFunc(func() {
		go func() {
			defer closed()
			_ = c.callTunnel(OpClose, TunnelRequest{ID: id}, nil) // fails only if there is nothing left to close
		}()
	})
	go t.pull(far)
	return t
}

func (t *tunnel) pull(to io.WriteCloser) {
	defer to.Close()
	var data []byte
	for piece := uint64(1); ; piece++ {
		err := t.client.callTunnel(OpPull, TunnelRequest{ID: t.id, Piece: piece}, func(s *wire.Stream) error {
			received, err := s.ReceiveUpTo(MaxPull)
			data = append(data[:0], received...)
			return err
		})
		if err != nil || len(data) == 0 {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func (t *tunnel) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, maxPush) {
		if err := t.push(piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// CloseWrite lets the guest's side read to the end, and go on writing.
func (t *tunnel) CloseWrite() error { return t.push(nil) }

func (t *tunnel) push(data []byte) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.pushed++
	return t.client.callTunnel(OpPush, TunnelRequest{ID: t.id, Piece: t.pushed}, func(s *wire.Stream) error {
		if err := s.QueueBytes(data); err != nil {
			return err
		}
		return s.End()
	})
}

func (t *tunnel) Close() error {
	t.hangUp()
	return t.Conn.Close()
}
