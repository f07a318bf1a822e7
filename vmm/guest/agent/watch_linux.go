package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
)

// watchWait bounds a wait for events, so that one whose host has gone ends.
const watchWait = 30 * time.Second

var watchTypes = map[uint32]string{
	unix.IN_CREATE: "create", unix.IN_MOVED_TO: "create", unix.IN_MODIFY: "write",
	unix.IN_DELETE: "remove", unix.IN_MOVED_FROM: "rename", unix.IN_ATTRIB: "chmod",
}

const watchMask = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_ATTRIB

// watchers is the table of watched directories.
type watchers struct {
	mu  sync.Mutex
	all map[string]*watcher
}

// watcher keeps the changes under a directory until the host has them.
type watcher struct {
	inotify   *os.File
	root      string
	recursive bool
	changed   chan struct{}

	mu sync.Mutex
	// dirs has the relative path of each of inotify's watches.
	dirs map[int]string
	// unread starts with event number first.
	unread     []guest.WatchEvent
	first      int64
	overflowed bool
}

func (ws *watchers) start(c *pathCall) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if err := needDir(c.Path); err != nil || ws.all[c.Watcher] != nil {
		return err
	}
	if len(ws.all) >= guest.MaxWatchers {
		return fmt.Errorf("the limit of %d watchers has been reached", guest.MaxWatchers)
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return err
	}
	w := &watcher{inotify: os.NewFile(uintptr(fd), "inotify"), root: c.Path, recursive: c.Recursive, dirs: map[int]string{}, changed: make(chan struct{}, 1)}
	raw, err := w.inotify.SyscallConn()
	if err = errors.Join(err, w.add(fd, "", false)); err != nil {
		return errors.Join(err, w.inotify.Close())
	}
	if ws.all == nil {
		ws.all = map[string]*watcher{}
	}
	ws.all[c.Watcher] = w
	go func() {
		_ = raw.Read(func(fd uintptr) bool { // ends when the file is closed
			w.drain(fd)
			return false
		})
		w.wake()
	}()
	return nil
}

// add watches a directory. One that is new may have been filled already, so its entries count as created.
func (w *watcher) add(fd int, dir string, isNew bool) error {
	id, err := unix.InotifyAddWatch(fd, filepath.Join(w.root, dir), watchMask)
	if err != nil {
		return fmt.Errorf("watch %s: %w", filepath.Join(w.root, dir), err)
	}
	w.dirs[id] = dir
	if !w.recursive {
		return nil
	}
	children, _ := os.ReadDir(filepath.Join(w.root, dir)) // it may have gone since
	for _, child := range children {
		name := filepath.Join(dir, child.Name())
		if isNew {
			w.note(name, "create")
		}
		if !child.IsDir() {
			continue
		}
		if err := w.add(fd, name, isNew); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (w *watcher) drain(fd uintptr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var buffer [4096]byte
	for {
		n, _ := unix.Read(int(fd), buffer[:]) // fails once there is no more
		if n <= 0 {
			return
		}
		for data := buffer[:n]; len(data) >= unix.SizeofInotifyEvent; {
			id, mask := int(int32(binary.NativeEndian.Uint32(data))), binary.NativeEndian.Uint32(data[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[12:]))
			base := strings.TrimRight(string(data[unix.SizeofInotifyEvent:end]), "\x00")
			name, kind := filepath.Join(w.dirs[id], base), watchTypes[mask&watchMask]
			data, w.overflowed = data[end:], w.overflowed || mask&unix.IN_Q_OVERFLOW != 0
			if kind != "" && base != "" {
				w.note(name, kind)
			}
			if kind == "create" && mask&unix.IN_ISDIR != 0 && w.recursive {
				err := w.add(int(fd), name, true)
				w.overflowed = w.overflowed || err != nil && !errors.Is(err, fs.ErrNotExist)
			}
		}
	}
}

func (w *watcher) note(name, kind string) {
	if len(w.unread) == guest.MaxEntries {
		w.overflowed = true
		return
	}
	w.unread = append(w.unread, guest.WatchEvent{Name: name, Type: kind})
	w.wake()
}

func (w *watcher) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// since forgets the events before a number, and returns the rest.
func (w *watcher) since(number int64) ([]guest.WatchEvent, error) {
	if raw, err := w.inotify.SyscallConn(); err == nil {
		_ = raw.Control(w.drain) // so that a change that has just been made is not missed
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	received := min(max(number-w.first, 0), int64(len(w.unread)))
	w.unread, w.first = w.unread[received:], w.first+received
	if w.overflowed && len(w.unread) == 0 {
		return nil, errors.New("the watcher could not keep up, and has missed changes: start another")
	}
	return slices.Clone(w.unread), nil
}

func (ws *watchers) find(id string) (*watcher, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.all[id] == nil {
		return nil, fmt.Errorf("watcher %q: %w", id, fs.ErrNotExist)
	}
	return ws.all[id], nil
}

func (ws *watchers) events(c *pathCall) error {
	w, err := ws.find(c.Watcher)
	if err != nil {
		return err
	}
	if c.Events, err = w.since(c.Offset); err == nil && len(c.Events) == 0 && c.Wait {
		select {
		case <-w.changed:
		case <-time.After(watchWait):
		}
		c.Events, err = w.since(c.Offset)
	}
	for i, event := range c.Events {
		if entry, err := c.describe(filepath.Join(w.root, event.Name)); err == nil && event.Type != "remove" && event.Type != "rename" {
			c.Events[i].Entry = &entry
		}
	}
	return err
}

func (ws *watchers) end(c *pathCall) error {
	w, err := ws.find(c.Watcher)
	if err != nil {
		return err
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.all, c.Watcher)
	return w.inotify.Close()
}
