package patch

import (
	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/sessions"
)

// Traced returns a trace's change as Write takes it. Write finds a rename again by itself.
func Traced(c sessions.FileChange) []diffview.Change {
	if c.From != "" {
		return []diffview.Change{{Path: c.From, A: c.Before}, {Path: c.Path, B: c.After}}
	}
	return []diffview.Change{{Path: c.Path, A: c.Before, B: c.After}}
}
