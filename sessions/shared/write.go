package shared

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Change is what to write at one path.
type Change struct {
	Path    string
	Content []byte
	// Edit, if set, makes the new contents from the current ones, and the file must exist.
	Edit func([]byte) ([]byte, error)
	// Executable is nil to leave that as it is.
	Executable *bool
}

// Write makes all the changes or none. It fails with ErrConflict if a file is no longer as the session last saw it.
func (v *View) Write(ctx context.Context, author string, changes ...Change) (err error) {
	next := *v
	if v.Private {
		err = next.write(changes, next.keep)
	} else {
		_, err = v.DB.Update(ctx, v.Space, author, func(tx *Tx) error { return next.writeThrough(ctx, tx, changes) })
	}
	if err == nil {
		*v = next
	}
	return err
}

func (v *View) writeThrough(ctx context.Context, tx *Tx, changes []Change) error {
	if _, err := v.refresh(ctx, tx.Space); err != nil {
		return err
	}
	for _, change := range changes {
		if err := v.checkSeen(ctx, tx.Space, change.Path); err != nil {
			return err
		}
	}
	return v.write(changes, func(files []File) error {
		if err := tx.Put(ctx, files...); err != nil {
			return err
		}
		_, err := v.refresh(ctx, tx.Space)
		return err
	})
}

// checkSeen compares contents, since no update is lost if a file has come back to what the session saw.
func (v *View) checkSeen(ctx context.Context, space Space, name string) error {
	seen, known, seenErr := tree.Open(v.Objects, v.Seen).Lookup(name)
	now, _, err := tree.Open(v.Objects, v.Files).Lookup(name)
	if err = cmp.Or(err, seenErr); err != nil || !known || seen.File.SameContent(now.File) {
		return err
	}
	current, err := space.Read(ctx, name, Latest)
	if err != nil {
		return err
	}
	return sessions.Errorf(sessions.ErrConflict, "conflict: %s has changed since this session last saw it (version %d, by %s), so nothing was written: read it again with the read tool, then retry",
		path.Join(v.Path, name), current.Version, cmp.Or(current.Author, "nobody"))
}

// write works out the new files, has store bring the view up to them, and notes what that changed.
func (v *View) write(changes []Change, store func([]File) error) error {
	before := tree.Open(v.Objects, v.Files)
	changes = slices.SortedFunc(slices.Values(changes), func(a, b Change) int { return tree.Compare(a.Path, b.Path) })
	files, old := make([]File, len(changes)), make([]tree.File, len(changes))
	for i, change := range changes {
		var err error
		if old[i], err = Stat(before, change.Path); err != nil {
			return err
		}
		files[i] = File{Path: change.Path, Content: change.Content, Executable: *cmp.Or(change.Executable, new(old[i].Mode&0o100 != 0)), Written: time.Now()}
		if change.Edit != nil || old[i].Kind == tree.Dir {
			if files[i].Content, err = v.contents(change.Path, old[i]); err == nil {
				files[i].Content, err = change.Edit(files[i].Content)
			}
		}
		if err != nil {
			return err
		}
		if text := change.Path + "\x00" + string(files[i].Content); v.Secrets.Redact(text) != text {
			return v.refuse(change.Path, "would hold one of this session's secrets, which a space keeps for ever and shows to others")
		}
	}
	if err := store(files); err != nil {
		return err
	}

	after, written := tree.Open(v.Objects, v.Files), make([]tree.Entry, len(files))
	for i, file := range files {
		entry, _, err := after.Lookup(file.Path)
		if written[i] = entry; err != nil {
			return err
		}
		changed := !old[i].Same(entry.File)
		if v.note(file.Path, v.Version, changed); changed {
			v.Trace.Files = append(v.Trace.Files, sessions.FileChange{Path: path.Join(v.Path, file.Path), Before: old[i], After: entry.File})
		}
	}
	return v.see(written...)
}

// keep writes files to a private view, within the rules of a space.
func (v *View) keep(files []File) (err error) {
	if v.Files, err = v.apply(v.Files, files); err != nil {
		return err
	}
	var count, size int64
	previous := ""
	for entry, err := range tree.Open(v.Objects, v.Files).Walk("/") {
		if err != nil {
			return err
		}
		if _, inside := sessions.Below(previous, entry.Path); inside && previous != "" {
			return clash(v.Space, entry.Path, previous)
		}
		count, size, previous = count+1, size+entry.File.Size(), entry.Path
	}
	return checkTotals(count, size)
}
