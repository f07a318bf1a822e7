// Package link runs one connection after another over a byte stream that has
// no notion of connections, such as a pipe or a serial port.
//
// A snapshot can catch either end in the middle of a frame, and a restored
// guest knows nothing of the new host at the other end. So frames start with
// a marker and carry a checksum and their connection's random ID, and a new
// connection begins with enough padding to finish any frame left open.
package link

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"sync"
)

const (
	marker     = "\xf5swlink\x01"
	headerSize = len(marker) + 8 + 1 + 2 + 4 // marker, ID, kind, length, checksum
	maxPayload = 16 << 10
)

const (
	frameOpen byte = iota
	frameData
	frameClose
)

type connID [8]byte

// Link is one end of the stream. The host dials and the guest accepts. Each
// new connection ends the one before it.
type Link struct {
	writeMu sync.Mutex
	writer  io.Writer
	frame   []byte

	mu      sync.Mutex
	current *conn

	accepted chan *conn // nil at the dialling end
	done     chan struct{}
}

// NewDialer starts the host's end. It lasts until r fails.
func NewDialer(r io.Reader, w io.Writer) *Link { return start(&Link{writer: w}, r) }

// NewListener starts the guest's end. It lasts until r fails.
func NewListener(r io.Reader, w io.Writer) *Link {
	return start(&Link{writer: w, accepted: make(chan *conn)}, r)
}

func start(l *Link, r io.Reader) *Link {
	l.done = make(chan struct{})
	go l.receive(bufio.NewReaderSize(r, 2*(headerSize+maxPayload)))
	return l
}

// Dial starts a connection. It does not wait for the other end, which hears of it with the first write.
func (l *Link) Dial() (io.ReadWriteCloser, error) {
	var id connID
	_, _ = rand.Read(id[:]) // documented never to fail
	c := l.replace(id)
	select {
	case <-l.done:
		return nil, net.ErrClosed
	default:
		c.unopened.Store(true)
		return c, nil
	}
}

// Nudge sends a byte of padding, which wakes a reader that has missed the news of earlier data.
func (l *Link) Nudge() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	_, _ = l.writer.Write([]byte{0}) // a failure shows in the next frame
}

// Accept waits for the host to dial.
func (l *Link) Accept() (io.ReadWriteCloser, error) {
	select {
	case c := <-l.accepted:
		return c, l.send(c.id, frameOpen, nil)
	case <-l.done:
		return nil, net.ErrClosed
	}
}

func (l *Link) replace(id connID) *conn {
	c := &conn{link: l, id: id}
	c.PipeReader, c.incoming = io.Pipe()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.hangUp()
	l.current = c
	return c
}

func (l *Link) active() *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

func (l *Link) send(id connID, kind byte, payload []byte) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	frame := l.frame[:0]
	if kind == frameOpen {
		frame = append(frame, make([]byte, headerSize+maxPayload)...)
	}
	frame = append(append(append(frame, marker...), id[:]...), kind)
	frame = binary.BigEndian.AppendUint16(frame, uint16(len(payload)))
	frame = binary.BigEndian.AppendUint32(frame, checksum(frame[len(frame)-(headerSize-4):], payload))
	l.frame = append(frame, payload...)
	_, err := l.writer.Write(l.frame)
	return err
}

func checksum(header, payload []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(header), crc32.IEEETable, payload)
}

func (l *Link) receive(r *bufio.Reader) {
	defer func() {
		close(l.done)
		l.active().hangUp()
	}()
	for {
		frame, err := nextFrame(r)
		if err != nil {
			return
		}
		id, kind := connID(frame[len(marker):]), frame[len(marker)+len(connID{})]
		switch c := l.active(); {
		case c == nil || c.id != id:
			if kind == frameOpen && l.accepted != nil {
				l.accepted <- l.replace(id)
			}
		case kind == frameData:
			_, _ = c.incoming.Write(frame[headerSize:]) // fails only once the connection is closed
		case kind == frameClose:
			c.hangUp()
		}
	}
}

// nextFrame returns the next intact frame, valid until r is read again.
func nextFrame(r *bufio.Reader) ([]byte, error) {
	for {
		header, err := r.Peek(headerSize)
		if err != nil {
			return nil, err
		}
		size := headerSize + int(binary.BigEndian.Uint16(header[headerSize-6:]))
		if string(header[:len(marker)]) == marker && size <= headerSize+maxPayload {
			frame, err := r.Peek(size)
			if err != nil {
				return nil, err
			}
			if checksum(frame[:headerSize-4], frame[headerSize:]) == binary.BigEndian.Uint32(frame[headerSize-4:]) {
				_, err = r.Discard(size)
				return frame, err
			}
		}
		buffered, _ := r.Peek(r.Buffered())
		skip := 1 + bytes.IndexByte(buffered[1:], marker[0])
		if skip == 0 {
			skip = len(buffered)
		}
		_, _ = r.Discard(skip) // within what is buffered
	}
}
