package sessions

import "time"

// Sandbox is what E2B's API keeps about a session that it started.
type Sandbox struct {
	// Name is that session's. A branch has a copy with another's name, and so inherits only the Defaults.
	Name     string       `cbor:"Name"`
	Template string       `cbor:"Template"`
	State    SandboxState `cbor:"State"`
	// Ends is when a running sandbox is killed, or with AutoPause paused.
	Ends time.Time `cbor:"Ends"`
	// AutoPause is "memory" or "files", for what that pause keeps. AutoResume lets any request end a pause.
	AutoPause  string `cbor:"AutoPause,omitzero"`
	AutoResume bool   `cbor:"AutoResume,omitzero"`
	// PrivatePorts asks for a token on requests to its servers, and MaskHost replaces their Host header.
	PrivatePorts bool   `cbor:"PrivatePorts,omitzero"`
	MaskHost     string `cbor:"MaskHost,omitzero"`

	Defaults SandboxDefaults `cbor:"Defaults"`
}

// SandboxState says whether a sandbox takes requests. A running one need not have a machine.
type SandboxState string

// The states.
const (
	SandboxRunning SandboxState = "running"
	SandboxPaused  SandboxState = "paused"
	SandboxKilled  SandboxState = "killed"
)

// SandboxDefaults are what a sandbox hands on to those that start from it.
type SandboxDefaults struct {
	// User and Dir are for commands that name none. Empty means the session's user, and that user's home.
	User string `cbor:"User,omitzero"`
	Dir  string `cbor:"Dir,omitzero"`
	// Contexts are the interpreters that a client has added.
	Contexts []CodeContext `cbor:"Contexts,omitzero"`
}

// CodeContext is an interpreter with variables of its own.
type CodeContext struct {
	ID       string `cbor:"ID" json:"id"`
	Language string `cbor:"Language" json:"language"`
	Dir      string `cbor:"Dir" json:"cwd"`
}
