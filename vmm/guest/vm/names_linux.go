package vm

import (
	"bytes"
	"encoding/binary"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/layer"
)

// namePause lets events gather between two readings.
const namePause = 50 * time.Millisecond

// nameWatcher notes which process last created, replaced, emptied or deleted each name in the overlay's upper directory.
//
// Before Linux 6.5, a write through the overlay raises no event there. One on the overlay itself would, but
// fanotify opens the file to report that, which wakes whoever waits at a FIFO. So a mere append may have no known writer.
// A nil nameWatcher knows nothing. Its processWatcher's lock guards it.
type nameWatcher struct {
	fd      int
	drive   *os.File
	pending []nameEvent
	last    map[name]*startedProcess
	// forks has the times at which each process started another, and forkCount counts them all.
	forks     map[int][]int64
	forkCount int
	buffer    [16 << 10]byte
}

// name is an entry in the directory with a file handle.
type name struct{ dir, entry string }

type nameEvent struct {
	name
	pid int
	by  *startedProcess
	// minor is set if only attributes changed.
	minor bool
}

// changedPath is what a writer is looked up by.
type changedPath struct {
	path    string
	modTime int64
}

// watchNames returns nil if the kernel's fanotify cannot report names.
func watchNames(drive *os.File) *nameWatcher {
	fd, err := unix.FanotifyInit(unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_REPORT_DFID_NAME|unix.FAN_UNLIMITED_QUEUE, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	const events = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_MODIFY | unix.FAN_ATTRIB | unix.FAN_ONDIR
	if unix.FanotifyMark(fd, unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, events, int(drive.Fd()), ".") != nil {
		_ = unix.Close(fd)
		return nil
	}
	return &nameWatcher{fd: fd, drive: drive, last: map[name]*startedProcess{}, forks: map[int][]int64{}}
}

// whenWaiting calls a function whenever there are events, which it must read. It never returns.
func (w *nameWatcher) whenWaiting(read func()) {
	for w != nil {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}}, -1) // it is at worst interrupted
		time.Sleep(namePause)
		read()
	}
}

func (w *nameWatcher) read() {
	// After an event come a record's header, a file system's ID, a handle's length and type, the handle and the name.
	const lengthAt, handleAt = unix.FAN_EVENT_METADATA_LEN + 4 + 8, unix.FAN_EVENT_METADATA_LEN + 4 + 8 + 8
	for w != nil {
		n, _ := unix.Read(w.fd, w.buffer[:])
		if n <= 0 {
			return
		}
		for events := w.buffer[:n]; len(events) > 0; {
			event := events[:binary.NativeEndian.Uint32(events)]
			if events = events[len(event):]; len(event) <= handleAt {
				continue
			}
			nameAt := handleAt + binary.NativeEndian.Uint32(event[lengthAt:])
			entry, _, _ := bytes.Cut(event[nameAt:], []byte{0})
			w.pending = append(w.pending, nameEvent{
				name: name{string(event[handleAt:nameAt]), string(entry)}, pid: int(binary.NativeEndian.Uint32(event[20:])),
				minor: binary.NativeEndian.Uint64(event[8:])&^unix.FAN_ONDIR == unix.FAN_ATTRIB,
			})
		}
	}
}

// claim puts a process's events so far down to the program that it is leaving.
func (w *nameWatcher) claim(pid int, by *startedProcess) {
	if w == nil {
		return
	}
	w.read()
	for i := range w.pending {
		if event := &w.pending[i]; event.pid == pid && event.by == nil {
			event.by = by
		}
	}
}

func (w *nameWatcher) settle(process func(pid int) *startedProcess) {
	if w == nil {
		return
	}
	for _, event := range w.pending {
		if event.by == nil {
			event.by = process(event.pid)
		}
		if _, known := w.last[event.name]; known && !event.minor || !known && len(w.last) < maxRemembered {
			w.last[event.name] = event.by
		}
	}
	w.pending = nil
}

func (w *nameWatcher) noteFork(parent int, at int64) {
	if w != nil && w.forkCount < maxRemembered {
		w.forks[parent], w.forkCount = append(w.forks[parent], at), w.forkCount+1
	}
}

// inDoubt reports whether the last write to a file may have been an unseen one, by another than the process that made its name.
// That is so if the process had ended by then, or had started another since the file was born, as a shell does.
func (w *nameWatcher) inDoubt(by *startedProcess, modTime int64, born func() int64) bool {
	forks := w.forks[by.writer.PID]
	earlier, _ := slices.BinarySearch(forks, modTime)
	return by.ended != 0 && modTime > by.ended || earlier > 0 && forks[earlier-1] >= born()
}

// birth returns when a file on the drive was made, or zero if that is not known.
func (w *nameWatcher) birth(file string) int64 {
	var stat unix.Statx_t
	if unix.Statx(int(w.drive.Fd()), file, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}

// take adds the writers of some paths to a report, and starts afresh.
func (w *nameWatcher) take(changed []changedPath, report *layer.Report) {
	if w == nil {
		return
	}
	handles, upper := map[string]string{}, strings.TrimPrefix(upperDir, driveDir+"/")
	for _, file := range changed {
		dir, entry := path.Split(file.path)
		if _, known := handles[dir]; !known {
			handles[dir] = ""
			if handle, _, err := unix.NameToHandleAt(int(w.drive.Fd()), upper+dir, 0); err == nil {
				handles[dir] = string(handle.Bytes())
			}
		}
		if by := w.last[name{handles[dir], entry}]; by != nil && !w.inDoubt(by, file.modTime, func() int64 { return w.birth(upper + file.path) }) {
			report.NoteWriter(file.path, by.writer)
		}
	}
	w.last, w.forks, w.forkCount = map[name]*startedProcess{}, map[int][]int64{}, 0
}
