package jsonview

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stepwind/stepwind/sessions"
)

// Command is the JSON form of a process that started during a step.
type Command struct {
	PID  int      `json:"pid"`
	PPID int      `json:"ppid"`
	Argv []string `json:"argv"`
	// ArgvBase64 has the exact arguments, with a NUL between them, if one is not UTF-8.
	ArgvBase64 []byte `json:"argv_base64,omitempty"`
	// FirstArgv is the program that it ran first, if another then took its place.
	FirstArgv []string `json:"first_argv,omitempty"`
	// Forked is set if it ran no program of its own, and Truncated if some arguments are missing.
	Forked    bool `json:"forked,omitempty"`
	Truncated bool `json:"truncated,omitempty"`
	// ExitCode is null if a Signal ended it. It and DurationMS are null if it outlived the step.
	ExitCode   *int      `json:"exit_code"`
	Signal     int       `json:"signal,omitempty"`
	Started    time.Time `json:"started"`
	DurationMS *int64    `json:"duration_ms"`
}

func newCommand(c sessions.Command) Command {
	view := Command{PID: c.PID, PPID: c.Parent, Argv: List(c.Args), FirstArgv: c.FirstArgs, Forked: c.Forked, Truncated: c.Cut, ExitCode: c.ExitCode, Signal: c.Signal, Started: c.Started}
	if slices.ContainsFunc(c.Args, func(arg string) bool { return !utf8.ValidString(arg) }) {
		view.ArgvBase64 = []byte(strings.Join(c.Args, "\x00"))
	}
	if c.Ended() {
		view.DurationMS = new(c.Duration.Milliseconds())
	}
	return view
}
