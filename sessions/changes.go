package sessions

import (
	"slices"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Changes lists what differs between two file trees. A deleted path counts as
// renamed if moved maps a new path to it, or if a new file has its contents.
func Changes(objects object.Getter, before, after object.ID, moved map[string]string) ([]FileChange, error) {
	var changes []FileChange
	gone := map[string]int{}
	goneByContent := map[blob.Blob][]int{}
	for change, err := range tree.Diff(tree.Open(objects, before), tree.Open(objects, after)) {
		if err != nil {
			return nil, err
		}
		if !change.After.Exists() {
			gone[change.Path] = len(changes)
			if change.Before.Size() > 0 {
				goneByContent[change.Before.Content] = append(goneByContent[change.Before.Content], len(changes))
			}
		}
		if len(changes) == cap(changes) { // append alone would copy a long list five times over
			changes = slices.Grow(changes, len(changes))
		}
		changes = append(changes, FileChange{Path: change.Path, Before: change.Before, After: change.After})
	}

	if len(gone) == 0 {
		return changes, nil
	}
	renamed := map[string]bool{}
	pair := func(to *FileChange, from FileChange) {
		if to.From != "" || renamed[from.Path] || to.After.Kind != from.Before.Kind {
			return
		}
		if to.Before.Exists() {
			to.Replaced = new(to.Before)
		}
		to.From, to.Before = from.Path, from.Before
		renamed[from.Path] = true
	}
	for i := range changes {
		if from, ok := gone[moved[changes[i].Path]]; ok {
			pair(&changes[i], changes[from])
		}
	}
	for i := range changes {
		to := &changes[i]
		for content := to.After.Content; to.Op() == Created && len(goneByContent[content]) > 0; {
			pair(to, changes[goneByContent[content][0]])
			goneByContent[content] = goneByContent[content][1:]
		}
	}
	return slices.DeleteFunc(changes, func(c FileChange) bool { return renamed[c.Path] }), nil
}
