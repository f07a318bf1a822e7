package ui

import (
	"image"
	"slices"
	"strconv"

	"github.com/stepwind/stepwind/tui/internal/keys"
)

// Pane is one bordered part of a screen.
type Pane interface {
	// Draw fills the inside of the border. It must not wait for anything.
	Draw(width, height int, focused bool) Box
	// Actions lists what keys do while the pane has the focus.
	Actions() []Action
	// Scroll answers the wheel, and Click a click on one of the pane's lines.
	Scroll(rows int)
	Click(row int)
}

// Slot is a pane's place on the screen.
type Slot struct {
	Pane Pane
	Area image.Rectangle
}

// Frame arranges a screen's panes and keeps track of the focus.
type Frame struct {
	theme *Theme
	// Panes are in the order of their numbers.
	Panes []Pane
	// arrange tiles an area with some of the panes.
	arrange func(area image.Rectangle) []Slot

	focus   int
	zoomed  bool
	shown   []Slot
	pressed string
}

// Smaller than this, a screen shows only the pane with the focus.
const minTiledWidth, minTiledHeight = 56, 12

// NewFrame returns a frame whose first pane has the focus.
func NewFrame(theme *Theme, arrange func(image.Rectangle) []Slot, panes ...Pane) *Frame {
	return &Frame{theme: theme, arrange: arrange, Panes: panes}
}

// Focused returns the pane with the focus.
func (f *Frame) Focused() Pane { return f.Panes[min(f.focus, len(f.Panes)-1)] }

// Focus moves the focus to a pane.
func (f *Frame) Focus(pane Pane) { f.focus = max(slices.Index(f.Panes, pane), 0) }

// Shows reports whether a pane was on the screen when that was last drawn.
func (f *Frame) Shows(pane Pane) bool {
	return slices.ContainsFunc(f.shown, func(slot Slot) bool { return slot.Pane == pane })
}

// Draw returns the panes as height lines of width cells.
func (f *Frame) Draw(width, height int) []string {
	area := image.Rect(0, 0, width, height)
	f.shown = []Slot{{f.Focused(), area}}
	if !f.zoomed && width >= minTiledWidth && height >= minTiledHeight {
		f.shown = f.arrange(area)
	}
	slices.SortStableFunc(f.shown, func(a, b Slot) int { return a.Area.Min.X - b.Area.Min.X })
	lines := make([]string, height)
	for _, slot := range f.shown {
		size, focused := slot.Area.Size(), slot.Pane == f.Focused()
		box := slot.Pane.Draw(max(size.X-2, 1), max(size.Y-2, 1), focused)
		if len(f.Panes) > 1 {
			box.Title = strconv.Itoa(slices.Index(f.Panes, slot.Pane)+1) + " " + box.Title
		}
		for i, line := range f.theme.Enclose(box, size.X, size.Y, focused) {
			lines[slot.Area.Min.Y+i] += line
		}
	}
	return lines
}

// Pressed tells the frame which key is being handled.
func (f *Frame) Pressed(key string) { f.pressed = key }

// Actions returns the keys that move between panes. Going back first undoes
// the zoom and then returns to the first pane.
func (f *Frame) Actions() []Action {
	turn := func(by int) func() {
		return func() { f.focus = (f.focus + by + len(f.Panes)) % len(f.Panes) }
	}
	actions := []Action{
		On(keys.NextPane, turn(1)),
		On(keys.PrevPane, turn(-1)),
		On(keys.PaneNumber, func() {
			if n, _ := strconv.Atoi(f.pressed); n >= 1 && n <= len(f.Panes) {
				f.focus = n - 1
			}
		}),
		On(keys.Zoom, func() { f.zoomed = !f.zoomed }),
	}
	switch {
	case f.zoomed:
		actions = append(actions, On(keys.Back, func() { f.zoomed = false }))
	case f.focus > 0:
		actions = append(actions, On(keys.Back, func() { f.focus = 0 }))
	}
	return actions
}

// Scroll turns the wheel over a point.
func (f *Frame) Scroll(at image.Point, rows int) {
	if slot, ok := f.slotAt(at); ok {
		slot.Pane.Scroll(rows)
	}
}

// Click focuses the pane at a point and passes the click on.
func (f *Frame) Click(at image.Point) {
	if slot, ok := f.slotAt(at); ok {
		f.Focus(slot.Pane)
		if at.In(slot.Area.Inset(1)) {
			slot.Pane.Click(at.Y - slot.Area.Min.Y - 1)
		}
	}
}

func (f *Frame) slotAt(at image.Point) (Slot, bool) {
	i := slices.IndexFunc(f.shown, func(slot Slot) bool { return at.In(slot.Area) })
	if i < 0 {
		return Slot{}, false
	}
	return f.shown[i], true
}

// Columns splits an area, the left part being width wide.
func Columns(area image.Rectangle, width int) (left, right image.Rectangle) {
	left, right = area, area
	left.Max.X = area.Min.X + width
	right.Min.X = left.Max.X
	return left, right
}

// Rows splits an area, the top part being height high.
func Rows(area image.Rectangle, height int) (top, bottom image.Rectangle) {
	top, bottom = area, area
	top.Max.Y = area.Min.Y + height
	bottom.Min.Y = top.Max.Y
	return top, bottom
}

// Drives returns the keys with which a list scrolls the pane that follows it.
func Drives(detail Pane) []Action {
	return []Action{
		On(keys.DetailUp, func() { detail.Scroll(-2) }),
		On(keys.DetailDown, func() { detail.Scroll(2) }),
	}
}
