package apply

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxMerged bounds a file that is merged line by line, in bytes.
const maxMerged = 32 << 20

// change is one path as it was and as it is to become. What the folder has there is "ours".
type change struct {
	path         string
	base, theirs version
	// from is the path that the file was renamed from, which has a change of its own.
	from string
}

// edit is what is done to one path of the folder.
type edit struct {
	Path   string  `cbor:"Path"`
	Before version `cbor:"Before"`
	After  version `cbor:"After"`
	// Added is set if the file is new in the session, whatever the folder had.
	Added bool `cbor:"Added"`

	from   string
	merged bool
}

// merger works out the edits that bring changes into a folder. It writes nothing.
type merger struct {
	folder *folder
	// label names the other side in markers.
	label string
	// wasInSession reports whether the folder's file is only an earlier state of the work, as after `git apply`.
	wasInSession func(name string, v version) (bool, error)

	edits     map[string]edit
	conflicts []Conflict
}

func newMerger(dir, label string) *merger {
	return &merger{folder: newFolder(dir), label: label, edits: map[string]edit{}, wasInSession: func(string, version) (bool, error) { return false, nil }}
}

// merge takes changes in tree order.
func (m *merger) merge(ctx context.Context, changes []change) error {
	pending := map[string]change{}
	for _, c := range changes {
		pending[c.path] = c
	}
	for _, c := range changes {
		if c.from == "" {
			continue
		}
		if moved, err := m.rename(ctx, pending[c.from], c); err != nil {
			return err
		} else if moved {
			delete(pending, c.from)
			delete(pending, c.path)
		}
	}
	// A folder's fate depends on that of its files, so they come first.
	for _, c := range slices.Backward(changes) {
		if _, ok := pending[c.path]; !ok {
			continue
		}
		if err := m.path(ctx, c); err != nil {
			return err
		}
	}
	return m.makeParents()
}

// rename takes the folder's edits along to the new path. It leaves any other case to the two changes on their own.
func (m *merger) rename(ctx context.Context, from, to change) (moved bool, err error) {
	ours, err := m.folder.look(from.path)
	if err != nil {
		return false, err
	}
	occupant, err := m.folder.look(to.path)
	if err != nil || occupant.exists() && !m.sameName(from.path, to.path) || ours.Kind > tree.Regular {
		return false, err
	}
	result, err := m.file(ctx, to.path, from.base, ours, to.theirs)
	if ours.exists() {
		m.edits[from.path] = edit{Path: from.path, Before: ours}
	}
	m.edits[to.path] = edit{Path: to.path, After: result, from: from.path, merged: ours.exists() && !ours.sameContent(from.base)}
	return true, err
}

// sameName reports whether two paths are one to a file system that ignores case.
func (m *merger) sameName(a, b string) bool {
	infoA, errA := os.Lstat(filepath.Join(m.folder.dir, a))
	infoB, errB := os.Lstat(filepath.Join(m.folder.dir, b))
	return errA == nil && errB == nil && strings.EqualFold(a, b) && os.SameFile(infoA, infoB)
}

func (m *merger) path(ctx context.Context, c change) error {
	ours, err := m.folder.look(c.path)
	if err != nil {
		return err
	}
	result := c.theirs
	switch {
	case ours.Kind == tree.Dir && c.theirs.Kind == tree.Dir:
		return nil
	case ours.Kind == tree.Dir:
		if emptied, err := m.emptied(c.path); err != nil {
			return err
		} else if !emptied || c.base.Kind != tree.Dir {
			if c.theirs.exists() {
				m.block(c.path, "a folder is in its place here")
			}
			return nil
		}
	case c.theirs.Kind == tree.Dir:
		if ours.exists() && !ours.sameContent(c.base) {
			m.block(c.path, "a file is here in place of this folder")
			return nil
		}
	case ours.Kind > tree.Symlink:
		m.block(c.path, "a special file is in its place here")
		return nil
	default:
		if c.base.Kind == tree.Dir {
			c.base = version{}
		}
		if result, err = m.file(ctx, c.path, c.base, ours, c.theirs); err != nil {
			return err
		}
	}
	if !result.same(ours) {
		m.edits[c.path] = edit{Path: c.path, Before: ours, After: result, merged: !result.sameContent(c.theirs)}
	}
	return nil
}

