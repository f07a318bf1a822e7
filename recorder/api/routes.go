package api

import (
	"encoding/json"
	"net/http"

	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The routes.
var (
	// StatusRoute lists the live machines.
	StatusRoute = readOnly(Route[None, Status]{http.MethodGet, "/v1/status"})
	// MetricsRoute answers in Prometheus's text format.
	MetricsRoute = readOnly(Route[None, Bytes]{http.MethodGet, "/v1/metrics"})
	// ShutdownRoute stops every machine, losing nothing, and then the daemon.
	ShutdownRoute = Route[None, None]{http.MethodPost, "/v1/shutdown"}
	// EventsRoute streams a Message for each event, until the client hangs up.
	EventsRoute = readOnly(Route[None, None]{http.MethodGet, "/v1/events"})

	// UploadRoute takes a tar archive, or a bundle to import, as its body.
	UploadRoute = Route[Bytes, Upload]{http.MethodPost, "/v1/uploads"}
	// DeleteUploadRoute frees an upload.
	DeleteUploadRoute = Route[None, None]{http.MethodDelete, "/v1/uploads/{upload}"}

	// NewRoute boots a sandbox and starts a session in it.
	NewRoute = Route[NewSession, jsonview.Session]{http.MethodPost, "/v1/sessions"}
	// RemoveRoute deletes a session, and the steps that no other session holds.
	RemoveRoute = Route[None, jsonview.Session]{http.MethodDelete, "/v1/sessions/{session}"}
	// ExecRoute runs code as a session's next step. A failing command is not an error.
	ExecRoute = Route[Exec, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/exec"}
	// PutRoute copies an upload into the sandbox, as a step.
	PutRoute = Route[Put, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/put"}
	// StopRoute ends a session's machine. Its next step goes on from where it stopped.
	StopRoute = Route[None, jsonview.Session]{http.MethodPost, "/v1/sessions/{session}/stop"}
	// InterruptRoute acts as Ctrl-C on a session's running step, whoever started it, and answers once the step is recorded.
	InterruptRoute = Route[None, Interrupted]{http.MethodPost, "/v1/sessions/{session}/interrupt"}
	// MarkRoute gives a session its verdict.
	MarkRoute = Route[Mark, jsonview.Session]{http.MethodPost, "/v1/sessions/{session}/mark"}

	// RestoreRoute moves a session back to a step, and keeps the later ones as a new session.
	RestoreRoute = Route[Revive, Restored]{http.MethodPost, "/v1/refs/{ref}/restore"}
	// BranchRoute starts a session at a step of another.
	BranchRoute = Route[Branch, jsonview.Session]{http.MethodPost, "/v1/refs/{ref}/branch"}
	// TrialRoute runs code in a fork of a step's machine, and records nothing.
	TrialRoute = Route[Trial, Outcome]{http.MethodPost, "/v1/refs/{ref}/trial"}
	// PrepareRoute restores a step's machine and keeps it paused for two minutes, so that a restore, branch or trial starts at once.
	PrepareRoute = Route[None, Prepared]{http.MethodPost, "/v1/refs/{ref}/prepare"}
	// TagRoute names a step.
	TagRoute = Route[Tag, jsonview.Step]{http.MethodPost, "/v1/refs/{ref}/tag"}
	// NoteRoute attaches a remark to a step.
	NoteRoute = Route[Note, jsonview.Step]{http.MethodPost, "/v1/refs/{ref}/note"}

	// CancelRoute acts as Ctrl-C on the request that was sent with this RequestHeader.
	CancelRoute = Route[None, None]{http.MethodPost, "/v1/requests/{request}/cancel"}
)

// RequestHeader gives a request an ID, by which it can be cancelled. Hanging
// up does not cancel a step: it runs on and is recorded. It does withdraw a
// request that is waiting for its session, or is held at a breakpoint.
const RequestHeader = "Stepwind-Request"

// ProtocolHeader carries Protocol, both ways over TCP. A request may leave it out.
const ProtocolHeader = "Stepwind-Protocol"

// Protocol changes only when a client and a server of different builds would misread each other.
const Protocol = "1"

// StreamType, in an Accept header, asks for a reply as lines of Message.
const StreamType = "application/x-ndjson"

// Message is one line of a streamed reply. The last has a Result or an Error.
type Message struct {
	Notice string  `json:"notice,omitempty"`
	Output *Output `json:"output,omitempty"`
	// Held is true when the call stops at a breakpoint or behind a call that has, and false when it goes on.
	Held *bool `json:"held,omitempty"`
	// Progress is a run of a bisect's or a probe's check that has just ended.
	Progress *Progress       `json:"progress,omitempty"`
	Event    *Event          `json:"event,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
	Error    *Error          `json:"error,omitempty"`
}
