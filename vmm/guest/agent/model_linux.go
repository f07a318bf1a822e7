package agent

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// modelPort holds the connections that programs have made to their model, each with all that was sent on it.
type modelPort struct {
	address string

	mu      sync.Mutex
	changed sync.Cond
	bound   netip.AddrPort
	// open is in the order of the IDs.
	open   []*modelConn
	lastID int64
	host   string
	// accepts counts the host's calls for a connection. Only the latest is still wanted.
	accepts uint64
	memo    []byte
}

// modelConn is guarded by modelPort.mu, but for what follows writing.
type modelConn struct {
	id       int64
	conn     *net.TCPConn
	request  []byte
	answered bool
	closed   bool

	writing sync.Mutex
	written int64
}

func (p *modelPort) register(handlers map[string]wire.Handler) {
	p.changed.L, p.address = &p.mu, guest.ModelAddress
	handlers[guest.OpModelListen] = wire.Handle(p.serveListen)
	handlers[guest.OpModelAccept] = wire.Handle(p.serveAccept)
	handlers[guest.OpModelRead] = wire.Handle(p.serveRead)
	handlers[guest.OpModelWrite] = wire.Handle(p.serveWrite)
	handlers[guest.OpModelClose] = wire.Handle(p.serveClose)
	handlers[guest.OpMemoSet] = wire.Handle(func(memo []byte, _ *wire.Stream) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.memo = memo
		return nil
	})
	handlers[guest.OpMemoGet] = wire.Handle(func(_ any, s *wire.Stream) error {
		p.mu.Lock()
		memo := p.memo
		p.mu.Unlock()
		return s.Send(memo)
	})
}

func (p *modelPort) serveListen(any, *wire.Stream) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bound.IsValid() {
		return nil
	}
	if p.bound, err = acceptAll(p.address, func(conn *net.TCPConn) { go p.keep(conn) }); err != nil {
		return fmt.Errorf("open the model's port: %w", err)
	}
	return nil
}

// owns reports whether a port is this one, which is no part of what a step did.
func (p *modelPort) owns(port guest.Port) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bound.IsValid() && port == tcpPort(p.bound)
}

// keep reads a connection until it ends. One that is opened ahead of need is offered only once it is used.
func (p *modelPort) keep(conn *net.TCPConn) {
	c := &modelConn{conn: conn}
	buffer := make([]byte, wire.ChunkSize/4)
	for more := true; more; {
		n, err := conn.Read(buffer)
		p.mu.Lock()
		more = err == nil && !c.closed && len(c.request)+n <= guest.MaxModelRequest
		if more && c.id == 0 {
			p.lastID++
			c.id, p.open = p.lastID, append(p.open, c)
		}
		if more {
			c.request = append(c.request, buffer[:n]...)
			p.changed.Broadcast()
		} else {
			p.dropLocked(c)
		}
		p.mu.Unlock()
	}
}

func (p *modelPort) dropLocked(c *modelConn) {
	_ = c.conn.Close() // it may be closed already
	c.closed, c.request = true, nil
	p.open = slices.DeleteFunc(p.open, func(other *modelConn) bool { return other == c })
	p.changed.Broadcast()
}

// findLocked returns nil if the connection has ended, or another host has taken over.
func (p *modelPort) findLocked(request guest.ModelRequest) *modelConn {
	if i := slices.IndexFunc(p.open, func(c *modelConn) bool { return c.id == request.ID }); i >= 0 && p.host == request.Host {
		return p.open[i]
	}
	return nil
}

func (p *modelPort) serveAccept(request guest.ModelRequest, s *wire.Stream) error {
	id, err := p.next(request)
	if err != nil {
		return err
	}
	return s.Send(id)
}

func (p *modelPort) next(request guest.ModelRequest) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range slices.Clone(p.open) {
		if c.answered && p.host != request.Host {
			_ = c.conn.SetLinger(0) // so that a cut reply does not pass for a whole one
			p.dropLocked(c)
		}
	}
	p.host = request.Host
	p.accepts++
	p.changed.Broadcast()
	for mine := p.accepts; mine == p.accepts; p.changed.Wait() {
		if i := slices.IndexFunc(p.open, func(c *modelConn) bool { return c.id > request.ID }); i >= 0 {
			return p.open[i].id, nil
		}
	}
	return 0, errors.New("the host has asked again")
}

func (p *modelPort) serveRead(request guest.ModelRequest, s *wire.Stream) error {
	for {
		data := p.sentAfter(request)
		if len(data) == 0 {
			return s.End()
		}
		if err := s.SendBytes(data); err != nil {
			return err
		}
		request.Offset += int64(len(data))
	}
}

// sentAfter waits for what follows an offset, and returns nothing if no more will come.
func (p *modelPort) sentAfter(request guest.ModelRequest) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := p.findLocked(request); c != nil; c = p.findLocked(request) {
		if size := int64(len(c.request)); request.Offset < size {
			return c.request[request.Offset:min(size, request.Offset+wire.ChunkSize)]
		}
		p.changed.Wait()
	}
	return nil
}

func (p *modelPort) serveWrite(request guest.ModelRequest, s *wire.Stream) error {
	data, err := s.ReceiveBytes()
	if err != nil {
		return err
	}
	p.mu.Lock()
	c := p.findLocked(request)
	if c != nil {
		c.answered = true
	}
	p.mu.Unlock()
	if c == nil {
		return errNoTunnel
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if request.Offset < c.written {
		return nil // the call was sent again
	}
	c.written += int64(len(data))
	_, err = c.conn.Write(data)
	return err
}

func (p *modelPort) serveClose(request guest.ModelRequest, _ *wire.Stream) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.findLocked(request); c != nil {
		p.dropLocked(c)
	}
	return nil
}
