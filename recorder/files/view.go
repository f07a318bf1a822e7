// Package files shows a step's file system without a machine: its recorded
// files, over the image's where the image is at hand.
package files

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/image"
)

const maxSymlinks = 40

// View is the file system as it was after one step. Relative paths start at
// the workspace, and symlinks never lead out of the view.
type View struct {
	at sessions.Position
	// objects may mask what is read, but an export is exact.
	objects sessions.Reader
	exact   object.Getter
	files   *tree.Tree
	// later is the head's tree, which has the originals of what changed after this step.
	later *tree.Tree
	image Image // nil if it is not here
}

// Entry is a file in a view.
type Entry struct {
	Path string
	// File has no Content if the entry is InImage.
	tree.File
	Size int64
	// InImage is set if no step wrote the file, so that it is read from the image as it is now.
	InImage bool
}

// Name returns the last element of the entry's path.
func (e Entry) Name() string { return path.Base(e.Path) }

// JSON returns the entry's public form.
func (e Entry) JSON() jsonview.Entry {
	view := jsonview.Entry{
		Name: e.Name(), Type: e.Kind.String(), Size: e.Size, Mode: jsonview.Mode(e.File),
		Modified: time.Unix(0, e.ModTime).UTC(), Target: e.Target, InImage: e.InImage,
	}
	view.Path, view.PathBase64 = jsonview.Text(e.Path)
	return view
}

// Open returns the view at a step. Images may be nil, and is not used if r is an ImageFinder.
func Open(r sessions.Reader, images *image.Cache, at sessions.Position) (*View, error) {
	if !at.Step.HasFiles {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%s was not recorded in a sandbox, so it has no files: get them with `stepwind rerun %s --name NAME`", at, at.Session.Name)
	}
	head, err := r.Step(at.Session.Head)
	if err != nil {
		return nil, err
	}
	v := &View{at: at, objects: r, exact: sessions.Masked(r, sessions.Exact), files: tree.Open(r, at.Step.Tree), later: tree.Open(r, head.Tree)}
	if v.image, err = findImage(r, images, at.Session); err != nil {
		return nil, err
	}
	return v, nil
}

// HasImage reports whether the view includes the files that no step wrote.
func (v *View) HasImage() bool { return v.image != nil }

// Stat describes the file at a path, following symlinks.
func (v *View) Stat(name string) (Entry, error) { return v.resolve(name, true) }

// Lstat is Stat, except that it describes a final symlink itself.
func (v *View) Lstat(name string) (Entry, error) {
	return v.resolve(name, strings.HasSuffix(name, "/"))
}

func (v *View) resolve(name string, followLast bool) (Entry, error) {
	if !path.IsAbs(name) {
		name = cmp.Or(v.at.Session.Config.WorkDir, "/") + "/" + name
	}
	entry, rest, links := rootEntry, strings.Split(name, "/"), 0
	shown := func(name string) string {
		if links == 0 { // the caller wrote all of it
			return name
		}
		return v.masked(name)
	}
	for len(rest) > 0 {
		part := rest[0]
		if rest = rest[1:]; part == "" {
			continue
		}
		if entry.Kind != tree.Dir {
			return Entry{}, api.ReasonNoFile.Mark(sessions.Errorf(sessions.ErrNotFound, "%s is not a directory at %s", shown(entry.Path), v.at))
		}
		next, err := v.lookup(path.Join(entry.Path, part))
		switch {
		case err != nil:
			return Entry{}, err
		case !next.Exists():
			return Entry{}, v.missing(shown(path.Join(append([]string{next.Path}, rest...)...)))
		case next.Kind != tree.Symlink || len(rest) == 0 && !followLast:
			entry = next
		case links == maxSymlinks:
			return Entry{}, sessions.Errorf(sessions.ErrInvalid, "%s leads through too many symlinks at %s", path.Clean(name), v.at)
		default:
			if links, rest = links+1, append(strings.Split(next.Target, "/"), rest...); path.IsAbs(next.Target) {
				entry = rootEntry
			}
		}
	}
	return entry, nil
}

var rootEntry = Entry{Path: "/", File: tree.File{Kind: tree.Dir, Mode: 0o755}}

// masked is a path as an error may name it: a symlink can have put a secret in it.
func (v *View) masked(name string) string {
	names, err := sessions.MaskedNamesAt(context.Background(), v.objects, v.at)
	if err != nil {
		return "…"
	}
	return names.MaskIn(name)
}

func (v *View) missing(name string) error {
	if v.image == nil {
		return api.ReasonNoFile.Mark(sessions.Errorf(sessions.ErrNotFound, "%s is not among the recorded files at %s, and its image is not in this store", name, v.at))
	}
	return api.ReasonNoFile.Mark(sessions.Errorf(sessions.ErrNotFound, "there is no %s at %s: `stepwind ls %s` shows what there is", name, v.at, v.at))
}

