package sessions

import (
	"encoding/hex"
	"time"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

// Kind says what sort of action a step was.
type Kind string

// The kinds of step. Only step 0 is a KindStart.
const (
	KindStart Kind = "start"
	KindExec  Kind = "exec"
	KindRead  Kind = "read"
	KindWrite Kind = "write"
	KindEdit  Kind = "edit"
	KindTool  Kind = "tool"
)

// MaxCommand bounds a step's command, in bytes.
const MaxCommand = 4 << 20

// Step is a record together with what the store knows about it.
type Step struct {
	// ID is the hash of the record, so it never changes its meaning.
	ID string
	Record

	// Session is the ID of one session that holds the step: the one that
	// recorded it, for as long as that one does.
	Session  string
	Snapshot SnapshotState
	// SnapshotNote says why the snapshot is not full, if something went wrong.
	SnapshotNote string
	// Bytes and SnapshotBytes count what its data and its memory added to the store.
	Bytes, SnapshotBytes int64
	Tags                 []string
	Notes                []Note
	// Shown is what the model was shown, if its harness said that this was not the raw output.
	Shown *string
	// Cached is set only in the answer to a call that reused the step instead of running.
	Cached bool `cbor:",omitzero"`
}

// Record is the immutable part of a step.
type Record struct {
	// Parent is the ID of the step before. Step 0 has none.
	Parent string `cbor:"Parent,omitzero"`
	Number int    `cbor:"Number"`

	Kind Kind `cbor:"Kind"`
	// Lang is sh, python or node for a KindExec.
	Lang string `cbor:"Lang,omitzero"`
	// Command is the source text, or for other kinds a description of the call.
	Command string `cbor:"Command,omitzero"`
	// Subshell is set if the command ran in one, and so left the shell as it was.
	Subshell bool `cbor:"Subshell,omitzero"`
	// Dir is the working directory after the step.
	Dir string `cbor:"Dir,omitzero"`

	Started  time.Time     `cbor:"Started,omitzero"`
	Duration time.Duration `cbor:"Duration,omitzero"`
	// ExitCode is nil when it is unknown.
	ExitCode *int `cbor:"ExitCode,omitzero"`
	TimedOut bool `cbor:"TimedOut,omitzero"`
	// Interrupted is set if the user or the machine's death cut the step short.
	Interrupted bool `cbor:"Interrupted,omitzero"`
	// Limits lists the limits that the sandbox ran into since the step before.
	Limits []Limit `cbor:"Limits,omitzero"`
	// Notices tell of anything lost or weakened, such as a restarted shell.
	Notices []string `cbor:"Notices,omitzero"`

	Output Output `cbor:"Output,omitzero"`
	// Results holds the step's figures and last value: see LoadResults.
	Results blob.Blob `cbor:"Results,omitzero"`
	// Trace holds a Trace, and Counts sums it up.
	Trace  blob.Blob `cbor:"Trace,omitzero"`
	Counts Counts    `cbor:"Counts,omitzero"`
	// Running holds the Running that the step left behind.
	Running blob.Blob `cbor:"Running,omitzero"`
	// Tree is the root of the file tree. It means something only if HasFiles is set.
	Tree     object.ID `cbor:"Tree,omitzero"`
	HasFiles bool      `cbor:"HasFiles,omitzero"`
	// Shared has each of the session's shared paths, whose files are not in Tree.
	Shared []SharedView `cbor:"Shared,omitzero"`

	Agent Agent `cbor:"Agent,omitzero"`
	State State `cbor:"State,omitzero"`
	Call  Call  `cbor:"Call,omitzero"`
	// Decision is set if the step was held at a breakpoint.
	Decision Decision `cbor:"Decision,omitzero"`

	// Findings flag the credentials in the step, and Masks locate those that are in its objects.
	Findings []Finding `cbor:"Findings,omitzero"`
	Masks    []Mask    `cbor:"Masks,omitzero"`
}

// Agent is what is known of the model's side of a step.
type Agent struct {
	Prompt    string `cbor:"Prompt,omitzero"`
	Reasoning string `cbor:"Reasoning,omitzero"`
	// Reply is what the model said after the step, if its turn ended there.
	Reply        string  `cbor:"Reply,omitzero"`
	Model        string  `cbor:"Model,omitzero"`
	InputTokens  int64   `cbor:"InputTokens,omitzero"`
	OutputTokens int64   `cbor:"OutputTokens,omitzero"`
	CostUSD      float64 `cbor:"CostUSD,omitzero"`
}

// Note is a remark that someone attached to a step.
type Note struct {
	Text    string    `cbor:"Text"`
	Written time.Time `cbor:"Written"`
}

// Failed reports whether the step is known to have gone wrong.
func (r Record) Failed() bool {
	return r.TimedOut || r.Interrupted || r.Call.Refused || r.Call.Failed || r.ExitCode != nil && *r.ExitCode != 0
}

// Encode returns the record's stored form and the step ID that follows from it.
func (r Record) Encode() (id string, data []byte, err error) {
	if data, err = codec.Encode(r); err != nil {
		return "", nil, err
	}
	return StepID(data), data, nil
}

// StepID returns the ID of an encoded record.
func StepID(record []byte) string {
	sum := object.Sum(record)
	return hex.EncodeToString(sum[:16])
}

// Blobs lists everything that the record refers to directly, besides its tree.
func (r Record) Blobs() []blob.Blob {
	o := r.Output
	return []blob.Blob{o.Stdout.Data, o.Stderr.Data, o.Background.Data, o.Order, r.Results, r.Trace, r.Running, r.State.Data, r.Call.Arguments, r.Call.Replay, r.Call.SubmittedBlob()}
}
