// Package screen keeps the picture on an agent's terminal, so that it can be drawn
// again for someone who attaches, and answers the program while nobody is attached.
package screen

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"github.com/stepwind/stepwind/vmm/guest"
)

// scrollback is how many lines above the screen are kept and drawn.
const scrollback = 1000

// inputModes change what a terminal sends: cursor keys, the mouse, focus and pasting.
var inputModes = []ansi.DECMode{1, 1000, 1002, 1003, 1004, 1006, 2004}

// Screen is not safe for concurrent use.
type Screen struct {
	terminal *vt.Emulator
	modes    map[ansi.DECMode]bool
	// parser follows the terminal's own, to tell which bytes that must not see.
	parser *Parser
	// answers is written while the terminal is, by the goroutine that reads from it.
	answers []byte
}

// New returns a blank screen, which must be closed.
func New(window guest.Window) *Screen {
	s := &Screen{terminal: vt.NewEmulator(int(window.Columns), int(window.Rows)), modes: map[ansi.DECMode]bool{}}
	s.parser = NewParser()
	s.terminal.SetScrollbackSize(scrollback)
	note := func(on bool) func(ansi.Mode) {
		return func(mode ansi.Mode) {
			if private, ok := mode.(ansi.DECMode); ok && slices.Contains(inputModes, private) {
				s.modes[private] = on
			}
		}
	}
	s.terminal.SetCallbacks(vt.Callbacks{EnableMode: note(true), DisableMode: note(false)})
	go func() {
		for buffer := make([]byte, 256); ; {
			n, err := s.terminal.Read(buffer)
			if err != nil {
				return
			}
			if n > 0 {
				s.answers = append(s.answers, buffer[:n]...)
			}
		}
	}()
	return s
}

// Close ends the screen's goroutine.
func (s *Screen) Close() {
	if pipe, ok := s.terminal.InputPipe().(interface{ Close() error }); ok {
		_ = pipe.Close() // never fails
	}
}

// Write draws a program's output, and returns what a terminal would answer to its questions.
func (s *Screen) Write(output guest.ProgramOutput) (answers []byte) {
	defer func() { _ = recover() }() // the guest is not trusted, and at worst spoils its own picture
	s.Resize(output.Window)
	data := make([]byte, 0, len(output.Data))
	for _, b := range output.Data {
		if s.parser.Take(b) {
			data = append(data, b)
		}
	}
	_, _ = s.terminal.Write(data)            // never fails
	_, _ = s.terminal.InputPipe().Write(nil) // returns once the reader has kept all that came before
	answers, s.answers = s.answers, nil
	return answers
}

// Resize does nothing with the zero Window.
func (s *Screen) Resize(window guest.Window) {
	columns, rows := int(window.Columns), int(window.Rows)
	if columns == 0 || columns == s.terminal.Width() && rows == s.terminal.Height() {
		return
	}
	// A terminal that loses rows loses them at the top, to keep its cursor in view.
	if cursor := s.terminal.CursorPosition(); cursor.Y >= rows && !s.terminal.IsAltScreen() {
		_, _ = s.terminal.WriteString(ansi.CursorPosition(1, s.terminal.Height()) + string(bytes.Repeat([]byte{'\n'}, cursor.Y-rows+1)) + ansi.CursorPosition(cursor.X+1, rows))
	}
	s.terminal.Resize(columns, rows)
}

// Pastes reports whether the program wants pasted text to be marked.
func (s *Screen) Pastes() bool { return s.modes[ansi.ModeBracketedPaste] }

// Draw returns output that gives another terminal of the same size this one's picture and modes.
// With history, what that terminal showed scrolls away, followed by the lines that have left this screen.
func (s *Screen) Draw(history bool) []byte {
	var out bytes.Buffer
	t := s.terminal
	if t.IsAltScreen() {
		out.WriteString(ansi.SetModeAltScreenSaveCursor)
	} else if history {
		for _, line := range t.Scrollback().Lines() {
			out.WriteString(line.Render() + ansi.ResetStyle + "\r\n")
		}
		out.Write(bytes.Repeat([]byte{'\n'}, t.Height()-1))
	}
	for y := range t.Height() {
		line := make(uv.Line, t.Width())
		for x := range line {
			if cell := t.CellAt(x, y); cell != nil {
				line[x] = *cell
			}
		}
		out.WriteString(ansi.CursorPosition(1, y+1) + ansi.EraseEntireLine + line.Render() + ansi.ResetStyle)
	}
	for _, mode := range slices.Sorted(maps.Keys(s.modes)) {
		if s.modes[mode] {
			fmt.Fprintf(&out, "\x1b[?%dh", mode)
		}
	}
	out.WriteString(ansi.CursorPosition(t.CursorPosition().X+1, t.CursorPosition().Y+1))
	if t.CursorHidden() {
		out.WriteString(ansi.HideCursor)
	} else {
		out.WriteString(ansi.ShowCursor)
	}
	return out.Bytes()
}
