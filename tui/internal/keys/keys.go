// Package keys is the one table of key bindings. The footer, the help and
// docs/keys.md are all drawn from it.
package keys

import (
	"fmt"
	"slices"
	"strings"
)

// Binding ties keys to a meaning. Screens attach behaviour to it with a ui.Action.
type Binding struct {
	Section string
	// Keys are named as Bubble Tea names them. The first is the one advertised.
	Keys []string
	// Hint is the binding's word in the footer. Without one it stays out of it.
	Hint string
	Help string
}

var table []*Binding

func bind(section, keys, hint, help string) *Binding {
	b := &Binding{section, strings.Fields(keys), hint, help}
	table = append(table, b)
	return b
}

// All returns the table in order.
func All() []*Binding { return table }

// Named reports whether the binding is an action that can be chosen by name, with no key pressed.
func (b *Binding) Named() bool { return b.Section != prompts && b != PaneNumber && b != Palette }

// Matches reports whether a key press belongs to the binding.
func (b *Binding) Matches(key string) bool { return slices.Contains(b.Keys, key) }

// String returns the advertised key.
func (b *Binding) String() string { return label(b.Keys[0]) }

// Labels returns all of the keys as people know them.
func (b *Binding) Labels() []string {
	labels := make([]string, len(b.Keys))
	for i, key := range b.Keys {
		labels[i] = label(key)
	}
	return labels
}

func label(key string) string {
	if arrow, ok := map[string]string{"up": "↑", "down": "↓", "left": "←", "right": "→"}[key]; ok {
		return arrow
	}
	return strings.Replace(key, "ctrl+", "ctrl-", 1)
}

// Markdown returns the text of docs/keys.md.
func Markdown() string {
	var doc strings.Builder
	doc.WriteString("# Keys\n\n<!-- Generated from tui/internal/keys by `go test ./tui/internal/keys -update`. -->\n\n" +
		"`?` lists the keys that apply where you are, and `ctrl-p` finds any action by its name. [The TUI](tui.md) describes the screens.\n")
	section := ""
	for _, b := range table {
		if b.Section != section {
			section = b.Section
			fmt.Fprintf(&doc, "\n## %s\n\n| Keys | Action |\n|---|---|\n", section)
		}
		fmt.Fprintf(&doc, "| `%s` | %s |\n", strings.Join(b.Labels(), "` `"), b.Help)
	}
	return doc.String()
}
