package terminal

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func drawn(guest string) (whole, bytewise string) {
	var outs [2]strings.Builder
	for i, size := range []int{len(guest), 1} {
		s := newScreen(&outs[i])
		for piece := range slices.Chunk([]byte(guest), size) {
			s.write(piece)
		}
	}
	return outs[0].String(), outs[1].String()
}

func TestDrawingPassesUnchanged(t *testing.T) {
	const guest = "\x1b[?1049h\x1b[2J\x1b[;5H\x1b[38;2;1;2;3m\x1b[4:3m漢字🙂\x1b[m\r\n\x1b(0q\x1b(B\x1b[2 q\x1b[6n\x1b7\b\t\a"
	whole, bytewise := drawn(guest)
	require.Equal(t, guest, whole)
	require.Equal(t, guest, bytewise)
}

func TestNothingReachesPastTheScreen(t *testing.T) {
	for name, sequence := range map[string]string{
		"clipboard": "\x1b]52;c;aGk=\a", "title": "\x1b]0;✳ hi\x1b\\", "link": "\x1b]8;;file:///x\a", "window": "\x1b[21t",
		"device string": "\x1bP$qm\x1b\\", "graphics": "\x1b_Ga=T;AAAA\x1b\\", "printer": "\x1b[5i", "scrollback": "\x1b[3J",
		"answerback": "\x05", "reset": "\x1bc", "columns": "\x1b[?3h", "keyboard": "\x1b[>1u", "eight-bit": "\x9d52;c;aGk=\x9c",
	} {
		whole, bytewise := drawn("a" + sequence + "b")
		require.Equal(t, "ab", whole, name)
		require.Equal(t, "ab", bytewise, name)
	}
	whole, _ := drawn("\u009b2J")
	require.NotContains(t, whole, "\u009b")
}

func TestResetLeavesTheAlternateScreen(t *testing.T) {
	var out strings.Builder
	s := newScreen(&out)
	s.write([]byte("\x1b[?25;1049h"))
	s.reset()
	require.Contains(t, out.String(), "\x1b[?1049l")
}
