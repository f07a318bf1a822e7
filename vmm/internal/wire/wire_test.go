package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func frame(kind byte, size int, body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(size)), body...)
}

func muxFrame(kind byte, flags uint16, stream uint32, body []byte) []byte {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{0, kind}, flags), stream)
	return append(binary.BigEndian.AppendUint32(header, uint32(len(body))), body...)
}

const (
	muxWindow, muxPing = 1, 2
	muxACK             = 2
)

func TestABadFrameIsRefusedByItsHeader(t *testing.T) {
	for want, header := range map[string][]byte{
		"over the limit of 16777216": frame(frameValue, MaxFrame+1, ""),
		"over the limit of 65536":    frame(frameError, MaxFrame, ""),
		"frame of type 1":            frame(frameBytes, MaxFrame, ""),
	} {
		s := NewStream(bytes.NewBuffer(header))
		require.ErrorContains(t, s.Receive(new(any)), want)
		require.Zero(t, cap(s.body))
	}
	_, err := NewStream(bytes.NewBuffer(frame(frameBytes, 11, ""))).ReceiveUpTo(10)
	require.ErrorContains(t, err, "over the limit")
}

func TestAPeerMayOnlyAnswer(t *testing.T) {
	for _, unasked := range [][]byte{muxFrame(muxPing, muxSYN, 0, nil), muxFrame(muxWindow, muxSYN, 2, nil)} {
		near, far := net.Pipe()
		session, err := NewSession(near)
		require.NoError(t, err)
		_, err = far.Write(unasked)
		require.NoError(t, err)
		answer, err := io.ReadAll(io.LimitReader(far, 1))
		require.NoError(t, err)
		require.Empty(t, answer)
		require.True(t, session.Closed())

		// The same bytes in a body are only data, however they arrive.
		carried := bytes.Repeat(muxFrame(muxData, 0, 1, unasked), 3)
		require.NoError(t, iotest.TestReader(&answersOnly{ReadWriteCloser: script{bytes.NewReader(carried)}}, carried))
	}
}

// script is a peer that says its piece and takes no notice of what it is told.
type script struct{ io.Reader }

func (script) Write(data []byte) (int, error) { return len(data), nil }
func (script) Close() error                   { return nil }

type sample struct {
	Name  string
	Items []sample
	Data  []byte
}

func conversation(t testing.TB) []byte {
	var sent bytes.Buffer
	s := NewStream(&sent)
	require.NoError(t, errors.Join(s.Queue(sample{"a\xff", []sample{{Data: []byte{1}}}, nil}), s.SendAll(bytes.NewReader([]byte("raw"))), s.fail(errors.New("no"))))
	return sent.Bytes()
}

func listen(s *Stream) error {
	if err := s.Receive(new(sample)); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, s.Reader())
	return err
}

func FuzzFrames(f *testing.F) {
	f.Add(conversation(f))
	f.Add(frame(frameValue, 5, "\x9a\xff\xff\xff\xff")) // an array that claims four billion items
	f.Fuzz(func(t *testing.T, data []byte) {
		s := NewStream(script{bytes.NewReader(data)})
		err := errors.Join(listen(s), s.ReceiveEnd())
		if refusal, ok := errors.AsType[RemoteError](err); ok {
			require.LessOrEqual(t, len(refusal), maxErrorLength)
		}
		require.LessOrEqual(t, len(s.body), MaxFrame)
	})
}

// FuzzSession answers a call with any bytes and hangs up, which must end the call and the session.
func FuzzSession(f *testing.F) {
	f.Add(append(muxFrame(muxWindow, muxACK, 1, nil), muxFrame(muxData, 0, 1, conversation(f))...))
	f.Add(muxFrame(muxPing, muxSYN, 0, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		answer, peer := io.Pipe()
		defer answer.Close()
		session, err := NewSession(script{answer})
		require.NoError(t, err)
		_ = session.Call(t.Context(), "op", nil, func(s *Stream) error {
			go func() {
				_, _ = peer.Write(data)
				_ = peer.Close()
			}()
			return listen(s)
		})
		require.NoError(t, session.Close())
		require.True(t, session.Closed())
	})
}
