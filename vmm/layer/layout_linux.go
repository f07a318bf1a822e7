package layer

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// LayOut writes recorded files into the empty upper directories, and takes
// them as the state that later changes are measured from. The entries must
// come depth first. They are not trusted: one whose parent is not a directory
// that was laid out is never written.
func (j *Journal) LayOut(source Source) error {
	l := &layout{Journal: j, open: []openLevel{{place: j.top(), node: j.mirror.root}}, links: map[uint64]*node{}}
	err := source(func(entry Entry, content Content) error {
		if err := entry.Check(); err != nil {
			return err
		}
		if err := l.add(entry, content); err != nil {
			return fmt.Errorf("lay out %q: %w", entry.Path, err)
		}
		return nil
	})
	for len(l.open) > 1 {
		err = errors.Join(err, l.finishLevel())
	}
	return err
}

type layout struct {
	*Journal
	open  []openLevel // the path to the last entry
	links map[uint64]*node
}

// openLevel is an entry whose children may still come. Only a directory's has an upper side.
type openLevel struct {
	place
	node  *node
	entry Entry
}

func (l *layout) add(entry Entry, content Content) error {
	dir, name := split(entry.Path)
	for len(l.open) > 1 && !strings.HasPrefix(entry.Path, l.open[len(l.open)-1].path+"/") {
		if err := l.finishLevel(); err != nil {
			return err
		}
	}
	parent := l.open[len(l.open)-1]
	if parent.path != dir || parent.upper == absent && entry.Kind != Deleted || parent.node.children[name] != nil {
		return errors.New("it does not follow its directory")
	}
	original, err := stat(parent.image, name)
	if err != nil {
		return err
	}
	n := parent.node.add(name)
	n.inImage = original.kind != Deleted
	if err := l.create(parent.place, n, entry, content); err != nil {
		return err
	}
	if entry.Kind != Dir && original.kind != Dir {
		// Deleted entries may still follow, if the image has drifted.
		l.open = append(l.open, openLevel{place{entry.Path, parent.depth + 1, absent, absent, absent}, n, entry})
		return nil
	}
	inside, err := l.enter(parent.place, name)
	if err == nil {
		l.open = append(l.open, openLevel{inside, n, entry})
	}
	return err
}

func (l *layout) create(at place, n *node, entry Entry, content Content) error {
	dir, name := l.upperOf(at, n.name)
	if l.fixed[entry.Path] {
		if entry.Kind != Dir {
			return errors.New("the image needs a directory there")
		}
		return nil
	}
	if first := l.links[entry.Link]; first != nil && entry.Kind == File {
		return l.link(first, dir, name)
	}
	switch entry.Kind {
	case Deleted:
		if dir == absent || !n.inImage {
			return nil
		}
		return unix.Mknodat(dir, name, unix.S_IFCHR, 0) // a whiteout
	case Dir:
		return unix.Mkdirat(dir, name, 0o700)
	case Symlink:
		return unix.Symlinkat(entry.Target, dir, name)
	case FIFO:
		return unix.Mknodat(dir, name, unix.S_IFIFO, 0)
	case File:
		if entry.Link != 0 {
			l.links[entry.Link] = n
		}
		return writeFile(dir, name, entry.Size, content)
	}
	// A device is not to be made from a recording, and a dead socket is the nearest harmless thing.
	return unix.Mknodat(dir, name, unix.S_IFSOCK, 0)
}

func (l *layout) link(first *node, dir int, name string) error {
	target := first.path()
	upper, rest := l.uppers["/"], target[1:]
	for point, fd := range l.uppers {
		if below, ok := strings.CutPrefix(target, point+"/"); ok {
			upper, rest = fd, below
		}
	}
	// Every part of that path is a directory that was made here.
	return unix.Linkat(upper, rest, dir, name, 0)
}

func writeFile(dir int, name string, size int64, content Content) (err error) {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	end := int64(0)
	for content != nil {
		offset, data, err := content.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		for end = offset; err == nil && len(data) > 0; {
			var n int
			if n, err = unix.Pwrite(fd, data, end); err == nil {
				data, end = data[n:], end+int64(n)
			}
		}
		if err != nil {
			return err
		}
	}
	if end == size {
		return nil
	}
	return unix.Ftruncate(fd, size)
}

// finishLevel gives the last open entry its attributes, now that nothing more goes into it.
func (l *layout) finishLevel() error {
	level := l.open[len(l.open)-1]
	l.open = l.open[:len(l.open)-1]
	level.leave()
	entry := level.entry
	if entry.Kind == Deleted {
		return nil
	}
	dir, name := l.upperOf(l.open[len(l.open)-1].place, level.node.name)
	var err error
	if entry.UID != 0 || entry.GID != 0 {
		if err = unix.Fchownat(dir, name, int(entry.UID), int(entry.GID), unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.EINVAL) {
			l.notice("some files belonged to users that this sandbox cannot have, and now belong to root")
			err = nil
		}
	}
	if err == nil && entry.Kind != Symlink {
		err = unix.Fchmodat(dir, name, entry.Mode, 0)
	}
	if modified := unix.NsecToTimespec(entry.ModTime); err == nil {
		err = unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	}
	var now status
	if err == nil {
		now, err = stat(dir, name)
	}
	if err != nil {
		return fmt.Errorf("lay out %q: %w", entry.Path, err)
	}
	l.mirror.bind(level.node, now)
	level.node.inode.link = entry.Link
	return nil
}
