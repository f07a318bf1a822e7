package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

const (
	// A connection can be accepted and then dropped in silence, so one that
	// does not answer a ping is replaced, with more patience each time.
	firstPingWait = 2 * time.Second
	redialPause   = 5 * time.Millisecond
	// maxResends stops a guest that hangs up on every call from holding us for ever.
	maxResends = 100
	// persistPause comes before a persistent call is sent again.
	persistPause = 100 * time.Millisecond
)

// Dialer opens a connection to the guest.
type Dialer func(context.Context) (io.ReadWriteCloser, error)

// Client calls a guest, and reconnects when it must. It is safe for concurrent use.
type Client struct {
	dial Dialer
	life context.Context
	end  context.CancelCauseFunc

	dialling chan struct{} // held while connecting
	mu       sync.Mutex
	session  *wire.Session
	held     atomic.Pointer[chan struct{}]

	// These are for tunnels.
	id      string
	dialled atomic.Int64
}

// NewClient returns a client that connects on first use.
func NewClient(dial Dialer) *Client {
	c := &Client{dial: dial, id: rand.Text(), dialling: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// Close makes every call, now and later, fail with cause.
func (c *Client) Close(cause error) {
	c.end(cause)
	c.Disconnect()
}

// Disconnect drops the connection. Calls under way are sent again on a new one.
func (c *Client) Disconnect() { c.setSession(nil) }

func (c *Client) setSession(session *wire.Session) {
	c.mu.Lock()
	old := c.session
	c.session = session
	c.mu.Unlock()
	if old != nil {
		_ = old.Close() // never fails
	}
}

// Call makes one call, for backends that add operations of their own. If the
// connection is lost it starts over, so the operation must bear repeating.
func (c *Client) Call(ctx context.Context, op string, request any, exchange func(*wire.Stream) error) error {
	return c.call(ctx, op, func() any { return request }, exchange)
}

func (c *Client) call(ctx context.Context, op string, request func() any, exchange func(*wire.Stream) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })()
	for range maxResends {
		var session *wire.Session
		if session, err = c.connect(ctx); err != nil {
			return err
		}
		if err = session.Call(ctx, op, request(), exchange); !errors.Is(err, wire.ErrLost) {
			return err
		}
		_ = session.Close() // never fails
	}
	return fmt.Errorf("the guest keeps hanging up: %w", err)
}

// Hold keeps persistent calls from being made until release is called, so that
// they do not try to reconnect to a machine that is stopped.
func (c *Client) Hold() (release func()) {
	held := make(chan struct{})
	c.held.Store(&held)
	return func() { close(held) }
}

// persist is for calls that run beside the steps, and so may be cut by any
// number of snapshots. It sends one again for as long as the machine lives.
func (c *Client) persist(ctx context.Context, op string, request func() any, exchange func(*wire.Stream) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })()
	for ctx.Err() == nil {
		if held := c.held.Load(); held != nil {
			<-*held
		}
		session, err := c.connect(ctx)
		if err != nil {
			return err
		}
		if err := session.Call(ctx, op, request(), exchange); !errors.Is(err, wire.ErrLost) {
			return err
		}
		_ = session.Close() // never fails
		time.Sleep(persistPause)
	}
	return context.Cause(ctx)
}

func (c *Client) connect(ctx context.Context) (*wire.Session, error) {
	select {
	case c.dialling <- struct{}{}:
		defer func() { <-c.dialling }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	c.mu.Lock()
	session := c.session
	c.mu.Unlock()
	if session != nil && !session.Closed() {
		return session, nil
	}
	for wait := firstPingWait; ; {
		session, err := c.ping(ctx, wait)
		var refusal wire.RemoteError
		switch {
		case err == nil:
			c.setSession(session)
			return session, nil
		case errors.As(err, &refusal):
			return nil, err
		case errors.Is(err, context.DeadlineExceeded):
			wait *= 2
		}
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Client) ping(ctx context.Context, wait time.Duration) (*wire.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	session, err := wire.NewSession(conn)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if err := session.Call(ctx, OpPing, nil, nil); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return session, nil
}
