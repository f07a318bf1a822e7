// Package wire carries calls between the recorder and the processes it drives:
// the guest, and gVisor's supervisor.
//
// A connection is multiplexed with yamux, and each call has a stream of its
// own. A stream holds frames: a type byte, a 32-bit length and a body.
package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// MaxFrame bounds the body of a frame. The peer is not trusted.
const MaxFrame = 16 << 20

const (
	frameValue byte = iota // CBOR
	frameBytes
	frameError
	frameEnd
)

const maxErrorLength = 4096

// ErrLost is wrapped when the connection broke, so that a call may be sent again.
var ErrLost = errors.New("connection lost")

// RemoteError is a failure that the peer reported. Its text is untrusted.
type RemoteError string

func (e RemoteError) Error() string { return string(e) }

// Strings travel as bytes, as paths and commands need not be UTF-8. The options are fixed and valid.
var (
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString}.UserBufferEncMode()
	decoder, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}.DecMode()
)

// Marshal encodes a value as a stream does, for a message that travels alone.
func Marshal(value any) ([]byte, error) { return encoder.Marshal(value) }

// Unmarshal decodes what Marshal returned.
func Unmarshal(data []byte, value any) error { return decoder.Unmarshal(data, value) }

// Stream is one call. One goroutine may send while another receives.
type Stream struct {
	reader *bufio.Reader
	writer *bufio.Writer
	body   []byte
}

// NewStream frames a byte stream.
func NewStream(conn io.ReadWriter) *Stream {
	return &Stream{reader: bufio.NewReader(conn), writer: bufio.NewWriter(conn)}
}

// Send sends a value at once.
func (s *Stream) Send(value any) error {
	if err := s.Queue(value); err != nil {
		return err
	}
	return s.flush()
}

// Queue sends a value when the buffer fills, or at the next Send or End.
func (s *Stream) Queue(value any) error {
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	if err := encoder.MarshalToBuffer(value, body); err != nil {
		return err
	}
	return s.write(frameValue, body.Bytes())
}

// bodies are reused, since each fresh page that a guest touches goes into its next snapshot.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// QueueBytes is Queue for raw data.
func (s *Stream) QueueBytes(data []byte) error { return s.write(frameBytes, data) }

// SendBytes is Send for raw data.
func (s *Stream) SendBytes(data []byte) error {
	if err := s.QueueBytes(data); err != nil {
		return err
	}
	return s.flush()
}

// End closes a sequence of frames: the peer's Receive returns io.EOF, once.
func (s *Stream) End() error {
	if err := s.write(frameEnd, nil); err != nil {
		return err
	}
	return s.flush()
}

func (s *Stream) fail(cause error) error {
	text := cause.Error()
	if err := s.write(frameError, []byte(text[:min(len(text), maxErrorLength)])); err != nil {
		return err
	}
	return s.flush()
}

// Receive reads the next value.
func (s *Stream) Receive(value any) error {
	body, err := s.read(frameValue, MaxFrame)
	if err != nil {
		return err
	}
	if err := decoder.Unmarshal(body, value); err != nil {
		// Not wrapped: a cut-off value must not pass for io.EOF.
		return fmt.Errorf("malformed message: %s", err.Error())
	}
	return nil
}

// ReceiveBytes reads raw data, which is valid until the next receive.
func (s *Stream) ReceiveBytes() ([]byte, error) { return s.ReceiveUpTo(MaxFrame) }

// ReceiveUpTo is ReceiveBytes with a lower limit, for calls that are made by the hundred at once.
func (s *Stream) ReceiveUpTo(limit int) ([]byte, error) { return s.read(frameBytes, limit) }

// ReceiveEnd reads the end of a sequence, or the peer's error.
func (s *Stream) ReceiveEnd() error {
	if _, err := s.read(frameEnd, 0); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *Stream) write(kind byte, body []byte) error {
	if err := checkSize(len(body), MaxFrame); err != nil {
		return err
	}
	var header [5]byte
	header[0] = kind
	binary.BigEndian.PutUint32(header[1:], uint32(len(body)))
	_, _ = s.writer.Write(header[:]) // a bufio.Writer keeps its error for the next write
	_, err := s.writer.Write(body)
	return lost(err)
}

func (s *Stream) flush() error { return lost(s.writer.Flush()) }

func (s *Stream) read(want byte, limit int) ([]byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(s.reader, header[:]); err != nil {
		return nil, lost(err)
	}
	kind, size := header[0], int(binary.BigEndian.Uint32(header[1:]))
	if kind == frameError {
		limit = ChunkSize // older guests do not cut their errors
	} else if kind != want && kind != frameEnd {
		return nil, fmt.Errorf("malformed message: frame of type %d where %d was due", kind, want)
	}
	if err := checkSize(size, limit); err != nil {
		return nil, err
	}
	s.body = slices.Grow(s.body[:0], size)[:size]
	if _, err := io.ReadFull(s.reader, s.body); err != nil {
		return nil, lost(err)
	}
	switch kind {
	case frameEnd:
		return nil, io.EOF
	case frameError:
		return nil, RemoteError(s.body[:min(size, maxErrorLength)])
	}
	return s.body, nil
}

func checkSize(size, limit int) error {
	if size > limit {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	return nil
}

// lost keeps only the cause's text, so that a closed connection is never taken for End.
func lost(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrLost, cause.Error())
}
