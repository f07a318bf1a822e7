package ui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// menuWidth fits the longest line of help.
const menuWidth = 92

// Help opens a menu of actions, in the order of the key table. Searching in it calls find.
func (d *Desk) Help(actions []Action, find func()) {
	h := &help{desk: d, find: find}
	section := ""
	for _, binding := range keys.All() {
		i := slices.IndexFunc(actions, func(a Action) bool { return a.Binding == binding })
		if i < 0 {
			continue
		}
		if binding.Section != section {
			section = binding.Section
			h.rows = append(h.rows, helpRow{heading: section})
		}
		h.rows = append(h.rows, helpRow{action: actions[i]})
	}
	h.list.Set(len(h.rows), 1)
	d.Raise(h)
}

type help struct {
	desk *Desk
	find func()
	rows []helpRow
	list List
}

type helpRow struct {
	heading string
	action  Action
}

func (h *help) Update(msg tea.Msg) {
	switch msg := msg.(type) {
	case tea.MouseWheelMsg:
		h.list.Scroll(WheelRows(msg))
	case tea.KeyPressMsg:
		h.press(msg.String())
	}
}

func (h *help) press(key string) {
	before := h.list.Cursor()
	switch {
	case keys.Cancel.Matches(key) || keys.Help.Matches(key) || keys.Quit.Matches(key):
		h.desk.Dismiss()
	case keys.Search.Matches(key) || keys.Palette.Matches(key):
		h.desk.Dismiss()
		h.find()
	case keys.Accept.Matches(key):
		h.desk.Dismiss()
		h.desk.Perform(h.rows[before].action)
	}
	for _, action := range h.list.Actions() {
		if action.Binding.Matches(key) {
			action.Do()
		}
	}
	if row := h.list.Cursor(); h.rows[row].heading != "" {
		if row < before && row > 0 {
			h.list.Select(row - 1)
		} else {
			h.list.Select(row + 1)
		}
	}
}

func (h *help) Draw(width, height int) ([]string, string) {
	theme := h.desk.Theme
	footer := h.desk.menuFooter(h.rows[h.list.Cursor()].action, h.desk.hint(keys.Search.String(), "find by name"))
	width, height = min(width, menuWidth), min(height, len(h.rows)+2)
	box := Box{Title: "Keys"}
	h.list.Fill(&box, theme, width-2, height-2, true, func(i, _ int) string {
		row := h.rows[i]
		if row.heading != "" {
			return Bold.Paint(row.heading)
		}
		return menuRow(theme, row.action)
	})
	return theme.Enclose(box, width, height, true), footer
}

func menuRow(theme *Theme, action Action) string {
	labels := termtext.Pad(" "+strings.Join(action.Binding.Labels(), " "), 15)
	if action.Refusal != "" {
		return theme.Muted.Paint(labels + "(" + action.Binding.Help + ")")
	}
	return theme.Accent.Paint(labels) + action.Binding.Help
}

func (d *Desk) menuFooter(selected Action, more string) string {
	if selected.Refusal != "" {
		return " " + d.Theme.Warn.Paint("! "+termtext.Line(selected.Refusal))
	}
	return " " + Join("  ", d.hint(keys.Accept.String(), "do it"), more, d.hint(keys.Cancel.String(), "close"))
}

// WheelRows returns how far a turn of the wheel scrolls.
func WheelRows(wheel tea.MouseWheelMsg) int {
	return map[tea.MouseButton]int{tea.MouseWheelUp: -3, tea.MouseWheelDown: 3}[wheel.Button]
}
