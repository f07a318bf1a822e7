// Package jsonview gives sessions and steps their public JSON form, which the
// CLI and the APIs share. Scripts depend on its keys: add, but never rename.
package jsonview

import (
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// Step is the JSON form of a step.
type Step struct {
	Step          int    `json:"step"`
	ID            string `json:"id"`
	Kind          string `json:"kind"`
	Lang          string `json:"lang"`
	Command       string `json:"command"`
	CommandBase64 []byte `json:"command_base64,omitempty"`
	Subshell      bool   `json:"subshell,omitempty"`
	Dir           string `json:"cwd,omitempty"`

	ExitCode         *int   `json:"exit_code"`
	TimedOut         bool   `json:"timed_out"`
	Interrupted      bool   `json:"interrupted"`
	Stdout           string `json:"stdout"`
	StdoutBase64     []byte `json:"stdout_base64,omitempty"`
	Stderr           string `json:"stderr"`
	StderrBase64     []byte `json:"stderr_base64,omitempty"`
	Background       string `json:"background,omitempty"`
	BackgroundBase64 []byte `json:"background_base64,omitempty"`
	Truncated        bool   `json:"truncated"`
	// Cached is true in the answer to a call that reused the step instead of running.
	Cached bool `json:"cached"`
	// Limits names those that the step ran into: memory, processes, disk, time or output.
	Limits []sessions.Limit `json:"limits"`

	Started    time.Time `json:"started,omitzero"`
	DurationMS int64     `json:"duration_ms"`

	Snapshot      string `json:"snapshot"`
	SnapshotNote  string `json:"snapshot_note,omitempty"`
	SnapshotBytes int64  `json:"snapshot_bytes"`
	StoredBytes   int64  `json:"stored_bytes"`

	// Shared has the version of each of the session's spaces, as the step left it.
	Shared []Shared `json:"shared,omitempty"`

	Results []Result `json:"results"`
	Trace   Trace    `json:"trace"`
	// Diff is there only for a call that was tried on a fork: what it did to text files, up to 256 KiB.
	Diff    string   `json:"diff,omitempty"`
	Notices []string `json:"notices"`
	// Findings say where the step holds credentials.
	Findings []Finding `json:"findings"`
	Tags     []string  `json:"tags"`
	Notes    []Note    `json:"notes"`
	Agent    Agent     `json:"agent,omitzero"`
	// Shown is what the model was shown, where that was not the raw output.
	Shown *string `json:"shown,omitempty"`

	// Breakpoint is there if the call was held at one.
	Breakpoint Decision `json:"breakpoint,omitzero"`

	Refused bool `json:"refused"`
	Call    Call `json:"call,omitzero"`
	// SubAgents names the sessions that the step started. NewStep leaves it empty.
	SubAgents []string `json:"sub_agents,omitempty"`
}

// Call is the JSON form of the tool call behind an imported step, or behind a write or an edit that failed.
type Call struct {
	ID         string          `json:"id,omitempty"`
	Tool       string          `json:"tool,omitempty"`
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	Failed     bool            `json:"failed,omitempty"`
	Unfinished bool            `json:"unfinished,omitempty"`
	// SubAgent names the sub-agent of a resident agent that made the call.
	SubAgent string `json:"sub_agent,omitempty"`
}

func newCall(objects object.Getter, call sessions.Call) (Call, error) {
	view := Call{ID: call.ID, Tool: call.Tool, Failed: call.Failed, Unfinished: call.Unfinished, SubAgent: call.SubAgent}
	arguments, err := blob.Read(objects, call.Arguments, sessions.MaxArguments)
	if json.Valid(arguments) {
		view.Arguments = arguments
	}
	return view, err
}

// Finding is the JSON form of where a credential is.
type Finding struct {
	// Kind describes it, as in "private key". It is "secret" for one of the session's own, which Name names.
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
	// In is "file", or another part of the step, such as "command" or "stdout".
	In   string `json:"in"`
	Path string `json:"path,omitempty"`
	Line int    `json:"line,omitempty"`
}

// Note is the JSON form of a note.
type Note struct {
	Text    string    `json:"text"`
	Written time.Time `json:"written"`
}

// Agent is the JSON form of the model's side of a step.
type Agent struct {
	Prompt       string  `json:"prompt,omitempty"`
	Reasoning    string  `json:"reasoning,omitempty"`
	Reply        string  `json:"reply,omitempty"`
	Model        string  `json:"model,omitempty"`
	InputTokens  int64   `json:"input_tokens,omitempty"`
	OutputTokens int64   `json:"output_tokens,omitempty"`
	CostUSD      float64 `json:"cost_usd,omitempty"`
}

// NewStep loads a step's output and one page of its trace.
func NewStep(objects object.Getter, step sessions.Step, page Page) (Step, error) {
	view := Step{
		Step: step.Number, ID: step.ID, Kind: string(step.Kind), Lang: step.Lang, Subshell: step.Subshell, Dir: step.Dir,
		ExitCode: step.ExitCode, TimedOut: step.TimedOut, Interrupted: step.Interrupted, Truncated: step.Output.Truncated(),
		Started: step.Started, DurationMS: step.Duration.Milliseconds(), Limits: List(step.Limits),
		Snapshot: string(step.Snapshot), SnapshotNote: step.SnapshotNote, SnapshotBytes: step.SnapshotBytes,
		StoredBytes: step.Bytes + step.SnapshotBytes,
		Notices:     List(step.Notices), Tags: List(step.Tags), Notes: []Note{}, Agent: Agent(step.Agent), Shown: step.Shown,
		Shared: newSharedViews(step.Shared), Cached: step.Cached,
	}
	view.Command, view.CommandBase64 = Text(step.Command)
	view.Findings = make([]Finding, len(step.Findings))
	for i, finding := range step.Findings {
		view.Findings[i] = Finding(finding)
	}
	for _, note := range step.Notes {
		view.Notes = append(view.Notes, Note(note))
	}
	for _, stream := range []struct {
		from sessions.Stream
		text *string
		raw  *[]byte
	}{
		{step.Output.Stdout, &view.Stdout, &view.StdoutBase64},
		{step.Output.Stderr, &view.Stderr, &view.StderrBase64},
		{step.Output.Background, &view.Background, &view.BackgroundBase64},
	} {
		data, err := stream.from.Read(objects)
		if err != nil {
			return Step{}, err
		}
		*stream.text, *stream.raw = Text(string(data))
	}
	call, err := newCall(objects, step.Call)
	if err != nil {
		return Step{}, err
	}
	view.Call, view.Refused, view.Breakpoint = call, step.Call.Refused, newDecision(step.Decision)
	if view.Results, err = newResults(objects, step.Record); err != nil {
		return Step{}, err
	}
	view.Trace, err = NewTrace(objects, step.Record, page)
	return view, err
}

// Text returns s, and for a `_base64` sibling its exact bytes if it is not UTF-8.
func Text(s string) (string, []byte) {
	if utf8.ValidString(s) {
		return s, nil
	}
	return s, []byte(s)
}

// List turns a nil slice into an empty one, so that it prints as [].
func List[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
