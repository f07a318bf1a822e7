package build

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Source is a tree of files to copy from. Paths are clean and absolute.
type Source interface {
	// Stat follows symlinks, but never out of the tree.
	Stat(name string) (File, error)
	// List returns a directory's entries, by name.
	List(dir string) ([]File, error)
}

// File is an entry of a Source. Its header's Name is its path there.
type File struct {
	tar.Header
	Open func() (io.ReadCloser, error)
}

// IsDir reports whether it is a directory.
func (f File) IsDir() bool { return f.Typeflag == tar.TypeDir }

// Text returns a file that is in no Source.
func Text(name, content string) File {
	return File{
		tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(content))},
		func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil },
	}
}

// Bounds on an archive.
const (
	maxArchiveEntries = 2_000_000
	maxSymlinks       = 40
)

// archive is a tar file as a Source.
type archive struct {
	files    map[string]File
	children map[string][]string
}

// OpenArchive indexes a tar file, which must stay open for as long as the result is used.
func OpenArchive(file io.ReaderAt) (Source, error) {
	a := archive{map[string]File{"/": {Header: tar.Header{Name: "/", Typeflag: tar.TypeDir, Mode: 0o755}}}, map[string][]string{}}
	section := io.NewSectionReader(file, 0, 1<<62)
	for reader := tar.NewReader(section); len(a.files) <= maxArchiveEntries; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return a, nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, fmt.Errorf("read the archive: %w", err)
		}
		offset, _ := section.Seek(0, io.SeekCurrent) // never fails
		entry := File{*header, func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(file, offset, header.Size)), nil
		}}
		if header.Typeflag == tar.TypeLink {
			entry = a.files[path.Join("/", header.Linkname)]
		}
		entry.Name = path.Join("/", header.Name)
		switch {
		case header.Typeflag == tar.TypeXGlobalHeader || entry.Name == "/":
		case len(entry.Name) > 4096 || header.PAXRecords["GNU.sparse.major"] != "" || !slices.Contains([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink}, entry.Typeflag):
			return nil, fmt.Errorf("%.200q in the archive is not a plain file, a directory or a link", header.Name)
		default:
			a.add(entry)
		}
	}
	return nil, fmt.Errorf("the archive has more than %d entries", maxArchiveEntries)
}

func (a archive) add(entry File) {
	if _, known := a.files[entry.Name]; !known {
		parent := path.Dir(entry.Name)
		if _, known := a.files[parent]; !known {
			a.add(File{Header: tar.Header{Name: parent, Typeflag: tar.TypeDir, Mode: 0o755}})
		}
		a.children[parent] = append(a.children[parent], entry.Name)
	}
	a.files[entry.Name] = entry
}

func (a archive) Stat(name string) (File, error) {
	at, rest := a.files["/"], strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next, found := a.files[path.Join(at.Name, rest[0])]
		switch rest = rest[1:]; {
		case !found || links > maxSymlinks:
			return File{}, fs.ErrNotExist
		case next.Typeflag != tar.TypeSymlink:
			at = next
		default:
			links, rest = links+1, append(strings.Split(next.Linkname, "/"), rest...)
			if path.IsAbs(next.Linkname) {
				at = a.files["/"]
			}
		}
	}
	return at, nil
}

func (a archive) List(dir string) (entries []File, err error) {
	for _, name := range slices.Sorted(slices.Values(a.children[dir])) {
		entries = append(entries, a.files[name])
	}
	return entries, nil
}

// stageFiles is a step's file system as a Source.
type stageFiles struct{ view *files.View }

// Files returns the stage's files as they are now.
func (s *Stage) Files() (Source, error) {
	store := s.builder.Sessions.Store
	at, err := sessions.Resolve(store, s.Session.ID)
	if err != nil {
		return nil, err
	}
	view, err := files.Open(store, storedir.Images(store.Dir()), at)
	return stageFiles{view}, err
}

var tarTypes = map[tree.Kind]byte{tree.Regular: tar.TypeReg, tree.Dir: tar.TypeDir, tree.Symlink: tar.TypeSymlink}

func (s stageFiles) file(entry files.Entry) File {
	header := tar.Header{
		Name: entry.Path, Typeflag: cmp.Or(tarTypes[entry.Kind], tar.TypeFifo), Linkname: entry.Target, Mode: int64(entry.Mode),
		Uid: int(entry.UID), Gid: int(entry.GID), ModTime: time.Unix(0, entry.ModTime),
	}
	if entry.Kind == tree.Regular {
		header.Size = entry.Size
	}
	return File{header, func() (io.ReadCloser, error) { return s.view.Read(entry) }}
}

func (s stageFiles) Stat(name string) (File, error) {
	entry, err := s.view.Stat(name)
	if errors.Is(err, sessions.ErrNotFound) {
		err = fs.ErrNotExist
	}
	return s.file(entry), err
}

func (s stageFiles) List(dir string) (listed []File, err error) {
	entries, err := s.view.List(dir)
	for _, entry := range entries {
		listed = append(listed, s.file(entry))
	}
	return listed, err
}

// Match returns the files that a pattern names. Each keeps the last element by which it was found.
func Match(source Source, pattern string) (matches []Item, err error) {
	names := []string{"/"}
	for part := range strings.SplitSeq(path.Join("/", pattern), "/") {
		var next []string
		for _, name := range names {
			if !strings.ContainsAny(part, "*?[") {
				next = append(next, path.Join(name, part))
			} else if dir, err := source.Stat(name); err == nil && dir.IsDir() {
				entries, err := source.List(dir.Name)
				if err != nil {
					return nil, err
				}
				for _, entry := range entries {
					if matched, _ := path.Match(part, path.Base(entry.Name)); matched { // a bad pattern matches nothing
						next = append(next, path.Join(name, path.Base(entry.Name)))
					}
				}
			}
		}
		names = next
	}
	for _, name := range names {
		if file, err := source.Stat(name); err == nil {
			matches = append(matches, Item{source, file, path.Base(name)})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return matches, nil
}
