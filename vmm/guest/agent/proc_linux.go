package agent

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// deletedSuffix ends the paths in /proc of files that no longer have a name.
const deletedSuffix = " (deleted)"

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// dirNames lists a directory in /proc. One that has vanished is empty.
func dirNames(path string) (names []string) {
	readPieces(path, syscall.ReadDirent, func(piece []byte) { _, _, names = syscall.ParseDirent(piece, -1, names) })
	return names
}

type procPiece [32 << 10]byte

// procPieces are reused, so that a step touches few fresh pages.
var procPieces = sync.Pool{New: func() any { return new(procPiece) }}

// readPieces passes on what read returns of a file, and stops at any error. It does without
// os.File, whose attempt to poll the file takes five more system calls. They are slow in a sandbox.
func readPieces(path string, read func(int, []byte) (int, error), use func(piece []byte)) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(fd)
	buffer := procPieces.Get().(*procPiece)
	defer procPieces.Put(buffer)
	for {
		n, err := read(fd, buffer[:])
		if n > 0 {
			use(buffer[:n])
		} else if !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

func listPIDs() map[int]bool {
	pids := map[int]bool{}
	for _, name := range dirNames("/proc") {
		if pid, err := strconv.Atoi(name); err == nil {
			pids[pid] = true
		}
	}
	if hasKernelThreads() {
		children := new(procReader).read("/proc/2/task/2/children") // without it they are passed over one by one
		for name := range strings.FieldsSeq("2 " + string(children)) {
			pid, _ := strconv.Atoi(name)
			delete(pids, pid)
		}
	}
	return pids
}

// hasKernelThreads reports whether PID 2 is the parent of a real kernel's threads, as in a virtual machine.
var hasKernelThreads = sync.OnceValue(func() bool {
	// On gVisor it is one of this process's threads, which has no parent either.
	return string(new(procReader).read(procPath(2, "comm"))) == "kthreadd\n"
})

// procReader reads files in /proc through one buffer, to keep garbage out of snapshots.
type procReader struct {
	buffer bytes.Buffer
	// deleted is for DeletedInUse.
	deleted []string
}

// read returns a file's contents until the next call, or nothing if its process has gone.
func (r *procReader) read(path string) []byte {
	r.buffer.Reset()
	readPieces(path, syscall.Read, func(piece []byte) { r.buffer.Write(piece) })
	return r.buffer.Bytes()
}

// status returns a process's parent and its state letter, which is Z if it has ended.
func (r *procReader) status(pid int) (parent int, state byte) {
	stat := r.read(procPath(pid, "stat"))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 2 {
		return 0, 'Z'
	}
	parent, _ = strconv.Atoi(fields[1])
	return parent, fields[0][0]
}

func (r *procReader) commandLine(pid int) string {
	return strings.ReplaceAll(strings.TrimRight(string(r.read(procPath(pid, "cmdline"))), "\x00"), "\x00", " ")
}

// signalDescendants signals the processes that a command started, and counts
// them. They are those not in earlier that descend from its interpreter, or
// have been orphaned; the children of older background jobs are spared.
func signalDescendants(signal syscall.Signal, interpreter int, earlier map[int]bool) (count int) {
	var proc procReader
	parents := map[int]int{}
	for pid := range listPIDs() {
		if earlier[pid] {
			continue
		}
		if parent, state := proc.status(pid); state != 'Z' {
			parents[pid] = parent
		}
	}
	for pid, ancestor := range parents {
		for hops := 0; parents[ancestor] != 0 && hops < len(parents); hops++ {
			ancestor = parents[ancestor]
		}
		if ancestor == interpreter || ancestor == 1 || ancestor != 0 && !earlier[ancestor] {
			_ = syscall.Kill(pid, signal) // it may have just ended
			count++
		}
	}
	return count
}