// file merges three versions, none of them a folder. After a conflict it returns what git would leave.
func (m *merger) file(ctx context.Context, name string, base, ours, theirs version) (result version, err error) {
	switch {
	case ours.sameContent(base) || ours.sameContent(theirs):
		result = theirs
	case theirs.sameContent(base) && ours.exists():
		result = ours
	default:
		var conflict string
		if result, conflict, err = m.contents(ctx, base, ours, theirs); err != nil {
			return result, err
		}
		outdated := false
		if conflict != "" && ours.exists() {
			outdated, err = m.wasInSession(name, ours)
		}
		if outdated {
			result = theirs
		} else if conflict != "" {
			m.conflicts = append(m.conflicts, Conflict{Path: name, Reason: conflict})
		}
	}
	if ours.Kind == tree.Regular && theirs.Kind == tree.Regular {
		changed := base.Mode ^ theirs.Mode
		if base.Kind != tree.Regular { // both sides made the file
			changed = theirs.Mode & 0o111
		}
		result.Mode = ours.Mode&^changed | theirs.Mode&changed
	}
	return result, err
}

func (m *merger) contents(ctx context.Context, base, ours, theirs version) (result version, conflict string, err error) {
	switch {
	case !ours.exists():
		return theirs, "it is missing here, and was changed in " + m.label, nil
	case !theirs.exists():
		return ours, "it was changed here, and is deleted in " + m.label, nil
	case ours.Kind != tree.Regular || theirs.Kind != tree.Regular:
		return ours, "it was changed on both sides, and is a symlink on at least one", nil
	case max(base.Size, ours.Size, theirs.Size) > maxMerged:
		return ours, "it was changed on both sides, and is too large to merge", nil
	}
	var texts [3]string
	for i, v := range []version{base, ours, theirs} {
		var text bytes.Buffer
		if v.Kind == tree.Regular {
			if err := v.copyTo(&text); err != nil {
				return ours, "", err
			}
		}
		if textdiff.IsBinary(text.Bytes()) {
			return ours, "it was changed on both sides, and is binary", nil
		}
		texts[i] = text.String()
	}
	merged, clean, err := mergeText(ctx, texts[0], texts[1], texts[2], m.label)
	if !clean && base.exists() {
		conflict = "the same lines were changed here and in " + m.label
	} else if !clean {
		conflict = "another file of this name was made here"
	}
	return inMemory(ours.Mode, merged), conflict, err
}

// emptied reports whether the edits so far delete all that a folder holds.
func (m *merger) emptied(dir string) (bool, error) {
	entries, err := os.ReadDir(filepath.Join(m.folder.dir, dir))
	return !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		e, edited := m.edits[dir+"/"+entry.Name()]
		return !edited || e.After.exists()
	}), err
}

// makeParents adds the folders that new files need. Anything else above a file blocks it, a symlink above all.
func (m *merger) makeParents() error {
	for _, e := range m.sortedEdits() {
		for dir := path.Dir(e.Path); dir != "." && e.After.exists(); dir = path.Dir(dir) {
			above, edited := m.edits[dir]
			if !edited {
				now, err := m.folder.look(dir)
				if err != nil {
					return err
				}
				above = edit{Path: dir, Before: now, After: now}
			}
			switch above.After.Kind {
			case tree.Dir:
			case tree.Absent:
				above.After = version{Kind: tree.Dir, Mode: 0o755}
				m.edits[dir] = above
				if above.Before.Kind == tree.Dir {
					delete(m.edits, dir)
				}
			case tree.Symlink:
				m.block(e.Path, "a folder above it is a symlink here, and nothing is written through one")
			default:
				m.block(e.Path, "a file is here in place of a folder above it")
			}
		}
	}
	return nil
}

// block replaces any lesser conflict that the path has.
func (m *merger) block(name, reason string) {
	m.conflicts = slices.DeleteFunc(m.conflicts, func(c Conflict) bool { return c.Path == name })
	m.conflicts = append(m.conflicts, Conflict{Path: name, Reason: reason, Blocking: true})
}

func (m *merger) sortedEdits() []edit {
	return slices.SortedFunc(maps.Values(m.edits), func(a, b edit) int { return tree.Compare(a.Path, b.Path) })
}

// changes describes the edits, but for those in conflict and the folders that the rest imply.
func (m *merger) changes() (changes []Change) {
	told := map[string]bool{}
	for _, c := range m.conflicts {
		told[c.Path] = true
	}
	edits := m.sortedEdits()
	for _, e := range edits {
		told[e.from] = true
	}
	for i, e := range edits {
		c := Change{Path: e.Path, Op: sessions.Modified, From: e.from, Merged: e.merged}
		switch {
		case e.from != "":
			c.Op = sessions.Renamed
		case !e.Before.exists():
			c.Op = sessions.Created
		case !e.After.exists():
			c.Op = sessions.Deleted
		}
		if implied := c.Op != sessions.Modified && i+1 < len(edits) && strings.HasPrefix(edits[i+1].Path, e.Path+"/"); !implied && !told[e.Path] {
			changes = append(changes, c)
		}
	}
	return changes
}
