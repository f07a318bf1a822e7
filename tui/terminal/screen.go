package terminal

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	guestscreen "github.com/stepwind/stepwind/vmm/guest/screen"
)

// screen passes on what a guest draws, and nothing that would reach past the
// screen: the clipboard, the title, the window, the palette, links, files and
// printers. Only what is listed here gets through.
type screen struct {
	out     io.Writer
	parser  *guestscreen.Parser
	pending bytes.Buffer
	// alternate is set while the guest has the alternate screen.
	alternate bool
}

const (
	allowedControls = "\a\b\t\n\v\f\r\x0e\x0f"
	allowedEscapes  = "78=>DEM"
	// These finals move, erase, scroll, colour, and report the cursor and the terminal's kind.
	allowedFinals = "@ABCDEFGHIJKLMPSTXZ`abcdefmnrsu"
)

// allowedModes are the private ones for cursor keys, wrapping, the cursor, the mouse, focus, the alternate screen, pasting and drawing all at once.
var allowedModes = []int{1, 7, 12, 25, 1000, 1002, 1003, 1004, 1006, 1049, 2004, 2026}

const (
	alternateScreen = 1049
	insertMode      = 4
)

func newScreen(out io.Writer) *screen {
	s := &screen{out: out, parser: guestscreen.NewParser()}
	s.parser.SetHandler(ansi.Handler{Print: s.print, Execute: s.execute, HandleEsc: s.escape, HandleCsi: s.command})
	return s
}

func (s *screen) write(data []byte) {
	for _, b := range data {
		s.parser.Take(b)
	}
	_, _ = s.pending.WriteTo(s.out) // a terminal that has gone shows as the end of its input
	s.pending.Reset()
}

func (s *screen) print(r rune) {
	if unicode.IsControl(r) {
		r = utf8.RuneError
	}
	s.pending.WriteRune(r)
}

func (s *screen) execute(b byte) {
	if strings.IndexByte(allowedControls, b) >= 0 {
		s.pending.WriteByte(b)
	}
}

func (s *screen) escape(cmd ansi.Cmd) {
	switch set, final := cmd.Intermediate(), cmd.Final(); {
	case set == 0 && strings.IndexByte(allowedEscapes, final) >= 0:
		s.pending.Write([]byte{ansi.ESC, final})
	case (set == '(' || set == ')') && (final == 'B' || final == '0'): // line drawing
		s.pending.Write([]byte{ansi.ESC, set, final})
	}
}

func (s *screen) command(cmd ansi.Cmd, params ansi.Params) {
	prefix, final := cmd.Prefix(), cmd.Final()
	first, _, _ := params.Param(0, 0)
	switch {
	case cmd.Intermediate() == ' ' && final == 'q' && prefix == 0: // the cursor's shape
		s.send(cmd, params)
	case cmd.Intermediate() != 0:
	case prefix == '?' && (final == 'h' || final == 'l'):
		for i, mode := range params {
			if slices.Contains(allowedModes, mode.Param(0)) && !mode.HasMore() {
				s.send(cmd, params[i:i+1])
			}
			if mode.Param(0) == alternateScreen {
				s.alternate = final == 'h'
			}
		}
	case prefix != 0:
	case final == 'h' || final == 'l':
		if len(params) == 1 && first == insertMode {
			s.send(cmd, params)
		}
	case final == 'J' && first > 2: // would erase the user's scrollback
	case strings.IndexByte(allowedFinals, final) >= 0:
		s.send(cmd, params)
	}
}

func (s *screen) send(cmd ansi.Cmd, params ansi.Params) {
	sequence := []byte("\x1b[")
	if cmd.Prefix() != 0 {
		sequence = append(sequence, cmd.Prefix())
	}
	for i, param := range params {
		if value := param.Param(-1); value >= 0 {
			sequence = strconv.AppendInt(sequence, int64(value), 10)
		}
		if param.HasMore() {
			sequence = append(sequence, ':')
		} else if i < len(params)-1 {
			sequence = append(sequence, ';')
		}
	}
	if cmd.Intermediate() != 0 {
		sequence = append(sequence, cmd.Intermediate())
	}
	s.pending.Write(append(sequence, cmd.Final()))
}

// reset undoes whatever the guest may have left set.
func (s *screen) reset() {
	undo := "\x1b7\x1b[r\x1b8\x1b[m\x1b(B\x0f\x1b>\x1b[4l\x1b[0 q\x1b[?7;25h\x1b[?1;1000;1002;1003;1004;1006;2004;2026l"
	if s.alternate {
		undo = "\x1b[?1049l" + undo
	}
	_, _ = io.WriteString(s.out, undo+"\r\x1b[K")
}
