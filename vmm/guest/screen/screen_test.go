package screen

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
)

var small = guest.Window{Columns: 10, Rows: 3}

func showing(t *testing.T, text string) (*Screen, []byte) {
	s := New(small)
	t.Cleanup(s.Close)
	return s, s.Write(guest.ProgramOutput{Output: guest.Output{Data: []byte(text)}})
}

func TestAnotherTerminalGetsThePictureButNotTheQuestions(t *testing.T) {
	for _, start := range []string{"", "\x1b[?1049h"} {
		original, answers := showing(t, start+"\x1b[?2004h1\r\n2\r\n\x1b[1m3 世\x1b[m\r\n4\r\nspin\rdone\x1b]0;✳ title\a\x1b[A\x1b[6n\x1b[?25l")
		require.Equal(t, "\x1b[2;5R", string(answers))

		other, answers := showing(t, string(original.Draw(true)))
		require.Empty(t, answers)
		require.True(t, other.Pastes())
		require.Equal(t, "3 世\n4\ndone", other.terminal.String())
		require.Equal(t, string(original.Draw(true)), string(other.Draw(true)))
	}
}

func TestAShorterWindowKeepsTheCursorsLine(t *testing.T) {
	s, _ := showing(t, "1\r\n2\r\n3")
	s.Resize(guest.Window{Columns: 10, Rows: 2})
	require.Equal(t, "2\n3", s.terminal.String())
}

func TestAQuestionIsEditedAndAnswered(t *testing.T) {
	q := Ask("Go on?")
	q.Type([]byte("junk\x15\x1b[I\x1b[<0;1;1Mcafé\x7fe no\x17\x1b[200~a\rb\x1b[201~"))
	require.False(t, q.Answered)
	s, _ := showing(t, string(q.Draw(small)))
	require.Contains(t, s.terminal.String(), "Go on?")
	q.Type([]byte("\rafter"))
	require.True(t, q.Answered)
	require.Equal(t, "cafe a\nb", q.Text())

	q = Ask("Go on?")
	q.Type([]byte("\x04"))
	require.True(t, q.Abandoned)
}
