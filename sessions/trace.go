package sessions

import (
	"slices"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxValueSize bounds an encoded trace: room for several million files.
const maxValueSize = 1 << 30

// Trace is what a step did.
type Trace struct {
	// Source is who observed it: "host" or "guest", or "transcript" if nobody did.
	Source string `cbor:"Source,omitzero"`
	// Files are in tree order, and a rename is listed under its new path.
	Files []FileChange `cbor:"Files,omitzero"`
	Read  []string     `cbor:"Read,omitzero"`
	// Shared gives the versions of those that are under a shared path.
	Shared []SharedUse `cbor:"Shared,omitzero"`

	// Started and Ended compare the processes and ports after the step with those before it.
	Started Running `cbor:"Started,omitzero"`
	Ended   Running `cbor:"Ended,omitzero"`

	// Commands are the processes that started, if HasCommands says that they were followed. CommandsOmitted counts those past the bound on their number.
	Commands        []Command `cbor:"Commands,omitzero"`
	CommandsOmitted int       `cbor:"CommandsOmitted,omitzero"`
	HasCommands     bool      `cbor:"HasCommands,omitzero"`
	// WritersUnknown counts the Files that have no PID though processes were followed.
	WritersUnknown int `cbor:"WritersUnknown,omitzero"`

	// Requests are in the order they were made. RequestsOmitted counts those past the bound on their number.
	Requests        []Request `cbor:"Requests,omitzero"`
	RequestsOmitted int       `cbor:"RequestsOmitted,omitzero"`
	// Housekeeping counts the changes to a resident agent's own files, which are in the tree but not in Files.
	Housekeeping int `cbor:"Housekeeping,omitzero"`
}

// With returns the trace with another's files added.
func (t Trace) With(other Trace) Trace {
	if len(other.Shared) > 0 {
		t.Files, t.Read, t.Shared = slices.Concat(t.Files, other.Files), slices.Concat(t.Read, other.Read), slices.Concat(t.Shared, other.Shared)
		slices.SortStableFunc(t.Files, func(a, b FileChange) int { return tree.Compare(a.Path, b.Path) })
	}
	return t
}

// Op is what happened to a file.
type Op uint8

// The operations on files.
const (
	Created Op = iota
	Modified
	Deleted
	Renamed
)

func (op Op) String() string { return [...]string{"created", "modified", "deleted", "renamed"}[op] }

// FileChange is one path's change, with its contents before and after.
type FileChange struct {
	Path string `cbor:"Path"`
	// From is the earlier path of a renamed file. Before is then what was there.
	From   string    `cbor:"From,omitzero"`
	Before tree.File `cbor:"Before,omitzero"`
	After  tree.File `cbor:"After,omitzero"`
	// Replaced is the file that a rename overwrote.
	Replaced *tree.File `cbor:"Replaced,omitzero"`
	// Excerpt is set if Before and After hold only the part of the file that a transcript shows.
	Excerpt bool `cbor:"Excerpt,omitzero"`
	// PID and Program are those of the process that made the change, if one is known to have.
	PID     int    `cbor:"PID,omitzero"`
	Program string `cbor:"Program,omitzero"`
}

// Op classifies the change.
func (c FileChange) Op() Op {
	switch {
	case c.From != "":
		return Renamed
	case !c.Before.Exists():
		return Created
	case !c.After.Exists():
		return Deleted
	}
	return Modified
}

// Running lists processes and listening ports.
type Running struct {
	Processes []Process `cbor:"Processes,omitzero"`
	Ports     []Port    `cbor:"Ports,omitzero"`
}

// Process is a program that outlived a step.
type Process struct {
	PID     int    `cbor:"PID"`
	Command string `cbor:"Command"`
}

// Port is a socket that waits for connections or datagrams.
type Port struct {
	Protocol string `cbor:"Protocol"`
	Address  string `cbor:"Address"`
	Number   int    `cbor:"Number"`
}

// Counts sums up a trace, so that a timeline need not load it.
type Counts struct {
	Created  int `cbor:"Created,omitzero"`
	Modified int `cbor:"Modified,omitzero"`
	Deleted  int `cbor:"Deleted,omitzero"`
	Renamed  int `cbor:"Renamed,omitzero"`
	Read     int `cbor:"Read,omitzero"`
	// BytesWritten adds up the sizes of the files that have new contents.
	BytesWritten int64 `cbor:"BytesWritten,omitzero"`
}

// Changed returns the number of paths that changed.
func (c Counts) Changed() int { return c.Created + c.Modified + c.Deleted + c.Renamed }

// Counts sums the trace up.
func (t Trace) Counts() Counts {
	counts := Counts{Read: len(t.Read)}
	byOp := [...]*int{&counts.Created, &counts.Modified, &counts.Deleted, &counts.Renamed}
	for _, change := range t.Files {
		*byOp[change.Op()]++
		if change.After.Content != change.Before.Content {
			counts.BytesWritten += change.After.Size()
		}
	}
	return counts
}

// SetTrace stores a trace as the record's.
func (r *Record) SetTrace(objects object.Putter, trace Trace) (err error) {
	r.Counts = trace.Counts()
	r.Trace, err = storeValue(objects, trace)
	return err
}

// LoadTrace reads the record's trace.
func (r Record) LoadTrace(objects object.Getter) (Trace, error) {
	return loadValue[Trace](objects, r.Trace)
}

// SetRunning stores what was running after the step.
func (r *Record) SetRunning(objects object.Putter, running Running) (err error) {
	r.Running, err = storeValue(objects, running)
	return err
}

// LoadRunning reads what was running after the step.
func (r Record) LoadRunning(objects object.Getter) (Running, error) {
	return loadValue[Running](objects, r.Running)
}

func storeValue(objects object.Putter, value any) (blob.Blob, error) {
	data, err := codec.Encode(value)
	if err != nil {
		return blob.Blob{}, err
	}
	return blob.Store(objects, data)
}

func loadValue[T any](objects object.Getter, b blob.Blob) (value T, err error) {
	data, err := blob.Read(objects, b, maxValueSize)
	if err == nil && len(data) > 0 {
		err = codec.Decode(data, &value)
	}
	return value, err
}
