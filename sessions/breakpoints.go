package sessions

import "time"

// Breakpoints say when a session's calls wait for a person. They are not history, and branches do not inherit them.
type Breakpoints struct {
	// Pause is set while every call waits.
	Pause      *Pause      `json:"pause"`
	Conditions []Condition `json:"conditions"`
}

// Pause is why a session's calls wait.
type Pause struct {
	Reason string `json:"reason"`
	// Owner, if it is set, is the debugger that the pause ends with.
	Owner string `json:"owner,omitempty"`
}

// Trigger is what a condition looks at.
type Trigger string

// The triggers. A command is matched before it runs; the others pause the call after the step.
const (
	OnCommand Trigger = "command"
	OnFailure Trigger = "failure"
	OnPath    Trigger = "path"
)

// Condition pauses a session when it is met.
type Condition struct {
	// ID is given by the recorder.
	ID int `json:"id,omitempty"`
	// On is command, failure or path.
	On Trigger `json:"on"`
	// Pattern is a regular expression for a command, and a glob for a path.
	Pattern string `json:"pattern,omitempty"`
	// Owner, if it is set, is the debugger that the condition ends with.
	Owner string `json:"owner,omitempty"`
}

func (c Condition) String() string {
	switch c.On {
	case OnCommand:
		return "a command that matches " + c.Pattern
	case OnPath:
		return "a change to " + c.Pattern
	}
	return "a failed step"
}

// Action is what became of a held call.
type Action string

// The actions. Detach means that the call ran because its debugger went away.
const (
	Run      Action = "run"
	Edit     Action = "edit"
	Reject   Action = "reject"
	Continue Action = "continue"
	Detach   Action = "detach"
)

// Decision records that a step was held at a breakpoint, and how that ended.
type Decision struct {
	Action Action        `cbor:"Action,omitzero"`
	Reason string        `cbor:"Reason,omitzero"`
	Held   time.Duration `cbor:"Held,omitzero"`
	// Original is the text that an edit replaced, and Message what a rejection told the agent.
	Original string `cbor:"Original,omitzero"`
	Message  string `cbor:"Message,omitzero"`
}

// String is empty for a step that was never held.
func (d Decision) String() string {
	outcome := map[Action]string{
		Run: "run", Continue: "continued", Detach: "run when the debugger closed",
		Edit: "edited from: " + d.Original, Reject: "rejected: " + d.Message,
	}[d.Action]
	if outcome == "" {
		return ""
	}
	return "held " + d.Held.Round(100*time.Millisecond).String() + " (" + d.Reason + "), then " + outcome
}
