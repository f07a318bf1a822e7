package ui

import (
	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// Choice is one answer to a question.
type Choice struct {
	Key, Label string
	Do         func()
}

// Choose asks a question that is answered with one key.
func (d *Desk) Choose(title, question string, choices ...Choice) {
	d.Raise(&dialog{desk: d, title: title, text: question, choices: choices})
}

// Confirm asks before doing something.
func (d *Desk) Confirm(title, question, verb string, do func()) {
	d.Choose(title, question, Choice{"y", verb, do}, Choice{"n", "cancel", func() {}})
}

// Tell shows something until it is acknowledged.
func (d *Desk) Tell(title, text string) { d.Choose(title, text) }

type dialog struct {
	desk        *Desk
	title, text string
	ink         Ink
	choices     []Choice
}

func (d *dialog) Update(msg tea.Msg) {
	key, ok := msg.(tea.KeyPressMsg)
	if !ok {
		return
	}
	for _, choice := range d.choices {
		if key.String() == choice.Key {
			d.desk.Dismiss()
			choice.Do()
			return
		}
	}
	name := key.String()
	if keys.Cancel.Matches(name) || keys.Quit.Matches(name) || len(d.choices) == 0 && keys.Accept.Matches(name) {
		d.desk.Dismiss()
	}
}

func (d *dialog) Draw(width, height int) ([]string, string) {
	width = min(width, 68)
	lines := indented(d.ink, d.text, width)
	answers := d.desk.hint(keys.Accept.String(), "close")
	if len(d.choices) > 0 {
		answers = ""
		for _, choice := range d.choices {
			answers = Join("   ", answers, d.desk.hint(choice.Key, choice.Label))
		}
	}
	lines = append(lines[:min(len(lines), max(height-4, 1))], "", " "+answers)
	box := Box{Title: termtext.Line(d.title), Lines: lines}
	return d.desk.Theme.Enclose(box, width, len(lines)+2, true), d.desk.Hints(width, keys.Cancel)
}

// indented wraps untrusted prose for the inside of a box.
func indented(ink Ink, text string, boxWidth int) (lines []string) {
	for _, line := range termtext.Lines([]byte(text), false) {
		for _, row := range Wrap(Bounded(line), boxWidth-4) {
			lines = append(lines, " "+ink.Paint(row))
		}
	}
	return lines
}
