package apply

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// version is what a path holds: in the session, in the folder, or in the history. The zero version is absent.
type version struct {
	Kind   tree.Kind `cbor:"Kind"`
	Mode   uint32    `cbor:"Mode"`
	Target string    `cbor:"Target"`
	Size   int64     `cbor:"Size"`
	Sum    object.ID `cbor:"Sum"`
	// Offset is where the history has the contents.
	Offset int64 `cbor:"Offset"`

	open func() (io.ReadCloser, error)
}

func (v version) exists() bool { return v.Kind != tree.Absent }

func (v version) sameContent(other version) bool {
	return v.Kind == other.Kind && v.Sum == other.Sum && v.Target == other.Target
}

func (v version) same(other version) bool {
	return v.sameContent(other) && (v.Kind != tree.Regular || v.Mode == other.Mode)
}

// regular reads a file once, to learn its size and hash.
func regular(mode uint32, open func() (io.ReadCloser, error)) (v version, err error) {
	v = version{Kind: tree.Regular, Mode: mode, open: open}
	v.Size, v.Sum, err = v.stream(io.Discard)
	return v, err
}

func inMemory(mode uint32, data []byte) version {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	return version{Kind: tree.Regular, Mode: mode, Size: int64(len(data)), Sum: object.Sum(data), open: open}
}

func (v version) stream(w io.Writer) (size int64, sum object.ID, err error) {
	content, err := v.open()
	if err != nil {
		return 0, sum, err
	}
	defer content.Close()
	hash := sha256.New()
	size, err = io.Copy(io.MultiWriter(w, hash), content)
	return size, object.ID(hash.Sum(nil)), err
}

var errChanged = errors.New("it has changed meanwhile: try again")

// copyTo fails if the contents are no longer those that were planned with.
func (v version) copyTo(w io.Writer) error {
	_, sum, err := v.stream(w)
	if err == nil && sum != v.Sum {
		return errChanged
	}
	return err
}

// folder looks at the host's files, each once, and never through a symlink.
type folder struct {
	dir  string
	seen map[string]version
	// gitDirs remembers the answers of inGitDir.
	gitDirs map[string]bool
}

func newFolder(dir string) *folder {
	return &folder{dir, map[string]version{".": {Kind: tree.Dir}}, map[string]bool{}}
}

// inGitDir reports whether a path is or lies in a repository's own directory, which need not be named .git.
func (f *folder) inGitDir(name string) bool {
	inside, known := f.gitDirs[name]
	if !known {
		has := func(child string) bool {
			_, err := os.Lstat(filepath.Join(f.dir, name, child))
			return err == nil
		}
		inside = name != "." && f.inGitDir(filepath.Dir(name)) || has("HEAD") && has("objects") && has("refs")
		f.gitDirs[name] = inside
	}
	return inside
}

func (f *folder) look(name string) (version, error) {
	if v, ok := f.seen[name]; ok {
		return v, nil
	}
	parent, err := f.look(filepath.Dir(name))
	if err != nil || parent.Kind != tree.Dir {
		return version{}, err
	}
	v, err := f.read(name)
	if err != nil {
		return v, fmt.Errorf("look at %s: %w", name, err)
	}
	f.seen[name] = v
	return v, nil
}

func (f *folder) read(name string) (version, error) {
	path := filepath.Join(f.dir, name)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return version{}, nil
	case err != nil:
		return version{}, err
	case info.IsDir():
		return version{Kind: tree.Dir, Mode: uint32(info.Mode().Perm())}, nil
	case info.Mode().IsRegular():
		return regular(uint32(info.Mode().Perm()), func() (io.ReadCloser, error) { return os.OpenInRoot(f.dir, name) })
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(path)
		return version{Kind: tree.Symlink, Target: target}, err
	}
	return version{Kind: tree.Device}, nil
}
