// Package transcript is what every format is read into: runs of tool calls
// and their results. The text waits on disk, so a run of any length fits.
package transcript

import (
	"cmp"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// Call is one use of a tool.
type Call struct {
	ID, Tool string `cbor:",omitzero"`
	// Arguments is JSON.
	Arguments string `cbor:",omitzero"`

	Kind sessions.Kind
	Lang string `cbor:",omitzero"`
	// Command is left empty where the action's paths say it best.
	Command string        `cbor:",omitzero"`
	Action  replay.Action `cbor:",omitzero"`
	Time    time.Time     `cbor:",omitzero"`
	Notices []string      `cbor:",omitzero"`
}

// Result is what a transcript says of a call's outcome. A call may get several.
type Result struct {
	Stdout, Stderr string `cbor:",omitzero"`
	// More is set if the output goes on from that of the results before.
	More bool `cbor:",omitzero"`
	// Aside is set if this only adds to the result proper.
	Aside bool `cbor:",omitzero"`
	Exit  *int `cbor:",omitzero"`
	// Running is set if the command had not ended yet.
	Running                                bool `cbor:",omitzero"`
	Refused, Failed, TimedOut, Interrupted bool `cbor:",omitzero"`

	Time     time.Time     `cbor:",omitzero"`
	Duration time.Duration `cbor:",omitzero"`
	// Dir is the working directory afterwards.
	Dir    string `cbor:",omitzero"`
	Notice string `cbor:",omitzero"`

	// Before and After are the whole of the edited file. Existed is set if a write replaced one.
	Before, After *string `cbor:",omitzero"`
	Existed       bool    `cbor:",omitzero"`
	// Edits are what the call turned out to do, where its arguments do not say.
	Edits   []replay.Edit `cbor:",omitzero"`
	Touched []Touch       `cbor:",omitzero"`
}

// Touch is a change to a file of which the transcript has no text.
type Touch struct {
	Op   sessions.Op
	Path string
}

// merge takes in all of a later result but its text.
func (r *Result) merge(later Result) {
	r.Exit = cmp.Or(later.Exit, r.Exit)
	r.Running = (r.Running || later.Running) && r.Exit == nil
	r.Refused = (r.Refused || later.Refused) && r.Exit == nil
	r.Failed = r.Failed || later.Failed
	r.TimedOut = r.TimedOut || later.TimedOut
	r.Interrupted = r.Interrupted || later.Interrupted
	r.Existed = r.Existed || later.Existed
	r.Time, r.Duration = cmp.Or(later.Time, r.Time), cmp.Or(later.Duration, r.Duration)
	r.Dir, r.Notice = cmp.Or(later.Dir, r.Dir), cmp.Or(later.Notice, r.Notice)
	r.Before, r.After = cmp.Or(later.Before, r.Before), cmp.Or(later.After, r.After)
	r.Edits, r.Touched = append(r.Edits, later.Edits...), append(r.Touched, later.Touched...)
}

// Usage counts tokens and what they cost. Input includes cached tokens.
type Usage struct {
	Input, Output int64
	Cost          float64
}

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Input + other.Input, u.Output + other.Output, u.Cost + other.Cost}
}

// Advance raises a running total to latest, and returns by how much.
func (u *Usage) Advance(latest Usage) Usage {
	rise := Usage{max(latest.Input-u.Input, 0), max(latest.Output-u.Output, 0), max(latest.Cost-u.Cost, 0)}
	*u = u.Plus(rise)
	return rise
}

// Step is a call with all that belongs to it.
type Step struct {
	Call   Call
	Agent  sessions.Agent
	Result Result
	// Answered is set if the call has a result proper.
	Answered bool
	// Submitted is the diff that the run handed in, on its last step.
	Submitted string
}
