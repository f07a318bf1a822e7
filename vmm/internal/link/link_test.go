package link

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// A snapshot can cut either direction at any byte of a frame.
func TestANewConnectionFollowsAnyCutFrame(t *testing.T) {
	var whole bytes.Buffer
	require.NoError(t, (&Link{writer: &whole}).send(connID{1}, frameData, bytes.Repeat([]byte(marker), maxPayload/len(marker))))
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 60 {
		cut := round
		if round > headerSize+2 {
			cut = random.IntN(whole.Len())
		}
		guestReads, hostWrites := io.Pipe()
		hostReads, guestWrites := io.Pipe()
		guest := NewListener(io.MultiReader(bytes.NewReader(whole.Bytes()[:cut]), guestReads), guestWrites)
		host := NewDialer(io.MultiReader(bytes.NewReader(whole.Bytes()[cut:]), bytes.NewReader(whole.Bytes()[:cut]), hostReads), hostWrites)
		go func() {
			if conn, err := guest.Accept(); err == nil {
				_, _ = io.Copy(conn, conn)
			}
		}()

		conn, err := host.Dial()
		require.NoError(t, err)
		sent := bytes.Repeat([]byte{byte(round)}, 2*maxPayload+5)
		go func() { _, _ = conn.Write(sent) }()
		echoed := make([]byte, len(sent))
		_, err = io.ReadFull(conn, echoed)
		require.NoError(t, err)
		require.True(t, bytes.Equal(sent, echoed))
		require.NoError(t, hostWrites.Close())
		require.NoError(t, guestWrites.Close())
	}
}

// FuzzLink checks that no bytes, whole frames included, keep a later connection from working.
func FuzzLink(f *testing.F) {
	var frames bytes.Buffer
	for _, kind := range []byte{frameData, frameClose} {
		require.NoError(f, (&Link{writer: &frames}).send(connID{1}, kind, []byte("data")))
	}
	f.Add(frames.Bytes())
	f.Add([]byte(marker + "12345678\x01\x40\x00sum!"))
	f.Fuzz(func(t *testing.T, noise []byte) {
		hostReads, guestWrites := io.Pipe()
		defer guestWrites.Close()
		host := NewDialer(io.MultiReader(bytes.NewReader(noise), hostReads), io.Discard)
		dialled, err := host.Dial()
		require.NoError(t, err)
		go func() {
			guest, id := &Link{writer: guestWrites}, dialled.(*conn).id
			_, _, _ = guest.send(id, frameOpen, nil), guest.send(id, frameData, []byte("hello")), guest.send(id, frameClose, nil)
		}()
		received, err := io.ReadAll(dialled)
		require.NoError(t, err)
		require.Equal(t, "hello", string(received))
	})
}
