package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/internal/link"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// fakeGuest returns a client of a guest that answers pings, and otherwise does as it is told.
func fakeGuest(t testing.TB, handlers map[string]wire.Handler) *Client {
	handlers[OpPing] = func(*wire.Stream) error { return nil }
	c := NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go func() { _ = wire.Serve(far, handlers) }()
		return near, nil
	})
	t.Cleanup(func() { c.Close(net.ErrClosed) })
	return c
}

func TestOutputPastTheLimitEndsTheCall(t *testing.T) {
	for _, piece := range []Output{{Data: make([]byte, wire.ChunkSize)}, {Cut: 1}, {Cut: -1}, {Stream: Background + 1}} {
		c := fakeGuest(t, map[string]wire.Handler{OpExec: func(s *wire.Stream) (err error) {
			for i := 0; err == nil && i < 100; i++ {
				err = s.Send(piece)
			}
			return err
		}})
		pieces := 0
		_, err := c.Exec(t.Context(), Command{MaxOutput: 1024}, func(Output) { pieces++ })
		require.ErrorContains(t, err, "breaks the protocol")
		require.LessOrEqual(t, pieces, 16)
	}
}

func TestWhatAGuestSaysOfItselfIsBounded(t *testing.T) {
	long := strings.Repeat("x", 2*MaxTextLength)
	c := fakeGuest(t, map[string]wire.Handler{OpState: func(s *wire.Stream) error {
		return s.Send(State{Processes: append([]Process{{Command: long}}, make([]Process, MaxListed)...), Ports: []Port{{Protocol: "\x1b[2J", Address: long}}})
	}})
	state, err := c.State(t.Context())
	require.NoError(t, err)
	require.Len(t, state.Processes, MaxListed)
	require.Len(t, state.Processes[0].Command, MaxTextLength)
	require.Equal(t, []Port{{Protocol: "[2J", Address: long[:maxLabel]}}, state.Ports)
}

func TestAGuestThatReadsNothingCannotHoldACall(t *testing.T) {
	silent, _ := io.Pipe()
	deaf, toGuest := io.Pipe()
	defer silent.Close()
	defer deaf.Close()
	channel := link.NewDialer(silent, toGuest)
	c := NewClient(func(context.Context) (io.ReadWriteCloser, error) { return channel.Dial() })
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, c.Ping(ctx), context.DeadlineExceeded)
	c.Close(net.ErrClosed)
}

// FuzzTunnel has a guest number a connection as it likes, and send pieces of any size.
func FuzzTunnel(f *testing.F) {
	f.Add(int64(1), []byte("GET / HTTP/1.1\r\n\r\n"), uint16(1), uint8(3))
	f.Add(int64(1<<63-1), []byte("xy"), uint16(MaxPull), uint8(1))
	f.Add(int64(-1), []byte{}, uint16(0), uint8(0))
	f.Fuzz(func(t *testing.T, id int64, data []byte, repeat uint16, pieces uint8) {
		piece, pieces := bytes.Repeat(data[:min(len(data), 32)], int(repeat)), pieces%4
		c := fakeGuest(t, map[string]wire.Handler{
			OpAccept: func(s *wire.Stream) error { return s.Send(id) },
			OpPull: wire.Handle(func(request TunnelRequest, s *wire.Stream) error {
				if request.Piece > uint64(pieces) {
					return errors.New("reset")
				}
				return s.QueueBytes(piece)
			}),
		})
		accepted := make(chan net.Conn, 1)
		require.ErrorContains(t, c.ServeProxy(func(conn net.Conn) { accepted <- conn }), "out of order")
		if id <= 0 {
			require.Empty(t, accepted)
			return
		}
		conn := <-accepted
		defer conn.Close()
		received, err := io.ReadAll(conn)
		require.NoError(t, err)
		if len(piece) > MaxPull {
			pieces = 0
		}
		require.True(t, bytes.Equal(bytes.Repeat(piece, int(pieces)), received))
	})
}

// FuzzAnswers gives any value as the answer to each call that decodes one.
func FuzzAnswers(f *testing.F) {
	for _, answer := range []any{Result{Dir: "/", Notices: []string{"a"}}, State{Ports: []Port{{"tcp", "::", 80}}}, TerminalEvent{Kind: TerminalEnd, Dir: "/"}} {
		var sent bytes.Buffer
		require.NoError(f, wire.NewStream(&sent).Send(answer))
		f.Add(sent.Bytes()[5:])
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		answer := func(s *wire.Stream) error { return s.Send(verbatim(value)) }
		c := fakeGuest(t, map[string]wire.Handler{
			OpState: answer, OpTerminalRead: answer,
			OpExec: func(s *wire.Stream) error { return errors.Join(answer(s), s.End(), answer(s)) },
		})
		result, _ := c.Exec(t.Context(), Command{}, func(piece Output) { require.True(t, piece.Stream <= Background && piece.Cut >= 0) })
		state, _ := c.State(t.Context())
		event, _ := (&Terminal{client: c}).Next(t.Context())
		require.LessOrEqual(t, max(len(result.Dir), len(event.Dir)), MaxTextLength)
		require.True(t, len(result.Notices) <= maxNotices && len(state.Processes) <= MaxListed && event.Kind <= TerminalExit)
	})
}

// verbatim is sent as it is, if it is CBOR at all.
type verbatim []byte

func (v verbatim) MarshalCBOR() ([]byte, error) { return v, nil }
