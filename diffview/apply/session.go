package apply

import (
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/tree"
)

// sizeSlack is how far the files to be written may exceed their sandbox's disk. Holes and hard links cost a guest nothing.
const sizeSlack = 1 << 30

// session is the side of a merge that comes from the store.
type session struct {
	exact sessions.Reader
	read  patch.ReadFile
	names sessions.MaskedNames
	at    sessions.Position
	steps []sessions.Step
	// root is the workspace, with a slash at its end.
	root string

	// changes, leftOut and omitted are set by changesSince.
	changes map[string]diffview.Change
	leftOut diffview.LeftOut
	omitted []string
}

func openSession(ctx context.Context, r sessions.Reader, read patch.ReadFile, at sessions.Position) (s *session, err error) {
	s = &session{exact: sessions.Masked(r, sessions.Exact), read: read, at: at, root: strings.TrimSuffix(at.Session.Config.WorkDir, "/") + "/"}
	for step, err := range sessions.Walk(ctx, s.exact, at.Step.ID, 0, at.Step.Number) {
		if err != nil {
			return nil, err
		}
		s.steps = append(s.steps, sessions.Step{ID: step.ID, Record: sessions.Record{Number: step.Number, Tree: step.Tree, HasFiles: step.HasFiles}})
	}
	if len(s.steps) != at.Step.Number+1 {
		return nil, sessions.Errorf(sessions.ErrNotFound, "%s has been deleted", at)
	}
	s.names, err = sessions.MaskedNamesAt(ctx, r, at)
	return s, err
}

func (s *session) lineage() (ids []string) {
	for _, step := range s.steps {
		ids = append(ids, step.ID)
	}
	return ids
}

func (s *session) position(number int) sessions.Position {
	return sessions.Position{Session: s.at.Session, Step: s.steps[number]}
}

// fileAt is absent for a path that no step wrote.
func (s *session) fileAt(number int, name string) (tree.File, error) {
	entry, _, err := tree.Open(s.exact, s.steps[number].Tree).Lookup(s.root + name)
	return entry.File, err
}

// work returns the changes from step 0 to another, by their paths in the workspace.
func (s *session) work(ctx context.Context, number int) (map[string]diffview.Change, diffview.LeftOut, error) {
	state, err := patch.Work(ctx, s.exact, s.read, s.position(0), s.position(number), diffview.Options{})
	changes := map[string]diffview.Change{}
	for _, c := range state.Changes {
		c.Path = strings.TrimPrefix(c.Path, s.root)
		changes[c.Path] = c
	}
	return changes, state.LeftOut, err
}

// remaining lists what a folder still lacks once it has been given the work up to a step.
// It is not the difference between the two steps, since what is ignored may have changed between them.
func (s *session) remaining(ctx context.Context, since int, f *folder) (err error) {
	last := s.at.Step.Number
	if s.changes, s.leftOut, err = s.work(ctx, last); err != nil {
		return err
	}
	given, _, err := s.work(ctx, since)
	if err != nil {
		return err
	}
	for name, earlier := range given {
		later, listed := s.changes[name]
		if !listed {
			if later.B, err = s.fileAt(last, name); err != nil {
				return err
			}
		}
		// A path that is not listed is as it was at the start, or a folder that its files imply, or else it has come to be ignored.
		if listed || later.B.SameContent(earlier.A) || later.B.Kind == tree.Dir || earlier.A.Kind == tree.Dir {
			s.changes[name] = diffview.Change{Path: name, A: earlier.B, B: later.B}
		}
	}
	if err := s.addFolders(since); err != nil {
		return err
	}
	maps.DeleteFunc(s.changes, func(name string, c diffview.Change) bool {
		if !patch.Writable(name) || f.inGitDir(name) || c.A.Kind > tree.Symlink || c.B.Kind > tree.Symlink {
			s.omitted = append(s.omitted, s.shownName(name))
			return true
		}
		return c.A.SameContent(c.B) && (c.A.Kind != tree.Regular || c.A.Mode&0o777 == c.B.Mode&0o777)
	})
	slices.Sort(s.omitted)
	return nil
}

