package session

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTranscriptDoesNotDependOnHowOutputIsCut(t *testing.T) {
	drawn := []byte("one\r\n10%\r50%\r\n" + enterFullScreen + "\x1b[Hvim\r\n" + leaveFullScreen + "\x1b[31mtwo\r")
	for size := 1; size <= len(drawn); size++ {
		var transcript transcript
		var text []byte
		for piece := range slices.Chunk(drawn, size) {
			text = append(text, transcript.take(piece)...)
		}
		require.Equal(t, "one\n10%\r50%\n"+fullScreenMarker+"\x1b[31mtwo\r", string(append(text, transcript.held...)), "in pieces of %d", size)
	}
}
