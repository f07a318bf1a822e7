package diffview

import (
	"context"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/tree"
)

// narrow makes a State of the changes that are in view.
func (c *Comparison) narrow(ctx context.Context, changes []Change, at [2]int) (State, error) {
	state := c.filter.apply(changes)
	changes, state.Changes, state.Known = state.Changes, nil, c.hasFiles(at)
	for _, change := range changes {
		if err := ctx.Err(); err != nil {
			return State{}, err
		}
		alike, err := c.compareFiles(change)
		if err != nil {
			return State{}, err
		}
		if alike == different {
			state.Changes = append(state.Changes, change)
		} else {
			state.LeftOut.Noisy++
		}
	}
	if err := c.dropTwins(&state); err != nil {
		return State{}, err
	}
	return state, c.markDeleted(state.Changes, at)
}

func (c *Comparison) compareFiles(change Change) (likeness, error) {
	a, b := change.A, change.B
	if a.Same(b) {
		return identical, nil
	}
	sameShell := a
	sameShell.Content, sameShell.Target = b.Content, b.Target
	if c.masker == nil || !sameShell.Same(b) || c.authored[change.Path] || max(a.Size(), b.Size()) > textdiff.MaxBytes ||
		c.masker.Path(a.Target) != c.masker.Path(b.Target) {
		return different, nil
	}
	var lines [2][]string
	for side, file := range [...]tree.File{a, b} {
		data, err := blob.Read(c.exact(), file.Content, textdiff.MaxBytes)
		if err != nil || textdiff.IsBinary(data) {
			return different, err
		}
		lines[side] = strings.Split(string(data), "\n")
	}
	if c.masker.SameLines(lines[0], lines[1], change.Path) {
		return noisy, nil
	}
	return different, nil
}

// dropTwins leaves out the files that both runs made, under names that differ only in noise.
func (c *Comparison) dropTwins(state *State) error {
	onlyA := func(change Change) bool { return !change.B.Exists() }
	onlyB := func(change Change) bool { return !change.A.Exists() }
	if c.masker == nil || !slices.ContainsFunc(state.Changes, onlyA) || !slices.ContainsFunc(state.Changes, onlyB) {
		return nil
	}
	// Random names come in any order, so each file is tried against several.
	const maxTries = 32
	waiting := map[string][]*Change{}
	for i, change := range state.Changes {
		if onlyA(change) {
			name := c.masker.Path(change.Path)
			waiting[name] = append(waiting[name], &state.Changes[i])
		}
	}
	dropped := map[string]bool{}
	for _, b := range state.Changes {
		if !onlyB(b) {
			continue
		}
		name := c.masker.Path(b.Path)
		for i, a := range waiting[name][:min(len(waiting[name]), maxTries)] {
			alike, err := c.compareFiles(Change{Path: a.Path, A: a.A, B: b.B})
			if err != nil {
				return err
			}
			if alike != different {
				dropped[a.Path], dropped[b.Path] = true, true
				waiting[name][i] = waiting[name][0]
				waiting[name] = waiting[name][1:]
				break
			}
		}
	}
	state.LeftOut.Noisy += len(dropped)
	state.Changes = slices.DeleteFunc(state.Changes, func(change Change) bool { return dropped[change.Path] })
	return nil
}

func (c *Comparison) markDeleted(changes []Change, at [2]int) error {
	start := c.firstOwn() - 1
	before, now := c.filesAt([2]int{start, start}), c.filesAt(at)
	for i, change := range changes {
		for side, file := range [...]tree.File{change.A, change.B} {
			if file.Exists() {
				continue
			}
			had, err := fileAt(before[side], now[side], c.names.Exact(change.Path))
			if err != nil {
				return err
			}
			changes[i].Deleted = had.Exists()
		}
	}
	return nil
}
