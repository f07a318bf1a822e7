package api

import (
	"net/http"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The routes for breakpoints.
var (
	// BreakpointsRoute lists the sessions that are paused, have conditions or hold a call.
	BreakpointsRoute = readOnly(Route[None, []Breakpoints]{http.MethodGet, "/v1/breakpoints"})
	// PauseRoute holds a session's calls, from the next one on.
	PauseRoute = Route[Pause, Breakpoints]{http.MethodPost, "/v1/sessions/{session}/pause"}
	// BreakRoute adds a condition on which to pause.
	BreakRoute = Route[sessions.Condition, Breakpoints]{http.MethodPost, "/v1/sessions/{session}/break"}
	// ClearRoute deletes conditions.
	ClearRoute = Route[Clear, Breakpoints]{http.MethodPost, "/v1/sessions/{session}/clear"}
	// DecideRoute runs, edits or rejects the held call, or ends the pause.
	DecideRoute = Route[Decide, Decided]{http.MethodPost, "/v1/sessions/{session}/decide"}
	// TryRoute runs the held call on a fork that is thrown away, and returns the step that it would be.
	TryRoute = Route[Try, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/try"}
	// AskRoute puts a call that is not a step, such as an agent's own restore, through the breakpoints.
	AskRoute = Route[Ask, Decided]{http.MethodPost, "/v1/sessions/{session}/ask"}
	// AttachRoute streams one notice and then stays open. When it closes, the owner's pauses and conditions end.
	AttachRoute = Route[None, None]{http.MethodPost, "/v1/debuggers/{owner}"}
)

// ExitRejected is the exit code of a call that was rejected at a breakpoint.
const ExitRejected = 126

// Breakpoints are a session's breakpoints, and the call that they hold.
type Breakpoints struct {
	Session   string `json:"session"`
	SessionID string `json:"session_id"`
	sessions.Breakpoints
	Held *Held `json:"held"`
}

// Held is a call that waits for a decision.
type Held struct {
	ID string `json:"id"`
	// Session is the name of the session that it would run in.
	Session string `json:"session"`
	Kind    string `json:"kind"`
	Lang    string `json:"lang,omitempty"`
	Command string `json:"command"`
	// Text is what an edit replaces: the code, a write's contents, an edit's new text or the path to read.
	Text     string `json:"text"`
	Editable bool   `json:"editable"`
	// Old is the text that a call of kind edit takes out.
	Old    string         `json:"old,omitempty"`
	Agent  jsonview.Agent `json:"agent,omitzero"`
	Reason string         `json:"reason"`
	Since  time.Time      `json:"since"`
}

// Pause asks for a session's calls to be held.
type Pause struct {
	// Owner ties the pause to an attached debugger.
	Owner string `json:"owner,omitempty"`
}

// Clear names conditions to delete.
type Clear struct {
	// IDs means all of them if it is empty.
	IDs []int `json:"ids,omitempty"`
}

// Try chooses a held call, and may change it.
type Try struct {
	// Call, if it is given, must be the held call's ID.
	Call string `json:"call,omitempty"`
	// Edit replaces the held call's text.
	Edit *string `json:"edit,omitempty"`
}

// Decide says what becomes of a held call. With nothing set, it runs and the session stays paused.
type Decide struct {
	Try
	// Reject refuses the call, with this message to the agent.
	Reject *string `json:"reject,omitempty"`
	// Continue ends the pause too, and answers without waiting for the step.
	Continue bool `json:"continue,omitempty"`
}

// Decided is what came of a decision.
type Decided struct {
	// Step is null if none was recorded, or if it was not waited for.
	Step *jsonview.Step `json:"step"`
}

// Ask describes a call that the client will make if it is let through. Only a rejection is a step.
type Ask struct {
	Command string `json:"command"`
	Caller
}
