package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/runsc/boot/procfs"
	runsc "gvisor.dev/gvisor/runsc/sandbox"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
)

const (
	// Memory is looked at as often as it could run out at fillRate, in bytes a second.
	fillRate    = 4 << 30
	fastestPoll = 5 * time.Millisecond
	slowestPoll = 250 * time.Millisecond
	// releaseWait is how long gVisor gets to hand back pages that were freed.
	releaseWait = 50 * time.Millisecond
	// A sandbox that has twice its limit and kernelRoom more is ended, whatever holds the memory.
	kernelRoom = 512 << 20
	// roomPerFile is added for each file that its disk allows, as the kernel knows of those that it has written.
	roomPerFile = 2 << 10
)

var errOutOfMemory = errors.New(control.OutOfMemory)

// memoryWatch does for a sandbox what a memory cgroup would, with no need for
// one. gVisor keeps all of its programs' memory in one file, whose size on the
// host is exact. Past the limit, the largest process is killed.
type memoryWatch struct {
	sandbox     *runsc.Sandbox
	limit, room int64
	end         func(error)

	files []*os.File
	statm *os.File
	// paused is set from a capture to its snapshot, which needs memory of its own.
	paused atomic.Bool

	// mu is held while processes are killed.
	mu       sync.Mutex
	breaches []guest.Breach
}

func (w *memoryWatch) start(sentry int) (err error) {
	if w.limit == 0 {
		return nil
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", sentry))
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "/memfd:runsc-memory ") {
			file, err := os.OpenFile(descriptor, unix.O_PATH, 0)
			if err != nil {
				return err
			}
			w.files = append(w.files, file)
		}
	}
	if len(w.files) == 0 {
		return errors.New("gVisor's memory file was not found")
	}
	if w.statm, err = os.Open(fmt.Sprintf("/proc/%d/statm", sentry)); err != nil {
		return err
	}
	go w.watch()
	return nil
}

// used returns the memory of the sandbox's programs, /dev/shm included.
func (w *memoryWatch) used() (bytes int64) {
	for _, file := range w.files {
		var stat unix.Stat_t
		if unix.Fstat(int(file.Fd()), &stat) == nil {
			bytes += stat.Blocks * 512
		}
	}
	return bytes
}

// kernelUsed returns gVisor's own memory, which holds pipes, sockets and the like.
func (w *memoryWatch) kernelUsed() int64 {
	var text [128]byte
	var size, resident, shared int64
	n, _ := w.statm.ReadAt(text[:], 0)
	_, _ = fmt.Sscan(string(text[:n]), &size, &resident, &shared) // zeros once it has ended
	return (resident - shared) * int64(os.Getpagesize())
}

func (w *memoryWatch) watch() {
	// Killing waits for gVisor, which may be stuck in one huge allocation. The watch must not.
	over := make(chan struct{})
	go func() {
		for range over {
			if err := w.relieve(); err != nil {
				w.end(err)
				return
			}
		}
	}()
	for {
		used := w.used()
		switch {
		case w.paused.Load():
		case used+w.kernelUsed() > 2*w.limit+w.room:
			w.end(errOutOfMemory)
			return
		case used > w.limit:
			select {
			case over <- struct{}{}:
			default:
			}
		}
		room := float64(w.limit - used)
		time.Sleep(min(max(time.Duration(room/fillRate*float64(time.Second)), fastestPoll), slowestPoll))
	}
}

// relieve kills the largest processes until the rest fit.
func (w *memoryWatch) relieve() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paused.Load() {
		return nil
	}
	if err := w.sandbox.Pause(containerID); err != nil {
		return err
	}
	killed, err := w.killLargest()
	if err != nil {
		return err
	}
	if err := w.sandbox.Resume(containerID); err != nil {
		return err
	}
	// Until they have gone their memory still counts, and would cost another process its life.
	for deadline := time.Now().Add(10 * releaseWait); killed && w.used() > w.limit && time.Now().Before(deadline); {
		time.Sleep(fastestPoll)
	}
	return nil
}

func (w *memoryWatch) killLargest() (killed bool, err error) {
	excess := w.settled() - w.limit
	if excess <= 0 {
		return false, nil
	}
	processes, err := w.sandbox.ProcfsDump()
	if err != nil {
		return false, err
	}
	slices.SortFunc(processes, func(a, b procfs.ProcessProcfsDump) int { return cmp.Compare(b.Status.VMRSS, a.Status.VMRSS) })
	for _, process := range processes {
		if status := process.Status; status.PID != 1 && excess > 0 {
			_ = w.sandbox.SignalProcess(containerID, status.PID, unix.SIGKILL, false) // it may be ending already
			w.breaches = guest.AddBreach(w.breaches, guest.Breach{Limit: guest.LimitMemory, Killed: status.Comm})
			excess -= int64(status.VMRSS) << 10
		}
	}
	if excess > 0 { // it is in files or shared segments, which no process owns
		return true, errOutOfMemory
	}
	return true, nil
}

// settled returns the memory in use once it has stopped falling.
func (w *memoryWatch) settled() int64 {
	for used := w.used(); ; {
		time.Sleep(releaseWait)
		last := used
		if used = w.used(); used >= last || used <= w.limit {
			return used
		}
	}
}

// setPaused waits for any killing to finish.
func (w *memoryWatch) setPaused(paused bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.paused.Store(paused)
}

func (w *memoryWatch) takeBreaches() (breaches []guest.Breach) {
	w.mu.Lock()
	defer w.mu.Unlock()
	breaches, w.breaches = w.breaches, nil
	return breaches
}
