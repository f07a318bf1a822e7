package screen

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/vmm/guest"
)

// Question is a line of text that the user types over the bottom of an agent's screen.
type Question struct {
	title  string
	parser *ansi.Parser
	text   []rune
	// pasting keeps the line breaks in pasted text from ending the answer.
	pasting bool
	// Answered is set by Enter, and Abandoned by Ctrl-C, or by Ctrl-D on an empty line.
	Answered, Abandoned bool
}

// Ask returns a question with nothing typed yet.
func Ask(title string) *Question {
	q := &Question{title: title, parser: ansi.NewParser()}
	q.parser.SetHandler(ansi.Handler{
		Print:   func(r rune) { q.text = append(q.text, r) },
		Execute: q.control,
		HandleCsi: func(command ansi.Cmd, params ansi.Params) {
			if first, _, _ := params.Param(0, 0); command.Final() == '~' {
				q.pasting = first == 200
			}
		},
	})
	return q
}

// Type takes keys, and ignores those that follow the answer.
func (q *Question) Type(keys []byte) {
	for _, key := range keys {
		if q.Answered || q.Abandoned {
			return
		}
		q.parser.Advance(key)
	}
}

func (q *Question) control(key byte) {
	switch {
	case (key == ansi.CR || key == ansi.LF) && q.pasting:
		q.text = append(q.text, '\n')
	case key == ansi.CR || key == ansi.LF:
		q.Answered = true
	case key == ansi.HT:
		q.text = append(q.text, '\t')
	case key == ansi.ETX || key == ansi.EOT && len(q.text) == 0:
		q.Abandoned = true
	case key == ansi.DEL || key == ansi.BS:
		q.text = q.text[:max(len(q.text)-1, 0)]
	case key == ansi.NAK:
		q.text = nil
	case key == ansi.ETB:
		q.text = []rune(strings.TrimRightFunc(strings.TrimSpace(string(q.text)), func(r rune) bool { return !unicode.IsSpace(r) }))
	}
}

// Text returns what has been typed.
func (q *Question) Text() string { return strings.TrimSpace(string(q.text)) }

// Draw returns output that shows the question in the last two rows of a window.
func (q *Question) Draw(window guest.Window) []byte {
	columns, rows := int(window.Columns), int(window.Rows)
	typed := strings.NewReplacer("\n", " ", "\t", " ").Replace(string(q.text))
	return []byte(ansi.CursorPosition(1, max(rows-1, 1)) + ansi.ResetStyle + ansi.EraseScreenBelow +
		"\x1b[7m" + ansi.Truncate(" "+q.title+strings.Repeat(" ", columns), columns, "") + ansi.ResetStyle +
		ansi.CursorPosition(1, rows) + "> " + ansi.TruncateLeft(typed, ansi.StringWidth(typed)-max(columns-4, 1), "…") + ansi.ShowCursor)
}
