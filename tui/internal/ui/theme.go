package ui

import (
	"fmt"
	"image/color"
	"strings"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/lucasb-eyer/go-colorful"

	"github.com/stepwind/stepwind/diffview/termtext"
)

const reset = "\x1b[m"

// Ink is a way of painting text, as SGR parameters. A frame paints hundreds
// of spans, and this costs one concatenation each.
type Ink string

// Inks that need no colour.
const (
	Bold      Ink = "1"
	Italic    Ink = "3"
	Underline Ink = "4"
	Reverse   Ink = "7"
)

// Paint returns safe text in this ink.
func (i Ink) Paint(text string) string {
	if i == "" || text == "" {
		return text
	}
	return "\x1b[" + string(i) + "m" + text + reset
}

// Paintf formats and paints.
func (i Ink) Paintf(format string, args ...any) string { return i.Paint(fmt.Sprintf(format, args...)) }

// And combines two inks.
func (i Ink) And(other Ink) Ink {
	if i == "" || other == "" {
		return i + other
	}
	return i + ";" + other
}

// Theme gives each meaning its ink. Colour only ever repeats what a symbol
// or a word already says.
type Theme struct {
	Colour, TrueColour, Dark bool

	Muted, Border, Accent Ink
	Good, Bad, Warn, Note Ink
	Match                 Ink
	// The backgrounds of the selected row, with and without the focus.
	selected, resting Ink
}

// NewTheme suits a terminal. Hues come from the user's own palette, and greys
// are mixed from the background where that is known.
func NewTheme(profile colorprofile.Profile, background color.Color) Theme {
	t := Theme{Dark: true, TrueColour: profile >= colorprofile.TrueColor, Muted: "2", Border: "2", Match: Reverse}
	paper, known := colorful.Color{}, background != nil
	if known {
		paper, _ = colorful.MakeColor(background)
		lightness, _, _ := paper.Lab()
		t.Dark = lightness < 0.5
	}
	if t.Colour = profile >= colorprofile.ANSI; !t.Colour {
		return t
	}
	t.Accent, t.Good, t.Bad, t.Warn, t.Note, t.Match = "36", "32", "31", "33", "35", "30;43"
	if !t.Dark {
		t.Accent = "34"
	}
	if !known || profile < colorprofile.ANSI256 {
		return t
	}
	pen := colorful.Color{R: 1, G: 1, B: 1}
	if !t.Dark {
		pen, t.Warn, t.Match = colorful.Color{}, "38;5;130", "38;5;16;48;5;222"
	}
	grey := func(layer string, share float64) Ink {
		mixed := paper.BlendRgb(pen, share)
		r, g, b := mixed.RGB255()
		if !t.TrueColour { // the nearest of 256 is often tinted, so keep to their ramp of greys
			return Ink(fmt.Sprintf("%s;5;%d", layer, 232+min(max((int(r)+int(g)+int(b))/3-3, 0)/10, 23)))
		}
		return Ink(fmt.Sprintf("%s;2;%d;%d;%d", layer, r, g, b))
	}
	t.Muted, t.Border = grey("38", 0.55), grey("38", 0.28)
	t.selected, t.resting = grey("48", 0.14), grey("48", 0.06)
	return t
}

// Row returns a list's row at its full width, with a column for the marker.
func (t *Theme) Row(text string, width int, selected, focused bool) string {
	text = termtext.Pad(text, width-1)
	switch {
	case !selected:
		return " " + text
	case t.selected != "" && focused:
		return underlay(t.selected, t.Accent.Paint("▌")+text)
	case t.selected != "":
		return underlay(t.resting, t.Muted.Paint("▌")+text)
	case focused:
		return Reverse.Paint(">" + ansi.Strip(text))
	}
	return Bold.Paint(">") + text
}

// underlay puts a background beneath text that has inks of its own.
func underlay(background Ink, text string) string {
	set := "\x1b[" + string(background) + "m"
	restore := strings.NewReplacer(reset, reset+set, "\x1b[0m", reset+set, "\x1b[0;", "\x1b[0;"+string(background)+";")
	return set + restore.Replace(text) + reset
}

var asciiGlyphs = strings.NewReplacer(strings.Fields(
	`─ - │ | ╭ + ╮ + ╰ + ╯ + ├ | ┼ + ━ = ┃ | ┏ + ┓ + ┗ + ┛ + ▌ > ▐ # ● o ○ o ◆ * ◉ @ ✓ v ✗ x ▸ > ▾ v ▶ > ▲ ^ … ~ · . › > » > → > ← < ↑ ^ ↓ v ≠ ! ≈ ~ ✎ % ⚑ ! • * ↵ \ ⇥ > ▀ # ⠋ - ⠙ \ ⠹ | ⠸ / ⠼ - ⠴ \ ⠦ | ⠧ / ⠇ - ⠏ /`)...)

// ASCII redraws a frame for terminals that lack our symbols or draw them wide.
func ASCII(frame string) string { return asciiGlyphs.Replace(frame) }