// lookup describes a clean path whose parent is a directory.
func (v *View) lookup(name string) (Entry, error) {
	if name == "/" {
		return rootEntry, nil
	}
	if files, rest := v.sharedAt(name); files != nil {
		file, err := shared.Stat(files, rest)
		return stored(name, file), err
	}
	recorded, ok, err := v.files.Lookup(name)
	if err != nil || ok {
		return stored(name, recorded.File), err
	}
	if recorded, ok, err = v.later.Lookup(name); err != nil || ok {
		return stored(name, recorded.Before()), err
	}
	return v.inImage(name)
}

// sharedAt returns the files of the space that holds a path, as the step saw them, and the path among them.
func (v *View) sharedAt(name string) (*tree.Tree, string) {
	for _, view := range v.at.Step.Shared {
		if rest, inside := sessions.Below(view.Path, name); inside {
			return tree.Open(v.objects, view.Files), rest
		}
	}
	return nil, ""
}

func stored(name string, file tree.File) Entry {
	return Entry{Path: name, File: file, Size: file.Size()}
}

func (v *View) inImage(name string) (Entry, error) {
	if v.image == nil {
		return Entry{Path: name, InImage: true}, nil
	}
	return v.image.Lstat(name)
}

// Entries is what ls shows for a path: a directory's contents, or anything else itself. Their names may be masked.
func (v *View) Entries(name string) ([]Entry, error) {
	names, err := sessions.MaskedNamesAt(context.Background(), v.objects, v.at)
	if err != nil {
		return nil, err
	}
	entries, err := v.entries(name)
	for i, entry := range entries {
		entries[i].Path, entries[i].Target = names.Mask(entry.Path), names.Mask(entry.Target)
	}
	return entries, err
}

func (v *View) entries(name string) ([]Entry, error) {
	if target, err := v.Stat(name); err == nil && target.Kind == tree.Dir {
		return v.List(target.Path)
	}
	entry, err := v.Lstat(name)
	return []Entry{entry}, err
}

// List returns what is in a directory, by name.
func (v *View) List(name string) ([]Entry, error) {
	dir, err := v.Stat(name)
	if err != nil {
		return nil, err
	}
	if dir.Kind != tree.Dir {
		return nil, api.ReasonNoFile.Mark(sessions.Errorf(sessions.ErrInvalid, "%s is not a directory at %s", v.masked(dir.Path), v.at))
	}
	return v.list(dir)
}

func (v *View) list(dir Entry) ([]Entry, error) {
	if files, rest := v.sharedAt(dir.Path); files != nil {
		recorded, err := files.List(rest)
		entries := make([]Entry, len(recorded))
		for i, entry := range recorded {
			entries[i] = stored(path.Join(dir.Path, path.Base(entry.Path)), entry.File)
		}
		return entries, err
	}
	found := map[string]Entry{}
	for _, source := range []*tree.Tree{v.later, v.files} {
		recorded, err := source.List(dir.Path)
		if err != nil {
			return nil, err
		}
		for _, entry := range recorded {
			if found[entry.Path] = stored(entry.Path, entry.File); source == v.later {
				found[entry.Path] = stored(entry.Path, entry.Before())
			}
		}
	}
	if err := v.addImageEntries(dir.Path, found); err != nil {
		return nil, err
	}
	entries := slices.SortedFunc(maps.Values(found), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	return slices.DeleteFunc(entries, func(entry Entry) bool { return !entry.Exists() }), nil
}

func (v *View) addImageEntries(dir string, found map[string]Entry) error {
	if original, err := v.inImage(dir); err != nil || original.Kind != tree.Dir {
		return err
	}
	listed, err := v.image.List(dir)
	for _, entry := range listed {
		if _, recorded := found[entry.Path]; !recorded {
			found[entry.Path] = entry
		}
	}
	return err
}

// Read opens a regular file.
func (v *View) Read(entry Entry) (io.ReadSeekCloser, error) { return v.read(v.objects, entry) }

func (v *View) read(objects object.Getter, entry Entry) (io.ReadSeekCloser, error) {
	switch {
	case entry.Kind == tree.Dir:
		return nil, sessions.Errorf(sessions.ErrInvalid, "%s is a directory at %s: list it with `stepwind ls`, or copy it with `stepwind export`", v.masked(entry.Path), v.at)
	case entry.Kind != tree.Regular:
		return nil, sessions.Errorf(sessions.ErrInvalid, "%s is a %s at %s, and has no contents", v.masked(entry.Path), entry.Kind, v.at)
	case entry.InImage:
		return v.image.Open(entry)
	}
	return storedFile{blob.Open(objects, entry.Content)}, nil
}

type storedFile struct{ *io.SectionReader }

func (storedFile) Close() error { return nil }
