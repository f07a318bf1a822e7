package diffview

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// stepFiles is a step's own files, and over them its shared ones, by their directories.
type stepFiles struct {
	own    *tree.Tree
	shared map[string]*tree.Tree
}

func (c *Comparison) filesAt(at [2]int) (files [2]stepFiles) {
	for side, run := range c.runs() {
		step := &run.Steps[at[side]]
		files[side] = stepFiles{tree.Open(c.reader, step.Tree), map[string]*tree.Tree{}}
		for _, view := range step.Shared {
			files[side].shared[view.Path] = tree.Open(c.reader, view.Files)
		}
	}
	return files
}

func (f stepFiles) lookup(name string) (entry tree.Entry, written bool, err error) {
	for dir, space := range f.shared {
		if rest, inside := sessions.Below(dir, name); inside && rest != "/" {
			entry, _, err = space.Lookup(rest)
			return entry, true, err
		}
	}
	return f.own.Lookup(name)
}

// fileAt returns what a path holds. If f never wrote it, that is the image's
// version, which files that did write it remember.
func fileAt(f, other stepFiles, name string) (tree.File, error) {
	entry, written, err := f.lookup(name)
	if written || err != nil {
		return entry.File, err
	}
	entry, _, err = other.lookup(name)
	return entry.Before(), err
}

func (c *Comparison) treeChanges(ctx context.Context, at [2]int) ([]Change, error) {
	if !c.hasFiles(at) {
		return nil, nil
	}
	files := c.filesAt(at)
	a, b := files[0], files[1]
	changes, err := diffTrees(ctx, a.own, b.own)
	if err != nil || len(a.shared)+len(b.shared) == 0 {
		return maskNames(changes, c.names), err
	}
	// One run may have a space where the other has files of its own, so each path is looked up anew.
	names := map[string]bool{}
	for _, change := range changes {
		names[change.Path] = true
	}
	for side := range files {
		for dir, space := range files[side].shared {
			other := files[1-side].shared[dir]
			if other == nil {
				other = tree.Open(c.reader, object.ID{})
			}
			if changes, err = diffTrees(ctx, space, other); err != nil {
				return nil, err
			}
			for _, change := range changes {
				names[path.Join(dir, change.Path)] = true
			}
		}
	}
	changes = nil
	for _, name := range slices.SortedFunc(maps.Keys(names), tree.Compare) {
		change := Change{Path: name}
		if change.A, err = fileAt(a, b, name); err == nil {
			change.B, err = fileAt(b, a, name)
		}
		if err != nil {
			return nil, err
		}
		if !change.A.Same(change.B) {
			changes = append(changes, change)
		}
	}
	return maskNames(changes, c.names), nil
}
