package ui

import (
	"slices"
	"strings"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// Palette opens a list of actions that narrows as the user types a name.
func (d *Desk) Palette(actions []Action) {
	p := &palette{desk: d, all: actions, input: newInput("")}
	p.narrow()
	d.Raise(p)
}

type palette struct {
	desk       *Desk
	all, shown []Action
	input      textinput.Model
	list       List
}

// misfit says how badly a binding suits some words, or is negative if it lacks one.
func misfit(b *keys.Binding, words []string) (total int) {
	help := strings.ToLower(b.Help)
	for _, word := range words {
		switch {
		case strings.HasPrefix(help, word), strings.HasPrefix(b.Hint, word):
		case strings.Contains(help, " "+word):
			total++
		case strings.Contains(help+" "+b.Hint+" "+strings.ToLower(b.Section), word):
			total += 2
		default:
			return -1
		}
	}
	return total
}

// narrow lists what matches, the best first, and last whatever cannot be done here.
func (p *palette) narrow() {
	words := strings.Fields(strings.ToLower(p.input.Value()))
	rank := func(a Action) int {
		if a.Refusal != "" {
			return misfit(a.Binding, words) + 2*len(words) + 1
		}
		return misfit(a.Binding, words)
	}
	p.shown = slices.DeleteFunc(slices.Clone(p.all), func(a Action) bool { return misfit(a.Binding, words) < 0 })
	slices.SortStableFunc(p.shown, func(a, b Action) int { return rank(a) - rank(b) })
	p.list.Set(len(p.shown), 0)
}

func (p *palette) Update(msg tea.Msg) {
	if wheel, ok := msg.(tea.MouseWheelMsg); ok {
		p.list.Scroll(WheelRows(wheel))
		return
	}
	press, _ := msg.(tea.KeyPressMsg)
	switch key := press.String(); {
	case keys.Cancel.Matches(key):
		p.desk.Dismiss()
	case keys.Accept.Matches(key):
		if len(p.shown) > 0 {
			p.desk.Dismiss()
			p.desk.Perform(p.shown[p.list.Cursor()])
		}
	case key == "up" || key == "ctrl+p":
		p.list.Select(p.list.Cursor() - 1)
	case key == "down" || key == "ctrl+n":
		p.list.Select(p.list.Cursor() + 1)
	default:
		p.input, _ = p.input.Update(msg) // its only command blinks the cursor
		p.narrow()
	}
}

func (p *palette) Draw(width, height int) ([]string, string) {
	theme := p.desk.Theme
	width, height = min(width, menuWidth), min(height, 16)
	box := Box{Title: "Find an action", Lines: []string{theme.Accent.Paint(" › ") + inputView(&p.input, width-5)}}
	p.list.Header = len(box.Lines)
	p.list.Fill(&box, theme, width-2, height-2, true, func(i, _ int) string { return menuRow(theme, p.shown[i]) })
	if len(p.shown) == 0 {
		box.Lines = append(box.Lines, theme.Muted.Paint("   No action matches "+termtext.Line(p.input.Value())))
		return theme.Enclose(box, width, height, true), p.desk.Hints(width, keys.Cancel)
	}
	return theme.Enclose(box, width, height, true), p.desk.menuFooter(p.shown[p.list.Cursor()], "")
}
