package ui

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// Prompt asks for one line of text.
type Prompt struct {
	Title, Help, Value string
	// Inline puts the prompt in the footer, which leaves the screen in view.
	Inline bool
	// Changed, if set, follows the typing, and gets "" if the prompt is cancelled.
	Changed func(text string)
	// Accept takes the answer. If it fails the prompt stays open and says why.
	Accept func(text string) error
}

// Ask opens a prompt.
func (d *Desk) Ask(p Prompt) { d.Raise(&prompt{Prompt: p, desk: d, input: newInput(p.Value)}) }

func newInput(value string) textinput.Model {
	input := textinput.New()
	input.Prompt, input.CharLimit = "", 4096
	input.KeyMap.Paste.SetEnabled(false) // it would run a clipboard helper; terminals paste by themselves
	input.SetStyles(textinput.Styles{})
	input.SetValue(value)
	input.Focus()
	return input
}

type prompt struct {
	Prompt
	desk    *Desk
	input   textinput.Model
	problem error
}

func (p *prompt) Update(msg tea.Msg) {
	key, _ := msg.(tea.KeyPressMsg)
	text := ""
	switch {
	case keys.Accept.Matches(key.String()):
		p.desk.Dismiss()
		if p.problem = p.Accept(p.input.Value()); p.problem != nil {
			p.desk.Raise(p)
		}
		return
	case keys.Cancel.Matches(key.String()):
		p.desk.Dismiss()
	default:
		p.input, _ = p.input.Update(msg) // its only command blinks the cursor
		text, p.problem = p.input.Value(), nil
	}
	if p.Changed != nil {
		p.Changed(text)
	}
}

func (p *prompt) Draw(width, height int) ([]string, string) {
	theme := p.desk.Theme
	if p.Inline {
		return nil, " " + theme.Accent.And(Bold).Paint(p.Title) + inputView(&p.input, width-termtext.Width(p.Title)-1)
	}
	footer := p.desk.Hints(width, keys.Accept, keys.Cancel)
	width = min(width, 68)
	lines := []string{theme.Accent.Paint(" › ") + inputView(&p.input, width-5)}
	if p.problem != nil {
		lines = append(lines, indented(theme.Bad, p.problem.Error(), width)...)
	} else {
		lines = append(lines, indented(theme.Muted, p.Help, width)...)
	}
	return theme.Enclose(Box{Title: termtext.Line(p.Title), Lines: lines}, width, min(len(lines)+2, height), true), footer
}

func inputView(input *textinput.Model, width int) string {
	if width = max(width-2, 1); input.Width() != width {
		input.SetWidth(width)
		input.SetCursor(input.Position())
	}
	return input.View()
}
