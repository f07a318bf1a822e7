package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/stepwind/stepwind/sessions/tree"
)

// write does all that can take long or run out of room first: it stages the new files, and keeps the old ones.
// What is left is renames, which it takes back if one fails.
func (p *Plan) write(ctx context.Context) error {
	root, err := os.OpenRoot(p.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	w := &writer{root: root, staging: ".stepwind-apply-" + rand.Text()}
	if err := root.Mkdir(w.staging, 0o700); err != nil {
		return err
	}
	keepStaging := false
	defer func() {
		if !keepStaging {
			_ = root.RemoveAll(w.staging) // at worst it is left behind
		}
	}()
	if err := w.stage(ctx, p.edits); err != nil {
		return err
	}
	if p.record != nil {
		p.record.Edits, p.record.Staging = p.edits, w.staging
		if err := p.history.add(p.record); err != nil {
			return err
		}
	}
	if err = unchanged(p.Dir, p.edits); err == nil {
		err = w.swap(p.edits)
	}
	if err == nil && p.record != nil {
		err = p.history.finish()
	}
	if err != nil {
		if stuck := w.takeBack(); stuck != nil {
			keepStaging = true
			return fmt.Errorf("%w; and the files could not be put back (%w): run `stepwind apply --undo`", err, stuck)
		}
		if p.record != nil {
			err = errors.Join(err, p.history.removeLast())
		}
		return fmt.Errorf("%w; no file is changed", err)
	}
	if p.record != nil {
		return nil
	}
	_ = root.RemoveAll(p.history.last().Staging) // it is there only if that apply was cut short
	return p.history.removeLast()
}

// unchanged says whether the folder still has what the edits were planned on.
func unchanged(dir string, edits []edit) error {
	now := newFolder(dir)
	for _, e := range edits {
		if v, err := now.look(e.Path); err != nil {
			return err
		} else if e.Before.exists() && !v.same(e.Before) { // a new path is checked as it is made
			return fmt.Errorf("%s: %w", e.Path, errChanged)
		}
	}
	return nil
}

// writer changes a folder only through its root, which nothing can lead out of.
type writer struct {
	root *os.Root
	// staging is a folder in the root for the new files before they are moved in, and the old ones after they are moved out.
	staging string
	// undo has the reverse of each change that has been made.
	undo []func() error
}

func (w *writer) staged(kind string, i int) string { return w.staging + "/" + kind + strconv.Itoa(i) }

func (w *writer) stage(ctx context.Context, edits []edit) error {
	for i, e := range edits {
		err := ctx.Err()
		switch name := w.staged("new", i); {
		case err != nil:
		case e.After.Kind == tree.Symlink:
			err = w.root.Symlink(e.After.Target, name)
		case e.After.Kind == tree.Dir:
			err = errors.Join(w.root.Mkdir(name, 0o700), w.root.Chmod(name, fs.FileMode(e.After.Mode)|0o700))
		case e.After.Kind == tree.Regular:
			err = w.create(name, e.After)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	return nil
}

func (w *writer) create(name string, v version) error {
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(v.copyTo(file), file.Chmod(fs.FileMode(v.Mode)), file.Close())
}

// swap moves out what goes, children first, and then moves in what comes, parents first.
func (w *writer) swap(edits []edit) error {
	for i, e := range slices.Backward(edits) {
		var err error
		if e.Before.Kind == tree.Dir {
			err = w.removeDir(e.Path, e.Before.Mode)
		} else if e.Before.exists() {
			err = w.move(e.Path, w.staged("old", i))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	for i, e := range edits {
		if !e.After.exists() {
			continue
		}
		if err := w.move(w.staged("new", i), e.Path); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	return nil
}

// move looks at its paths once more. Where case is ignored, an earlier edit can have put a file or a symlink there under another name.
func (w *writer) move(from, to string) error {
	if err := errors.Join(w.checkParents(from), w.checkParents(to)); err != nil {
		return err
	}
	if _, err := w.root.Lstat(to); err == nil {
		return fs.ErrExist
	}
	if err := w.root.Rename(from, to); err != nil {
		if failure, ok := errors.AsType[*os.LinkError](err); ok {
			return failure.Err // its paths would name the staging folder
		}
		return err
	}
	w.undo = append(w.undo, func() error { return w.root.Rename(to, from) })
	return nil
}

// removeDir fails if anything has been put in the folder meanwhile.
func (w *writer) removeDir(name string, mode uint32) error {
	if err := w.root.Remove(name); err != nil {
		return err
	}
	w.undo = append(w.undo, func() error { return errors.Join(w.root.Mkdir(name, 0o700), w.root.Chmod(name, fs.FileMode(mode))) })
	return nil
}

func (w *writer) checkParents(name string) error {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := w.root.Lstat(dir); err != nil {
			return err
		} else if !info.IsDir() {
			return fmt.Errorf("%s is not a folder", dir)
		}
	}
	return nil
}

func (w *writer) takeBack() (err error) {
	for _, undo := range slices.Backward(w.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
