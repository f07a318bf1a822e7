package shared

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/tree"
)

// View is how one step uses a space. It keeps the files in trees, so that the
// step can be looked at without the database. Its paths start at the space's root.
type View struct {
	sessions.SharedView
	Objects object.GetPutter
	// DB is not needed once the view is Private.
	DB *DB
	// Secrets are the session's, if it has any. They may not be written.
	Secrets *secret.Set
	// Trace gathers what the step did, under the sandbox's paths.
	Trace sessions.Trace
}

// Refresh takes in what has been written since. It reports whether the space turned out not to be the one seen before.
func (v *View) Refresh(ctx context.Context) (replaced bool, err error) {
	return v.refresh(ctx, v.DB.Space(v.Space))
}

func (v *View) refresh(ctx context.Context, space Space) (replaced bool, err error) {
	next := v.SharedView
	if next.Version > 0 && !next.Private {
		same, err := space.has(ctx, next.Version, next.Written)
		if replaced = !same; err != nil {
			return false, err
		}
	}
	if replaced || next.Private {
		next = sessions.SharedView{Path: v.Path, Space: v.Space, Seen: v.Seen}
	}
	changes, err := space.Changes(ctx, next.Version)
	if err == nil {
		next.Files, err = v.apply(next.Files, changes)
	}
	if err != nil {
		return false, err
	}
	if n := len(changes); n > 0 {
		next.Version, next.Written = changes[n-1].Version, changes[n-1].Written.UnixNano()
	}
	v.SharedView = next
	return replaced, nil
}

func (v *View) apply(root object.ID, changes []File) (object.ID, error) {
	edits := make([]tree.Entry, len(changes))
	for i, file := range changes {
		if err := file.check(); err != nil { // others write the database too
			return root, err
		}
		if edits[i].Path = file.Path; !file.Deleted {
			content, err := blob.Store(v.Objects, file.Content)
			if err != nil {
				return root, err
			}
			edits[i].File = tree.File{Kind: tree.Regular, Mode: file.mode(), ModTime: file.Written.UnixNano(), Content: content}
		}
	}
	return tree.Apply(v.Objects, root, edits)
}

// Stat describes a path in a view's files, where a directory is whatever has something in it.
func Stat(files *tree.Tree, name string) (tree.File, error) {
	entry, found, err := files.Lookup(name)
	if err != nil || found {
		return entry.File, err
	}
	for _, err = range files.Walk(name) {
		found = true
		break
	}
	if found || name == "/" {
		return tree.File{Kind: tree.Dir, Mode: 0o755}, err
	}
	return tree.File{}, nil
}

func (v *View) stat(name string) (tree.File, error) { return Stat(tree.Open(v.Objects, v.Files), name) }

func (v *View) refuse(name, why string) error {
	return sessions.Errorf(sessions.ErrInvalid, "%s %s", path.Join(v.Path, name), why)
}

func (v *View) contents(name string, file tree.File) ([]byte, error) {
	switch file.Kind {
	case tree.Absent:
		return nil, v.refuse(name, "does not exist")
	case tree.Dir:
		return nil, v.refuse(name, "is a directory")
	}
	return blob.Read(v.Objects, file.Content, MaxFileSize)
}

// Read returns a file's contents. From then on the session has seen it, or has seen that there is none.
func (v *View) Read(ctx context.Context, name string) ([]byte, error) {
	file, err := v.stat(name)
	if err != nil || file.Kind == tree.Dir {
		return nil, cmp.Or(err, v.refuse(name, "is a directory"))
	}
	stored := File{Version: v.Version}
	if file.Exists() && !v.Private {
		if stored, err = v.DB.Space(v.Space).Read(ctx, name, v.Version); err != nil {
			return nil, err
		}
	}
	if err := v.see(tree.Entry{Path: name, File: file}); err != nil {
		return nil, err
	}
	if v.note(name, stored.Version, false); file.Exists() {
		v.Trace.Read = append(v.Trace.Read, path.Join(v.Path, name))
	}
	return v.contents(name, file)
}

// List returns a line for each entry of a directory, as a guest would.
func (v *View) List(name string) ([]byte, error) {
	switch dir, err := v.stat(name); {
	case err != nil:
		return nil, err
	case !dir.Exists():
		return nil, v.refuse(name, "does not exist")
	case dir.Kind != tree.Dir:
		return nil, v.refuse(name, "is not a directory")
	}
	entries, err := tree.Open(v.Objects, v.Files).List(name)
	var listing bytes.Buffer
	for _, entry := range entries {
		detail := fmt.Sprintf("\t%d bytes", entry.File.Size())
		if entry.File.Kind == tree.Dir {
			detail = "/"
		}
		listing.WriteString(strings.ReplaceAll(path.Base(entry.Path), "\n", `\n`) + detail + "\n")
	}
	v.note(name, v.Version, false)
	return listing.Bytes(), err
}

func (v *View) see(entries ...tree.Entry) (err error) {
	for i := range entries {
		entries[i].Original = &tree.File{} // without one, a tree forgets an absent file
	}
	v.Seen, err = tree.Apply(v.Objects, v.Seen, entries)
	return err
}

func (v *View) note(name string, version int64, wrote bool) {
	v.Trace.Shared = append(v.Trace.Shared, sessions.SharedUse{Path: path.Join(v.Path, name), Space: v.Space, Version: version, Wrote: wrote, Private: v.Private})
}
