package link

import (
	"io"
	"net"
	"slices"
	"sync/atomic"
)

type conn struct {
	*io.PipeReader
	incoming *io.PipeWriter

	link  *Link
	id    connID
	ended atomic.Bool
	// unopened is set until a dialled connection has been announced.
	unopened atomic.Bool
}

func (c *conn) Write(data []byte) (written int, err error) {
	if !c.ended.Load() && c.unopened.Swap(false) {
		if err := c.link.send(c.id, frameOpen, nil); err != nil {
			return 0, err
		}
	}
	for piece := range slices.Chunk(data, maxPayload) {
		if c.ended.Load() {
			return written, net.ErrClosed
		}
		if err := c.link.send(c.id, frameData, piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

func (c *conn) Close() error {
	if !c.ended.Swap(true) {
		// The other end may be paused, and closing must not wait for it.
		go func() { _ = c.link.send(c.id, frameClose, nil) }()
	}
	c.hangUp()
	return nil
}

// hangUp ends the connection at this end only. A nil connection is ignored.
func (c *conn) hangUp() {
	if c != nil {
		c.ended.Store(true)
		_ = c.incoming.Close() // never fails
	}
}
