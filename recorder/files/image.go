package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/image"
)

// Image has the files that no step wrote. Paths are clean and absolute, and no symlink is followed.
type Image interface {
	// Lstat returns an entry that does not exist if there is no such file.
	Lstat(name string) (Entry, error)
	List(dir string) ([]Entry, error)
	Open(Entry) (io.ReadSeekCloser, error)
}

// ImageFinder is a sessions.Reader that also has its store's images.
type ImageFinder interface {
	// ImageOf returns nil if the store lacks the session's image.
	ImageOf(sessions.Session) (Image, error)
}

// OpenImage returns a view of a session's image, with no recorded files over it.
func OpenImage(images *image.Cache, session sessions.Session) (*View, error) {
	img, err := findImage(nil, images, session)
	if err == nil && img == nil {
		err = api.ReasonNoImage.Mark(sessions.Errorf(sessions.ErrNotFound, "the image of %s is not in this store", session.Name))
	}
	bare := tree.Open(nil, object.ID{})
	return &View{at: sessions.Position{Session: session}, files: bare, later: bare, image: img}, err
}

func findImage(r sessions.Reader, images *image.Cache, session sessions.Session) (Image, error) {
	switch finder, ok := sessions.Masked(r, sessions.Exact).(ImageFinder); {
	case session.Config.ImageID == "":
		return nil, nil
	case ok:
		return finder.ImageOf(session)
	case images == nil:
		return nil, nil
	}
	img, err := images.Open(session.Config.ImageID)
	if errors.Is(err, image.ErrMissing) {
		return nil, nil
	}
	return localImage{img}, err
}

type localImage struct{ image *image.Image }

var kinds = map[fs.FileMode]tree.Kind{0: tree.Regular, fs.ModeDir: tree.Dir, fs.ModeSymlink: tree.Symlink, fs.ModeNamedPipe: tree.FIFO, fs.ModeSocket: tree.Socket}

func (l localImage) Lstat(name string) (Entry, error) {
	entry := Entry{Path: name, InImage: true}
	info, err := l.image.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return entry, nil
	} else if err != nil {
		return entry, err
	}
	entry.File = tree.File{Kind: cmp.Or(kinds[info.Mode().Type()], tree.Device), Mode: uint32(info.Mode().Perm()), ModTime: info.ModTime().UnixNano()}
	switch entry.Kind {
	case tree.Regular:
		entry.Size = info.Size()
	case tree.Symlink:
		entry.Target, err = l.image.Readlink(name)
	}
	return entry, err
}

func (l localImage) List(dir string) ([]Entry, error) {
	listed, err := l.image.ReadDir(dir)
	entries := make([]Entry, len(listed))
	for i := 0; err == nil && i < len(listed); i++ {
		entries[i], err = l.Lstat(path.Join(dir, listed[i].Name()))
	}
	return entries, err
}

func (l localImage) Open(entry Entry) (io.ReadSeekCloser, error) { return l.image.Open(entry.Path) }
