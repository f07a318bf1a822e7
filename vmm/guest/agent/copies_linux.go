package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// copies are the read-only directories that the host fills.
type copies struct {
	sync.Mutex
	byDir map[string]*readOnlyCopy
}

// readOnlyCopy is a tmpfs under a read-only mount of itself, which holds for
// root too. The agent keeps a way into the writable one.
type readOnlyCopy struct {
	root *os.Root
	// touched is an inotify descriptor. On gVisor, a read-only mount does not stop chmod or truncate.
	touched int
	stamp   string
	files   map[string]guest.FileStamp
}

func (a *Agent) serveCopies(wanted []guest.Copy, s *wire.Stream) error {
	a.copies.Lock()
	defer a.copies.Unlock()
	if a.copies.byDir == nil {
		a.copies.byDir = map[string]*readOnlyCopy{}
	}
	for dir, c := range a.copies.byDir {
		if !c.isAt(dir) || !slices.ContainsFunc(wanted, func(w guest.Copy) bool { return w.Dir == dir }) {
			c.unmount(dir)
			delete(a.copies.byDir, dir)
		}
	}
	id, _ := a.current()
	for _, w := range wanted {
		c := a.copies.byDir[w.Dir]
		if c == nil {
			var err error
			if c, err = mountCopy(id, w.Dir); err != nil {
				return fmt.Errorf("mount %s: %w", w.Dir, err)
			}
			a.copies.byDir[w.Dir] = c
		}
		if err := c.update(w.Stamp, s); err != nil {
			return fmt.Errorf("fill %s: %w", w.Dir, err)
		}
	}
	return nil
}

func mountCopy(id identity, dir string) (c *readOnlyCopy, err error) {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	if err := id.makeDirs(dir); err != nil {
		return nil, err
	}
	if err := unix.Mount("shared", dir, "tmpfs", flags, "mode=755"); err != nil {
		return nil, err
	}
	c = &readOnlyCopy{files: map[string]guest.FileStamp{}}
	if c.root, err = os.OpenRoot(dir); err != nil {
		return nil, errors.Join(err, unix.Unmount(dir, unix.MNT_DETACH))
	}
	if c.touched, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err == nil {
		c.watch(".")
		err = unix.Mount(dir, dir, "", unix.MS_BIND, "")
	}
	if err == nil {
		err = unix.Mount("", dir, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|flags, "")
	}
	if err != nil {
		c.unmount(dir)
	}
	return c, err
}

// isAt is false once a command has moved the copy, or made it writable.
func (c *readOnlyCopy) isAt(dir string) bool {
	return c.covers(dir) && errors.Is(unix.Access(dir, unix.W_OK), unix.EROFS)
}

func (c *readOnlyCopy) covers(dir string) bool {
	own, ownErr := c.root.Stat(".")
	there, err := os.Stat(dir)
	return ownErr == nil && err == nil && os.SameFile(own, there)
}

func (c *readOnlyCopy) unmount(dir string) {
	for c.covers(dir) {
		if unix.Unmount(dir, unix.MNT_DETACH) != nil {
			break // a new copy will cover this one
		}
	}
	_, _ = c.root.Close(), unix.Close(c.touched) // neither has anything to flush
}

func (c *readOnlyCopy) watch(dir string) {
	const changes = unix.IN_ATTRIB | unix.IN_MODIFY | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	_, _ = unix.InotifyAddWatch(c.touched, path.Join(c.root.Name(), dir), changes) // at worst a command's meddling lasts
}

// wasTouched reports whether anything has changed since it was last called.
func (c *readOnlyCopy) wasTouched() (touched bool) {
	var events [4096]byte
	for {
		if n, _ := unix.Read(c.touched, events[:]); n <= 0 {
			return touched
		}
		touched = true
	}
}

// empty leaves the directory itself, which a shell may be in.
func (c *readOnlyCopy) empty() error {
	c.stamp, c.files = "", map[string]guest.FileStamp{}
	entries, err := fs.ReadDir(c.root.FS(), ".")
	for _, entry := range entries {
		err = errors.Join(err, c.root.RemoveAll(entry.Name()))
	}
	return errors.Join(err, c.root.Chmod(".", 0o755))
}

func (c *readOnlyCopy) update(stamp string, s *wire.Stream) error {
	defer c.wasTouched() // by this update
	if c.wasTouched() {
		if err := c.empty(); err != nil {
			return err
		}
	}
	if err := s.Send(c.stamp == stamp); err != nil || c.stamp == stamp {
		return err
	}
	c.stamp = "" // until it is whole again
	var files []guest.CopiedFile
	if err := s.Receive(&files); err != nil {
		return err
	}
	gone, lacks := maps.Clone(c.files), make([]bool, len(files))
	for i, file := range files {
		lacks[i] = c.files[file.Path] != file.FileStamp
		delete(gone, file.Path)
	}
	for name := range gone {
		delete(c.files, name)
		for name != "." && c.root.Remove(name) == nil { // and each directory that it leaves empty
			name = path.Dir(name)
		}
	}
	err := s.Send(lacks)
	for i := 0; err == nil && i < len(files); i++ {
		if lacks[i] {
			err = c.receive(files[i], s)
		}
	}
	if err == nil {
		err = s.ReceiveEnd()
	}
	if err == nil {
		c.stamp = stamp
	}
	return err
}

// receive renames the file into place, so that a background job never reads half of one.
func (c *readOnlyCopy) receive(file guest.CopiedFile, s *wire.Stream) error {
	const incoming = ".stepwind\xff" // no shared path can be this, as it is not UTF-8
	data, err := s.ReceiveBytes()
	if err != nil {
		return err
	}
	modified := time.Unix(0, file.ModTime)
	if err = errors.Join(c.root.MkdirAll(path.Dir(file.Path), 0o755), c.root.WriteFile(incoming, data, fs.FileMode(file.Mode))); err == nil {
		err = errors.Join(c.root.Chtimes(incoming, modified, modified), c.root.Rename(incoming, file.Path))
	}
	if err != nil {
		_ = c.root.Remove(incoming) // it may never have been made
		return err
	}
	c.files[file.Path] = file.FileStamp
	for dir := path.Dir(file.Path); dir != "."; dir = path.Dir(dir) {
		c.watch(dir)
	}
	return nil
}
