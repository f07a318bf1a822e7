package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/proctree"
)

// From linux/connector.h and linux/cn_proc.h.
const (
	connectorProcesses = 1
	connectorHeader    = 20
	connectorListen    = 1

	eventFork = 1
	eventExec = 2
	eventExit = 0x80000000
)

const (
	// kernelThreads is the PID of their parent.
	kernelThreads = 2
	// eventRoom lets some 40,000 events wait.
	eventRoom = 16 << 20
	// maxRemembered bounds what is kept of processes and names, to tell writers by.
	maxRemembered = 200_000
)

// processWatcher follows processes through the kernel's process connector.
type processWatcher struct {
	socket int
	names  *nameWatcher

	mu  sync.Mutex
	log proctree.Log[int]
	// started has the processes since the last capture, even those that have ended: a file's event may be read after its writer's exit.
	started map[int]*startedProcess
	lost    bool
	buffer  [256]byte
}

type startedProcess struct {
	writer *proctree.Writer
	// ran is set once it has run a program of its own, and ended is zero while it runs.
	ran   bool
	ended int64
}

func watchProcesses(drive *os.File) (*processWatcher, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_CONNECTOR)
	if err != nil {
		return nil, err
	}
	request := make([]byte, unix.NLMSG_HDRLEN+connectorHeader+4)
	for at, value := range map[int]uint32{0: uint32(len(request)), 4: unix.NLMSG_DONE, 16: connectorProcesses, 20: connectorProcesses, 32: 4, 36: connectorListen} {
		binary.NativeEndian.PutUint32(request[at:], value)
	}
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, eventRoom),
		unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: connectorProcesses}),
		unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}))
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	w := &processWatcher{socket: fd, names: watchNames(drive), started: map[int]*startedProcess{}}
	go w.follow()
	go w.names.whenWaiting(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.catchUp()
	})
	return w, nil
}

// follow reads each event at once, since a program's arguments are not in it, and are gone when that ends.
func (w *processWatcher) follow() {
	const mostUrgent = -20
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), mostUrgent) // without it, more arguments are missed
	for waiting := []unix.PollFd{{Fd: int32(w.socket), Events: unix.POLLIN}}; ; {
		_, _ = unix.Poll(waiting, -1) // it is at worst interrupted
		w.mu.Lock()
		w.drain()
		w.mu.Unlock()
	}
}

func (w *processWatcher) drain() {
	const start, length = unix.NLMSG_HDRLEN + connectorHeader, 32
	for {
		switch n, err := unix.Read(w.socket, w.buffer[:]); {
		case errors.Is(err, unix.ENOBUFS):
			w.lost = true
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case n >= start+length:
			w.handle(w.buffer[start:n])
		}
	}
}

// handle takes a struct proc_event.
func (w *processWatcher) handle(event []byte) {
	field := func(i int) int { return int(binary.NativeEndian.Uint32(event[16+4*i:])) }
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime) // every kernel has that clock
	at := time.Now().UnixNano() - uptime.Nano() + int64(binary.NativeEndian.Uint64(event[8:]))
	switch thread, pid := field(0), field(1); binary.NativeEndian.Uint32(event) {
	case eventFork:
		if child := field(3); field(2) == child && pid != kernelThreads {
			w.log.Fork(child, child, pid, w.programOf(pid), at)
			w.remember(child, false)
			w.names.noteFork(pid, at)
		}
	case eventExec:
		args := argumentsOf(pid)
		if known := w.started[pid]; known != nil && known.ran {
			w.names.claim(pid, known)
		}
		w.log.Exec(pid, pid, func() int { return parentOf(pid) }, args, at)
		w.remember(pid, true)
	case eventExit:
		if thread != pid {
			return
		}
		program := ""
		if known := w.started[pid]; known != nil {
			known.ended = at
		} else {
			program = w.programOf(pid)
		}
		w.log.Exit(pid, pid, program, field(2), at)
	}
}

func (w *processWatcher) remember(pid int, ran bool) {
	if known := w.started[pid]; known != nil && known.ended == 0 && !known.ran { // its writer stays the same
		known.ran = ran
	} else if known != nil || len(w.started) < maxRemembered {
		w.started[pid] = &startedProcess{writer: w.log.Writer(pid), ran: ran}
	}
}

func (w *processWatcher) programOf(pid int) string {
	if known := w.started[pid]; known != nil {
		return known.writer.Program
	}
	return strings.TrimSuffix(readProc(pid, "comm"), "\n")
}

// catchUp reads all events. Those of files go first, so that each one's process has been heard of.
func (w *processWatcher) catchUp() {
	w.names.read()
	w.drain()
	w.names.settle(func(pid int) *startedProcess {
		if known := w.started[pid]; known != nil {
			return known
		}
		return &startedProcess{writer: w.log.Writer(pid)}
	})
}

// take adds the processes since the last capture to a report, with the writers of the entries that have changed.
func (w *processWatcher) take(changed []changedPath, report *layer.Report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.catchUp()
	report.Processes = new(w.log.Take(func(pid int) proctree.Writer { return proctree.Writer{PID: pid, Program: w.programOf(pid)} }))
	w.names.take(changed, report)
	if w.lost {
		report.Notices = append(report.Notices, "processes started too quickly to be followed, so the list of them is incomplete")
	}
	w.started, w.lost = map[int]*startedProcess{}, false
}

// readProc returns nothing if the process has gone.
func readProc(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func argumentsOf(pid int) []string {
	if line := readProc(pid, "cmdline"); line != "" {
		return strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
	}
	return nil
}

func parentOf(pid int) (parent int) {
	stat, state := readProc(pid, "stat"), ""
	_, _ = fmt.Sscan(stat[strings.LastIndexByte(stat, ')')+1:], &state, &parent) // zero if it has gone
	return parent
}
