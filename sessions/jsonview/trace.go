package jsonview

import (
	"cmp"
	"fmt"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// DefaultLimit is how many entries of each list a trace shows unless asked.
const DefaultLimit = 1000

// Page selects the same part of each file list. The zero Page is the first.
type Page struct{ Offset, Limit int }

// Trace is the JSON form of a trace.
type Trace struct {
	Source        string `json:"source,omitempty"`
	FilesCreated  []File `json:"files_created"`
	FilesModified []File `json:"files_modified"`
	FilesDeleted  []File `json:"files_deleted"`
	FilesRenamed  []File `json:"files_renamed"`
	FilesRead     []File `json:"files_read"`
	BytesWritten  int64  `json:"bytes_written"`
	// Shared has the versions of the shared files that a tool read or wrote, and of a directory that it listed.
	Shared []Shared `json:"shared,omitempty"`
	// Totals is set when a list is capped, and NextOffset while more remains.
	Totals     *Totals `json:"totals,omitempty"`
	NextOffset int     `json:"next_offset,omitempty"`

	// Commands has the processes that started. It says nothing unless CommandsRecorded is set, which for a transcript or an older recording it is not.
	Commands         []Command `json:"commands"`
	CommandsRecorded bool      `json:"commands_recorded"`
	CommandsOmitted  int       `json:"commands_omitted,omitempty"`
	// WritersUnknown counts the changed files that have no pid because the backend could not tell.
	WritersUnknown int `json:"writers_unknown,omitempty"`

	ProcessesStarted []Process `json:"processes_started"`
	ProcessesEnded   []Process `json:"processes_ended"`
	PortsOpened      []Port    `json:"ports_opened"`
	PortsClosed      []Port    `json:"ports_closed"`

	Requests        []Request `json:"requests"`
	RequestsOmitted int       `json:"requests_omitted,omitempty"`
	// Housekeeping counts the changes to a resident agent's own files, which the lists leave out.
	Housekeeping int `json:"housekeeping,omitempty"`
}

// Request is the JSON form of a network request.
type Request struct {
	Method    string `json:"method"`
	Host      string `json:"host"`
	Port      int    `json:"port"`
	Path      string `json:"path,omitempty"`
	Allowed   bool   `json:"allowed"`
	Status    int    `json:"status,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Sent      int64  `json:"bytes_sent"`
	Received  int64  `json:"bytes_received"`
	Continued bool   `json:"continued,omitempty"`
}

// Totals gives the full lengths of a trace's lists.
type Totals struct {
	Created  int `json:"files_created"`
	Modified int `json:"files_modified"`
	Deleted  int `json:"files_deleted"`
	Renamed  int `json:"files_renamed"`
	Read     int `json:"files_read"`
	Requests int `json:"requests,omitempty"`
	// Commands includes those that were omitted.
	Commands int `json:"commands,omitempty"`
}

// File is one entry of a file list. An old_ key appears where the value changed.
type File struct {
	Path       string `json:"path"`
	PathBase64 []byte `json:"path_base64,omitempty"`
	From       string `json:"from,omitempty"`
	FromBase64 []byte `json:"from_base64,omitempty"`
	Type       string `json:"type,omitempty"`
	OldType    string `json:"old_type,omitempty"`

	Size    *int64 `json:"size,omitempty"`
	OldSize *int64 `json:"old_size,omitempty"`
	NewSize *int64 `json:"new_size,omitempty"`

	OldMode      string `json:"old_mode,omitempty"`
	NewMode      string `json:"new_mode,omitempty"`
	OldOwner     string `json:"old_owner,omitempty"`
	NewOwner     string `json:"new_owner,omitempty"`
	Target       string `json:"target,omitempty"`
	TargetBase64 []byte `json:"target_base64,omitempty"`
	OldTarget    string `json:"old_target,omitempty"`
	// Excerpt is set if the sizes are those of the part that a transcript shows.
	Excerpt bool `json:"excerpt,omitempty"`
	// PID and Program are those of the process that made the change, if that is known.
	PID     int    `json:"pid,omitempty"`
	Program string `json:"program,omitempty"`
}

// Process is the JSON form of a process.
type Process struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
}

// Port is the JSON form of a listening port.
type Port struct {
	Protocol string `json:"protocol"`
	Address  string `json:"address"`
	Number   int    `json:"port"`
}

// NewTrace loads one page of a step's trace.
func NewTrace(objects object.Getter, step sessions.Record, page Page) (Trace, error) {
	trace, err := step.LoadTrace(objects)
	if err != nil {
		return Trace{}, err
	}
	return TraceOf(trace, page), nil
}

// TraceOf returns one page of a trace, or of a part of one.
func TraceOf(trace sessions.Trace, page Page) Trace {
	view := Trace{
		Source: trace.Source, BytesWritten: trace.Counts().BytesWritten,
		FilesCreated: []File{}, FilesModified: []File{}, FilesDeleted: []File{}, FilesRenamed: []File{}, FilesRead: []File{},
	}
	view.ProcessesStarted, view.PortsOpened = newRunning(trace.Started)
	view.ProcessesEnded, view.PortsClosed = newRunning(trace.Ended)

	limit := cmp.Or(page.Limit, DefaultLimit)
	onPage := func(index int) bool { return index >= page.Offset && index-page.Offset < limit }
	lists := [...]*[]File{&view.FilesCreated, &view.FilesModified, &view.FilesDeleted, &view.FilesRenamed}
	var seen [len(lists)]int
	for _, change := range trace.Files {
		op := change.Op()
		if onPage(seen[op]) {
			*lists[op] = append(*lists[op], NewFile(change))
		}
		seen[op]++
	}
	for i, path := range trace.Read {
		if onPage(i) {
			var file File
			file.Path, file.PathBase64 = Text(path)
			view.FilesRead = append(view.FilesRead, file)
		}
	}
	for i, use := range trace.Shared {
		if onPage(i) {
			view.Shared = append(view.Shared, Shared(use))
		}
	}
	view.Requests, view.RequestsOmitted, view.Housekeeping = []Request{}, trace.RequestsOmitted, trace.Housekeeping
	for i, request := range trace.Requests {
		if onPage(i) {
			view.Requests = append(view.Requests, Request(request))
		}
	}
	view.Commands, view.CommandsRecorded, view.CommandsOmitted, view.WritersUnknown = []Command{}, trace.HasCommands, trace.CommandsOmitted, trace.WritersUnknown
	for i, command := range trace.Commands {
		if onPage(i) {
			view.Commands = append(view.Commands, newCommand(command))
		}
	}

	longest := max(seen[0], seen[1], seen[2], seen[3], len(trace.Read), len(trace.Requests), len(trace.Commands))
	if page.Offset > 0 || longest > limit || trace.CommandsOmitted > 0 {
		view.Totals = &Totals{seen[0], seen[1], seen[2], seen[3], len(trace.Read), len(trace.Requests), len(trace.Commands) + trace.CommandsOmitted}
	}
	if longest-page.Offset > limit {
		view.NextOffset = page.Offset + limit
	}
	return view
}

// NewFile returns the JSON form of one change.
func NewFile(change sessions.FileChange) File {
	before, after := change.Before, change.After
	subject := after
	if !after.Exists() {
		subject = before
	}
	file := File{Excerpt: change.Excerpt, PID: change.PID, Program: change.Program}
	file.Path, file.PathBase64 = Text(change.Path)
	file.From, file.FromBase64 = Text(change.From)
	file.Target, file.TargetBase64 = Text(subject.Target)
	if subject.Kind != tree.Regular {
		file.Type = subject.Kind.String()
	}
	if change.Op() != sessions.Modified {
		file.Size = new(subject.Size())
	}
	if !before.Exists() || !after.Exists() {
		return file
	}

	if change.Op() == sessions.Modified || before.Content != after.Content {
		file.OldSize, file.NewSize = new(before.Size()), new(after.Size())
	}
	if before.Kind != after.Kind {
		file.OldType = before.Kind.String()
	}
	if before.Target != after.Target {
		file.OldTarget = before.Target
	}
	if before.Mode != after.Mode {
		file.OldMode, file.NewMode = Mode(before), Mode(after)
	}
	if before.UID != after.UID || before.GID != after.GID {
		file.OldOwner, file.NewOwner = fmt.Sprintf("%d:%d", before.UID, before.GID), fmt.Sprintf("%d:%d", after.UID, after.GID)
	}
	return file
}

// Mode returns a file's permissions in octal.
func Mode(file tree.File) string { return fmt.Sprintf("%04o", file.Mode) }

func newRunning(running sessions.Running) ([]Process, []Port) {
	processes, ports := []Process{}, []Port{}
	for _, process := range running.Processes {
		processes = append(processes, Process(process))
	}
	for _, port := range running.Ports {
		ports = append(ports, Port(port))
	}
	return processes, ports
}
