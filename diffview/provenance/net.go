package provenance

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Net has each path's change over several steps, from before the first to after the last.
type Net map[string]sessions.FileChange

// Add takes the next step's changes. Excerpts do not join, so the last change to such a file stands alone, as an excerpt.
func (n Net) Add(changes []sessions.FileChange) {
	for _, change := range changes {
		was := cmp.Or(change.From, change.Path)
		earlier, seen := n[was]
		delete(n, was)
		change.Excerpt = change.Excerpt || earlier.Excerpt
		if seen && !change.Excerpt {
			change.Before, change.From = earlier.Before, cmp.Or(earlier.From, change.From)
			if !change.Before.Exists() || change.From == change.Path {
				change.From = ""
			}
			if change.From == "" && change.Before.Same(change.After) {
				continue
			}
		}
		n[change.Path] = change
	}
}

// Changes returns them in tree order.
func (n Net) Changes() []sessions.FileChange {
	return slices.SortedFunc(maps.Values(n), func(a, b sessions.FileChange) int { return tree.Compare(a.Path, b.Path) })
}