// addFolders lists the folders above the changes that came or went after a step, which Work leaves implied.
func (s *session) addFolders(since int) error {
	before, after, seen := tree.Open(s.exact, s.steps[since].Tree), tree.Open(s.exact, s.at.Step.Tree), map[string]bool{".": true, "/": true}
	for _, name := range slices.Collect(maps.Keys(s.changes)) {
		for dir := path.Dir(name); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			then, recorded, thenErr := before.Lookup(s.root + dir)
			now, _, err := after.Lookup(s.root + dir)
			if err = errors.Join(thenErr, err); err != nil {
				return err
			}
			if !recorded {
				then.File = now.Before()
			}
			c := s.changes[dir]
			switch wasDir, isDir := then.File.Kind == tree.Dir, now.File.Kind == tree.Dir; {
			case wasDir && !isDir:
				s.changes[dir] = diffview.Change{Path: dir, A: then.File, B: c.B}
			case isDir && !wasDir:
				s.changes[dir] = diffview.Change{Path: dir, A: c.A, B: now.File}
			}
		}
	}
	return nil
}

// changesSince returns what is to be merged into a folder.
func (s *session) changesSince(ctx context.Context, since int, f *folder) (changes []change, err error) {
	if err := s.remaining(ctx, since, f); err != nil {
		return nil, err
	}
	listed := slices.SortedFunc(maps.Values(s.changes), func(a, b diffview.Change) int { return tree.Compare(a.Path, b.Path) })
	limit := s.at.Session.Config.Disk + sizeSlack
	for _, c := range listed {
		if limit -= max(c.A.Size(), c.B.Size()); limit < 0 {
			return nil, sessions.Errorf(sessions.ErrInvalid,
				"with sparse files and hard links written out, the changes up to %s are over %d GiB larger than their sandbox's disk: delete or ignore it, or use `stepwind export`", s.shownName(c.Path), sizeSlack>>30)
		}
	}
	renames, err := patch.Renames(ctx, s.exact, listed)
	for i := 0; err == nil && i < len(listed); i++ {
		c := change{path: listed[i].Path, from: renames[listed[i].Path]}
		if c.base, err = s.version(listed[i].A); err == nil {
			c.theirs, err = s.version(listed[i].B)
		}
		// A guest cannot open a file to other users' writes, or close it to its owner.
		c.theirs.Mode = c.theirs.Mode&^(0o022&^listed[i].A.Mode) | 0o400
		changes = append(changes, c)
	}
	return changes, err
}

func (s *session) version(file tree.File) (version, error) {
	if file.Kind != tree.Regular {
		return version{Kind: file.Kind, Mode: file.Mode&0o777 | 0o700, Target: file.Target}, nil
	}
	return regular(file.Mode&0o777, func() (io.ReadCloser, error) { return io.NopCloser(blob.Open(s.exact, file.Content)), nil })
}

// had reports whether a path held these very contents at some step after since.
func (s *session) had(name string, v version, since int) (bool, error) {
	var previous tree.File
	for number := since + 1; number < len(s.steps); number++ {
		file, err := s.fileAt(number, name)
		if err != nil {
			return false, err
		}
		if file.Kind != v.Kind || file.Size() != v.Size || file.SameContent(previous) {
			continue
		}
		previous = file
		if then, err := s.version(file); err != nil || then.sameContent(v) {
			return err == nil, err
		}
	}
	return false, nil
}

// shown returns a change with any secret in a link's target masked.
func (s *session) shown(name string) diffview.Change {
	c := s.changes[name]
	c.A.Target, c.B.Target = s.names.Mask(c.A.Target), s.names.Mask(c.B.Target)
	return c
}

func (s *session) shownName(name string) string {
	return strings.TrimPrefix(s.names.Mask(s.root+name), s.root)
}
