package jsonview

import (
	"cmp"
	"time"

	"github.com/stepwind/stepwind/sessions"
)

// Summary is a step as a list shows it. Its keys mean what a Step's do, and making one loads no output or trace.
type Summary struct {
	Step          int    `json:"step"`
	ID            string `json:"id"`
	Kind          string `json:"kind"`
	Lang          string `json:"lang"`
	Command       string `json:"command"`
	CommandBase64 []byte `json:"command_base64,omitempty"`

	ExitCode    *int `json:"exit_code"`
	TimedOut    bool `json:"timed_out"`
	Interrupted bool `json:"interrupted"`
	Refused     bool `json:"refused"`
	// Failed is set if the step went wrong in any of those ways, or its tool said so.
	Failed bool `json:"failed"`
	// SubAgent names the sub-agent of a resident agent that the step belongs to.
	SubAgent string `json:"sub_agent,omitempty"`

	Started    time.Time `json:"started,omitzero"`
	DurationMS int64     `json:"duration_ms"`
	Snapshot   string    `json:"snapshot"`
	Tags       []string  `json:"tags"`

	// Totals has the lengths of the trace's file lists.
	Totals Totals `json:"totals"`
	// StdoutBytes, StderrBytes and BackgroundBytes are the sizes of what is kept of each stream.
	StdoutBytes     int64 `json:"stdout_bytes"`
	StderrBytes     int64 `json:"stderr_bytes"`
	BackgroundBytes int64 `json:"background_bytes"`
	Truncated       bool  `json:"truncated"`
}

// Summarize returns a step's summary.
func Summarize(step sessions.Step) Summary {
	counts, output := step.Counts, step.Output
	view := Summary{
		Step: step.Number, ID: step.ID, Kind: string(step.Kind), Lang: step.Lang,
		ExitCode: step.ExitCode, TimedOut: step.TimedOut, Interrupted: step.Interrupted, Refused: step.Call.Refused, Failed: step.Failed(),
		Started: step.Started, DurationMS: step.Duration.Milliseconds(), Snapshot: string(step.Snapshot), Tags: List(step.Tags),
		Totals:      Totals{Created: counts.Created, Modified: counts.Modified, Deleted: counts.Deleted, Renamed: counts.Renamed, Read: counts.Read},
		StdoutBytes: streamSize(output.Stdout), StderrBytes: streamSize(output.Stderr), BackgroundBytes: streamSize(output.Background),
		Truncated: output.Truncated(), SubAgent: step.Call.SubAgent,
	}
	view.Command, view.CommandBase64 = Text(step.Command)
	return view
}

// Summary returns the summary of a step that has been loaded.
func (s Step) Summary() Summary {
	trace := s.Trace
	totals := cmp.Or(trace.Totals, &Totals{
		Created: len(trace.FilesCreated), Modified: len(trace.FilesModified), Deleted: len(trace.FilesDeleted), Renamed: len(trace.FilesRenamed), Read: len(trace.FilesRead),
	})
	record := sessions.Record{ExitCode: s.ExitCode, TimedOut: s.TimedOut, Interrupted: s.Interrupted, Call: sessions.Call{Refused: s.Refused, Failed: s.Call.Failed}}
	size := func(text string, exact []byte) int64 { return int64(cmp.Or(len(exact), len(text))) }
	return Summary{
		Step: s.Step, ID: s.ID, Kind: s.Kind, Lang: s.Lang, Command: s.Command, CommandBase64: s.CommandBase64,
		ExitCode: s.ExitCode, TimedOut: s.TimedOut, Interrupted: s.Interrupted, Refused: s.Refused, Failed: record.Failed(),
		Started: s.Started, DurationMS: s.DurationMS, Snapshot: s.Snapshot, Tags: s.Tags, Totals: *totals, Truncated: s.Truncated, SubAgent: s.Call.SubAgent,
		StdoutBytes: size(s.Stdout, s.StdoutBase64), StderrBytes: size(s.Stderr, s.StderrBase64), BackgroundBytes: size(s.Background, s.BackgroundBase64),
	}
}

// Timeline is a Log whose steps are summaries.
type Timeline struct {
	Session Session   `json:"session"`
	Steps   []Summary `json:"steps"`
}

// NewTimeline summarizes the steps numbered from through to.
func NewTimeline(r sessions.Reader, session sessions.Session, from, to int) (Timeline, error) {
	steps, err := r.Steps(session.Head, from, to)
	timeline := Timeline{NewSession(session), make([]Summary, len(steps))}
	for i, step := range steps {
		timeline.Steps[i] = Summarize(step)
	}
	return timeline, err
}
