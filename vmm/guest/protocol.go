// Package guest talks to PID 1 of a sandbox. The other end is in the
// subpackage agent. Nothing that the guest sends is trusted.
package guest

import "time"

// Where the guest keeps its own files. They are never part of a trace.
const (
	Dir = "/.stepwind"
	// RunDir must be a tmpfs.
	RunDir = Dir + "/run"
)

// The operations that every guest serves.
const (
	OpPing      = "ping"
	OpSetup     = "setup"
	OpExec      = "exec"
	OpInterrupt = "interrupt"
	OpExtract   = "extract"
	OpState     = "state"
)

// Setup says how a fresh guest runs commands.
type Setup struct {
	// Env holds KEY=VALUE pairs. Later ones win, and all win over the guest's defaults.
	Env []string
	// Dir is created if need be.
	Dir string
	// User is a name or number, with an optional ":group". Empty means root.
	User string
	// AddUser creates User if the image has no such account, and lets it use sudo.
	AddUser bool `cbor:",omitempty"`
	// Processes bounds processes and threads together. It must be the machine's, and zero is no limit.
	Processes int `cbor:",omitempty"`
	// Proxy has the guest listen at ProxyAddress, for Client.ServeProxy.
	Proxy bool `cbor:",omitempty"`
	// Files maps absolute paths to the contents of files that the variables refer to.
	Files map[string]string `cbor:",omitempty"`
}

// The languages that a guest keeps an interpreter for.
const (
	Shell  = "sh"
	Python = "python"
	Node   = "node"
)

// Exit codes of commands that the guest ended itself.
const (
	ExitTimeout     = 124
	ExitInterrupted = 130
)

// DefaultMaxOutput is how much of each stream is kept: half from its start and half from its end.
const DefaultMaxOutput = 8 << 20

// Command is code to be run.
type Command struct {
	// ID makes a command run once, however often it is sent.
	ID   string
	Lang string
	Code string
	// Name stands for the code in tracebacks.
	Name string
	// Timeout is unlimited if zero, and MaxOutput is DefaultMaxOutput.
	Timeout   time.Duration
	MaxOutput int
	// Cell is set if the code is a notebook's.
	Cell *Cell `cbor:",omitempty"`
}

// Cell makes Python and Node report their last value and their errors as results, instead of printing them.
type Cell struct {
	// Context names an interpreter of its own, which starts in Dir. Empty means the session's.
	Context, Dir string
	// Dialect is E2B's name for the language. Node takes the types out of "typescript".
	Dialect string
	// Env holds KEY=VALUE pairs for this code alone.
	Env []string
}

// OpEndContext takes a Command, of which only the language and the context count.
const OpEndContext = "context.end"

// ExecRequest asks for a command's events, skipping those already received.
type ExecRequest struct {
	Command
	// Received is the Weight of the output that need not be sent again.
	Received int64
}

// Stream identifies an output stream.
type Stream uint8

// The streams. Background is what jobs from earlier commands printed.
const (
	Stdout Stream = iota
	Stderr
	Background
)

// Output is a piece of one stream, or a note that Cut bytes were left out.
type Output struct {
	Stream Stream
	Data   []byte `cbor:",omitempty"`
	Cut    int64  `cbor:",omitempty"`
}

// Weight is the output's share of a position in a command's log.
func (o Output) Weight() int64 { return int64(max(len(o.Data), 1)) }

// Result is how a command ended.
type Result struct {
	ExitCode    int
	TimedOut    bool
	Interrupted bool
	Duration    time.Duration
	// Dir is the interpreter's working directory afterwards.
	Dir     string
	Notices []string
	// Results has a line of JSON for each figure, and for the last value. It is unchecked.
	Results []byte `cbor:",omitempty"`
	// Count is how many commands the interpreter has been given.
	Count int `cbor:",omitempty"`
}

// MaxResults bounds a Result's Results, in bytes.
const MaxResults = 12 << 20

// Extraction says where to unpack the tar archive that follows the request.
type Extraction struct {
	// Path takes the place of the archive's root entry, ".". It may be
	// relative to the shell's directory.
	Path string
	// Name is used instead, inside Path, when the root entry is a file and Path a directory.
	Name string
	// Owner is the USER[:GROUP] to give the files to, in place of the session's. KeepOwners takes the archive's numbers instead.
	Owner      string `cbor:",omitempty"`
	KeepOwners bool   `cbor:",omitempty"`
}

// State is what is going on in the guest.
type State struct {
	Processes []Process
	Ports     []Port
	// Mapped lists files that can change with no system call: those with a
	// shared writable mapping now, or when State was last asked for.
	Mapped []string
	// Open lists the files that are open or mapped.
	Open []string
	// Breaches lists the limits run into since State was last asked for.
	Breaches []Breach `cbor:",omitempty"`
}

// Process is a running program, other than the guest and its interpreters.
type Process struct {
	PID     int
	Command string
}

// Port is a socket that waits for connections or datagrams.
type Port struct {
	Protocol string
	Address  string
	Number   int
}
