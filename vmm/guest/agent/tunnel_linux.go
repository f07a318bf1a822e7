package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// unservedWait is how long a connection to the proxy waits for an idle host to take it.
const unservedWait = 10 * time.Second

var proxyAddress = netip.MustParseAddrPort(guest.ProxyAddress)

var errNoTunnel = errors.New("the connection is closed")

// tunnels holds the guest's ends of the connections that it carries to the host.
type tunnels struct {
	mu      sync.Mutex
	changed sync.Cond
	open    map[int64]*tunnel
	// accepted is the ID of the latest connection to the proxy.
	accepted int64
	// accepts counts the host's calls for a connection. Only the latest is still wanted.
	accepts   uint64
	host      string
	listening bool
}

type tunnel struct {
	conn *net.TCPConn
	// claimed is set once the host has used it. It is guarded by tunnels.mu.
	claimed bool

	pulling sync.Mutex
	pulled  uint64
	piece   []byte

	pushing sync.Mutex
	pushed  uint64
}

func (ts *tunnels) register(handlers map[string]wire.Handler) {
	ts.changed.L, ts.open = &ts.mu, map[int64]*tunnel{}
	handlers[guest.OpAccept] = wire.Handle(ts.serveAccept)
	handlers[guest.OpDial] = wire.Handle(ts.serveDial)
	handlers[guest.OpPull] = ts.handle((*tunnel).pull)
	handlers[guest.OpPush] = ts.handle((*tunnel).push)
	handlers[guest.OpClose] = wire.Handle(func(request guest.TunnelRequest, _ *wire.Stream) error {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.drop(request.ID)
		return nil
	})
}

// listen opens the proxy's port, unless it is open.
func (ts *tunnels) listen() error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.listening {
		return nil
	}
	if _, err := acceptAll(guest.ProxyAddress, ts.admit); err != nil {
		return fmt.Errorf("open the proxy's port: %w", err)
	}
	ts.listening = true
	return nil
}

// acceptAll opens a port for good, and passes its connections to admit, one at a time.
func acceptAll(address string, admit func(*net.TCPConn)) (netip.AddrPort, error) {
	// Keep-alive probes would stir an idle guest.
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp4", address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				admit(conn.(*net.TCPConn))
			} else {
				time.Sleep(interruptPoll) // out of descriptors or memory, for now
			}
		}
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort(), nil
}

func tcpPort(address netip.AddrPort) guest.Port {
	return guest.Port{Protocol: "tcp", Address: address.Addr().String(), Number: int(address.Port())}
}

func (ts *tunnels) admit(conn *net.TCPConn) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for len(ts.open) >= 2*guest.MaxTunnels {
		ts.changed.Wait()
	}
	ts.accepted++
	id, t := ts.accepted, &tunnel{conn: conn}
	ts.open[id] = t
	ts.changed.Broadcast()
	// A snapshot can be restored by a host that gives it no network.
	time.AfterFunc(unservedWait, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		if !t.claimed && len(ts.open) < guest.MaxTunnels {
			ts.drop(id)
		}
	})
}

// owns reports whether a port is the proxy's, which is no part of what a step did.
func (ts *tunnels) owns(port guest.Port) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.listening && port == tcpPort(proxyAddress)
}

// drop and meet are called with the lock held.
func (ts *tunnels) drop(id int64) {
	if t := ts.open[id]; t != nil {
		_ = t.conn.Close()
		delete(ts.open, id)
		ts.changed.Broadcast()
	}
}

// meet resets the tunnels of an earlier host, whose other ends did not come back with the snapshot.
func (ts *tunnels) meet(host string) {
	if ts.host == host {
		return
	}
	ts.host = host
	for id, t := range ts.open {
		if t.claimed {
			_ = t.conn.SetLinger(0) // so that a cut download does not pass for a whole one
			ts.drop(id)
		}
	}
}

func (ts *tunnels) serveAccept(request guest.TunnelRequest, s *wire.Stream) error {
	id, err := ts.next(request)
	if err != nil {
		return err
	}
	return s.Send(id)
}

func (ts *tunnels) next(request guest.TunnelRequest) (int64, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.meet(request.Host)
	ts.accepts++
	ts.changed.Broadcast()
	for mine := ts.accepts; mine == ts.accepts && ts.host == request.Host; ts.changed.Wait() {
		var first int64
		for id := range ts.open {
			if id > request.ID && (first == 0 || id < first) {
				first = id
			}
		}
		if first != 0 {
			return first, nil
		}
	}
	return 0, errors.New("the host has asked again")
}

func (ts *tunnels) serveDial(request guest.TunnelRequest, _ *wire.Stream) error {
	address, err := netip.ParseAddrPort(request.Address)
	if err != nil {
		return err
	}
	conn, err := (&net.Dialer{KeepAlive: -1}).DialTCP(context.Background(), "tcp", netip.AddrPort{}, address)
	if err != nil {
		return err
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.meet(request.Host); ts.open[request.ID] != nil {
		return conn.Close() // the call was sent again
	}
	ts.open[request.ID] = &tunnel{conn: conn, claimed: true}
	return nil
}

func (ts *tunnels) handle(serve func(*tunnel, uint64, *wire.Stream) error) wire.Handler {
	return wire.Handle(func(request guest.TunnelRequest, s *wire.Stream) error {
		ts.mu.Lock()
		t := ts.open[request.ID]
		current := t != nil && ts.host == request.Host
		if current {
			t.claimed = true
		}
		ts.mu.Unlock()
		if !current {
			return errNoTunnel
		}
		return serve(t, request.Piece, s)
	})
}

func (t *tunnel) pull(piece uint64, s *wire.Stream) error {
	t.pulling.Lock()
	if piece > t.pulled {
		// A new buffer each time, as a call on a dead connection may still hold the last.
		buffer := make([]byte, min(max(2*len(t.piece), 2048), guest.MaxPull))
		n, _ := t.conn.Read(buffer) // any failure is the end
		t.pulled, t.piece = piece, buffer[:n]
	}
	data := t.piece
	t.pulling.Unlock()
	return s.QueueBytes(data)
}

func (t *tunnel) push(piece uint64, s *wire.Stream) error {
	data, err := s.ReceiveBytes()
	if err != nil {
		return err
	}
	t.pushing.Lock()
	defer t.pushing.Unlock()
	if piece <= t.pushed {
		return nil
	}
	if t.pushed = piece; len(data) == 0 {
		return t.conn.CloseWrite()
	}
	_, err = t.conn.Write(data)
	return err
}
