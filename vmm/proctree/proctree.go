// Package proctree keeps the processes that a sandbox starts between two captures.
// Each backend feeds a Log with what its kernel says of forks, execs and exits.
package proctree

import (
	"path"
	"sync"
)

// The bounds on what one capture lists.
const (
	// MaxListed processes are listed as they start. After those, only MaxFailures more that fail.
	MaxListed, MaxFailures = 20_000, 1_000
	// maxArgs bounds the bytes of one process's arguments, and maxAllArgs those of all. Past them only its name is kept.
	maxArgs, maxAllArgs = 32 << 10, 16 << 20
	maxName             = 4 << 10
	// argOverhead is about what an empty argument takes in memory.
	argOverhead = 16
)

// Process is one that started since the last capture.
type Process struct {
	PID, Parent int
	// Args are those of the last program that it ran, and FirstArgs those of the first, if it ran several.
	Args      []string `cbor:",omitempty"`
	FirstArgs []string `cbor:",omitempty"`
	// Forked is set if it ran no program of its own, as a subshell does. Args then has only its parent's name.
	Forked bool `cbor:",omitempty"`
	// Cut is set if some of its arguments are missing.
	Cut bool `cbor:",omitempty"`
	// Started and Ended are in nanoseconds since 1970. Ended is zero while it runs.
	Started, Ended int64
	// Status is as wait(2) gives it.
	Status int `cbor:",omitempty"`
}

// Size returns about how much memory the process takes.
func (p Process) Size() int { return 8*argOverhead + size(p.Args) + size(p.FirstArgs) }

func size(args []string) (bytes int) {
	for _, arg := range args {
		bytes += len(arg) + argOverhead
	}
	return bytes
}

// Writer is a process, as it was when it changed a file. Its fields may be read only after Take.
type Writer struct {
	PID     int
	Program string
}

// Tree is what a Log has gathered.
type Tree struct {
	// Processes are in the order they started, but for the failures past MaxListed. Omitted counts the others.
	Processes []Process `cbor:",omitempty"`
	Omitted   int       `cbor:",omitempty"`
}

// Log gathers a Tree. K is whatever tells a backend's live processes apart. It is safe for concurrent use.
type Log[K comparable] struct {
	mu       sync.Mutex
	live     map[K]*entry
	listed   []*entry
	omitted  int
	argBytes int
}

type entry struct {
	Process
	// earlier is set if it is from before the last capture, and only known as a writer.
	earlier, listed bool
	writer          *Writer
}

// find returns the entry of a live process, which is new if that has not been heard of.
func (l *Log[K]) find(key K) *entry {
	if l.live == nil {
		l.live = map[K]*entry{}
	}
	if l.live[key] == nil {
		l.live[key] = &entry{earlier: true, writer: new(Writer)}
	}
	return l.live[key]
}

func (l *Log[K]) start(e *entry, pid, parent int, now int64) {
	e.Process, e.earlier, e.writer.PID = Process{PID: pid, Parent: parent, Started: now, Forked: true}, false, pid
	if e.listed = len(l.listed) < MaxListed; e.listed {
		l.listed = append(l.listed, e)
	} else {
		l.omitted++
	}
}

// Fork notes a new process, which runs the program that its parent does.
func (l *Log[K]) Fork(key K, pid, parent int, program string, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.live, key)
	e := l.find(key)
	l.start(e, pid, parent, now)
	e.Args, e.writer.Program = []string{program}, program
}

// Exec notes that a process runs a new program. Its args are empty if they were not seen.
// Parent is called only for a process from before the last capture.
func (l *Log[K]) Exec(key K, pid int, parent func() int, args []string, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.find(key)
	if e.earlier {
		l.start(e, pid, parent(), now)
	}
	// A file that a shell opens between fork and exec is the program's. One that an earlier program wrote is not.
	if !e.Forked {
		if e.writer = (&Writer{PID: pid}); e.FirstArgs == nil {
			e.FirstArgs = e.Args
		} else if e.listed {
			l.argBytes -= size(e.Args)
		}
	}
	// Only whole arguments are kept, since a part of a secret would escape redaction.
	room, kept := min(maxArgs, max(maxAllArgs-l.argBytes, 0)), 0
	for _, arg := range args {
		if room -= len(arg) + argOverhead; room < 0 && (kept > 0 || len(arg) > maxName) {
			break
		}
		kept++
	}
	e.Args, e.Forked, e.Cut, e.writer.Program = append([]string{}, args[:kept]...), false, kept < max(len(args), 1), ""
	if kept > 0 {
		e.writer.Program = path.Base(args[0])
	}
	if e.listed {
		l.argBytes += size(e.Args)
	}
}

// Exit notes the end of a process. The PID and program serve to name a writer from before the last capture.
func (l *Log[K]) Exit(key K, pid int, program string, status int, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.find(key)
	delete(l.live, key)
	if e.earlier {
		*e.writer = Writer{pid, program}
		return
	}
	e.Ended, e.Status = max(now, e.Started), status
	if !e.listed && status != 0 && len(l.listed) < MaxListed+MaxFailures {
		l.listed, l.omitted, l.argBytes = append(l.listed, e), l.omitted-1, l.argBytes+size(e.Args)+size(e.FirstArgs)
	}
}

// Writer returns what a live process's changes to files are to be put down to.
func (l *Log[K]) Writer(key K) *Writer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.find(key).writer
}

// Take returns the tree so far, and starts afresh. Identify names the writers that were there before the last capture and still are.
func (l *Log[K]) Take(identify func(K) Writer) Tree {
	l.mu.Lock()
	tree, live := Tree{Omitted: l.omitted}, l.live
	for _, e := range l.listed {
		tree.Processes = append(tree.Processes, e.Process)
	}
	l.live, l.listed, l.omitted, l.argBytes = nil, nil, 0, 0
	l.mu.Unlock()
	for key, e := range live {
		if e.earlier {
			*e.writer = identify(key)
		}
	}
	return tree
}
