package wire

import (
	"encoding/binary"
	"errors"
	"io"
)

// Of yamux's frames: the header has a version, a type, flags, a stream and a length.
const (
	muxHeaderSize = 12
	muxData       = 0 // the only type that has a body
	muxSYN        = 1 // the flag that opens a stream, or asks for a pong
)

var errUnasked = errors.New("the peer started an exchange of its own")

// answersOnly fails once the peer opens a stream or sends a ping. Yamux starts a goroutine
// for each pong, and a peer that read none of them could pile those up without end.
type answersOnly struct {
	io.ReadWriteCloser
	header []byte // as much of the next one as has come
	body   int64  // how much of the last frame is still to come
	err    error
}

func (a *answersOnly) Read(p []byte) (int, error) {
	if a.err != nil {
		return 0, a.err
	}
	n, err := a.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skipped := min(a.body, int64(len(rest)))
		a.body, rest = a.body-skipped, rest[skipped:]
		taken := min(muxHeaderSize-len(a.header), len(rest))
		if a.header, rest = append(a.header, rest[:taken]...), rest[taken:]; len(a.header) < muxHeaderSize {
			break
		}
		if binary.BigEndian.Uint16(a.header[2:])&muxSYN != 0 {
			a.err = errUnasked
			return 0, a.err
		}
		if a.header[1] == muxData {
			a.body = int64(binary.BigEndian.Uint32(a.header[8:]))
		}
		a.header = a.header[:0]
	}
	return n, err
}
