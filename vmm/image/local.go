package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
	"github.com/stepwind/stepwind/vmm/internal/progress"
)

// localSource is a directory or an archive. It is copied, so that later edits to it strand no session.
type localSource struct {
	// path is absolute and free of links.
	path string
	// member picks one of several saved images, as in "images.tar:app:v2".
	member string
}

func (s localSource) String() string {
	if s.member == "" {
		return s.path
	}
	return s.path + ":" + s.member
}

func (c *Cache) resolveLocal(ctx context.Context, s localSource, progress func(string)) (*Image, error) {
	info, err := os.Stat(s.path)
	if err != nil {
		return nil, err
	}
	r := request{ref: s.String(), progress: progress}
	switch {
	case s.path == "/":
		return nil, errors.New("that would copy this whole machine; use --image host for its programs")
	case info.IsDir():
		r.stamp, err = c.scan(s.path).Stamp()
	case info.Mode().IsRegular():
		r.stamp, err = rootfs.StampFile(s.path)
	default:
		return nil, errors.New("it is neither a directory nor a regular file; save it to a file first")
	}
	if err != nil {
		return nil, err
	}
	if img := c.recall(r.ref, r.stamp); img != nil {
		return img, nil
	}
	return c.add(ctx, r, func(b *build) (string, error) {
		read := b.readArchive
		if info.IsDir() {
			read = b.readDirectory
		}
		if err := read(ctx, s.path); err != nil {
			return "", err
		}
		if isSaved(b.tree) {
			return b.unpackSaved(ctx, b.tree.SetAside(), s)
		}
		if s.member != "" {
			return "", fmt.Errorf("it is a root file system, with no image named %q in it", s.member)
		}
		return digestPrefix + b.tree.Digest(), nil
	})
}

func (b *build) readArchive(ctx context.Context, name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	m := progress.Start(b.progress, "reading "+filepath.Base(name), info.Size())
	return b.tree.AddArchive(ctx, countingReader{f, m.Add})
}

func (b *build) readDirectory(ctx context.Context, dir string) error {
	var denied []string
	scan := b.cache.scan(dir)
	scan.Denied = func(name string) { denied = append(denied, "/"+name) }
	m := progress.Start(b.progress, "copying "+dir, 0)
	uid, gid := os.Geteuid(), os.Getegid()
	err := scan.Each(func(h *tar.Header, contents io.Reader) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Someone who unpacks a root file system without privileges stands in for root.
		if h.Uid == uid {
			h.Uid = 0
		}
		if h.Gid == gid {
			h.Gid = 0
		}
		return b.tree.Add(h, countingReader{contents, m.Add})
	})
	if len(denied) > 0 {
		b.warn(fmt.Sprintf("left out what you may not read, such as %q (%d in all)", denied[0], len(denied)))
	}
	return err
}

// scan passes over what may be mounted in a chroot, and over the store if it lies in the directory.
func (c *Cache) scan(dir string) rootfs.Scan {
	store, _ := realPath(filepath.Dir(c.dir))
	return rootfs.Scan{Dir: dir, Omit: func(name string) bool {
		parent, onHost := path.Dir(name), filepath.Join(dir, name)
		return parent == "proc" || parent == "sys" || onHost == store || onHost == filepath.Join(store, filepath.Base(c.dir))
	}}
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}
