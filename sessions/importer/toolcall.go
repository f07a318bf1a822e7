package importer

import (
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// ToolCall is a call as it passes between a model and a running agent.
type ToolCall struct {
	ID, Tool string
	// Arguments is valid JSON.
	Arguments string
	// Result is nil until the agent has reported one.
	Result         *string
	IsError        bool
	Started, Ended time.Time
}

// Described is what an import would make of a ToolCall. Its record refers to no objects yet.
type Described struct {
	sessions.Record
	Stdout, Stderr string
	Action         replay.Action
}

// Describe reads a call with what is known of each agent's tools.
func (c ToolCall) Describe(workDir string) Described {
	step := formats.ToolCall(c.ID, c.Tool, c.Arguments, c.Result, c.IsError)
	step.Call.Time, step.Result.Time = c.Started, c.Ended
	record, action := draftRecord(step, workDir)
	return Described{record, step.Result.Stdout, step.Result.Stderr, action}
}
