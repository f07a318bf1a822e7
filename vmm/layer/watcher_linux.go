package layer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// batchPause lets events gather, and is far too short for the kernel's queue to fill.
const batchPause = 2 * time.Millisecond

// watcher turns inotify events into sets of paths.
type watcher struct {
	fd   int
	file *os.File

	mu sync.Mutex
	// dirs holds each watch's path as of the last capture. Whatever has
	// moved since will be looked at whole, and watched under its new path.
	dirs   map[int32]string
	seen   activity
	buffer [16 << 10]byte
}

type activity struct {
	written, read map[string]bool
	inodes        map[uint64]bool
	overflowed    bool
	// The lengths of the paths in written and in read.
	writtenBytes, readBytes int
}

func newActivity() activity {
	return activity{written: map[string]bool{}, read: map[string]bool{}, inodes: map[uint64]bool{}}
}

func newWatcher() (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("start inotify (is fs.inotify.max_user_instances too low?): %w", err)
	}
	w := &watcher{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), dirs: map[int32]string{}, seen: newActivity()}
	raw, err := w.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	go func() {
		for raw.Read(func(uintptr) bool { return w.drain() }) == nil {
			time.Sleep(batchPause)
		}
	}()
	return w, nil
}

func (w *watcher) add(dir int, path string, events uint32) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	watch, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(dir), events|unix.IN_MASK_ADD)
	if err == nil {
		w.dirs[int32(watch)] = path
	}
	return err
}

// drain reads every waiting event, and reports whether there were any.
func (w *watcher) drain() (some bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		n, err := unix.Read(w.fd, w.buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return some
		}
		some = true
		for events := w.buffer[:n]; len(events) > 0; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			w.handle(int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:]), string(name))
			events = events[end:]
		}
	}
}

func (w *watcher) handle(watch int32, mask uint32, name string) {
	dir, known := w.dirs[watch]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		w.seen.overflowed = true
	case mask&unix.IN_IGNORED != 0:
		delete(w.dirs, watch)
	case !known:
	case mask&unix.IN_ACCESS != 0:
		if mask&unix.IN_ISDIR == 0 {
			w.seen.noteRead(join(dir, name))
		}
	case name == "":
		w.seen.noteWrite(dir)
	default:
		w.seen.noteWrite(join(dir, name))
	}
}

func (a *activity) noteWrite(path string) {
	if len(a.written) == maxNoted || a.writtenBytes > maxNotedBytes {
		a.overflowed = true
	} else if !a.written[path] && validPath(path) {
		a.written[path], a.writtenBytes = true, a.writtenBytes+len(path)
	}
}

func (a *activity) noteRead(path string) {
	if len(a.read) < maxNoted && a.readBytes <= maxNotedBytes && !a.read[path] && validPath(path) && !IsSystemPath(path) {
		a.read[path], a.readBytes = true, a.readBytes+len(path)
	}
}

func (w *watcher) noteWrite(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.noteWrite(path)
}

func (w *watcher) noteRead(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.noteRead(path)
}

func (w *watcher) noteInode(number uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.inodes[number] = true
}

// take returns all that has happened so far, and starts afresh.
func (w *watcher) take() activity {
	w.drain()
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.seen
	w.seen = newActivity()
	return seen
}

func (w *watcher) close() error { return w.file.Close() }
