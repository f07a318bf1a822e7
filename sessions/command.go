package sessions

import (
	"slices"
	"strings"
	"time"
)

// Command is a process that started during a step.
type Command struct {
	PID    int `cbor:"PID"`
	Parent int `cbor:"Parent"`
	// Args are those of the last program that it ran, and FirstArgs those of the first, if it ran several.
	Args      []string `cbor:"Args,omitzero"`
	FirstArgs []string `cbor:"FirstArgs,omitzero"`
	// Forked is set if it ran no program of its own, as a subshell does. Args then has only its parent's name.
	Forked bool `cbor:"Forked,omitzero"`
	// Cut is set if some of its arguments are missing.
	Cut      bool          `cbor:"Cut,omitzero"`
	Started  time.Time     `cbor:"Started"`
	Duration time.Duration `cbor:"Duration,omitzero"`
	// ExitCode is nil if it was killed by the Signal, or else still ran at the end of the step.
	ExitCode *int `cbor:"ExitCode,omitzero"`
	Signal   int  `cbor:"Signal,omitzero"`
}

// Ended reports whether the process ended within its step.
func (c Command) Ended() bool { return c.ExitCode != nil || c.Signal != 0 }

// Failed reports whether the process went wrong. One that only lost the reader of its pipe did not.
func (c Command) Failed() bool {
	const brokenPipe = 13
	return c.ExitCode != nil && *c.ExitCode != 0 || c.Signal != 0 && c.Signal != brokenPipe
}

// CommandLines returns the arguments of each program that a trace's processes ran, joined by spaces, and without repeats.
func (t Trace) CommandLines() (lines []string) {
	for _, command := range t.Commands {
		for _, args := range [][]string{command.FirstArgs, command.Args} {
			if len(args) > 0 && !command.Forked {
				lines = append(lines, strings.Join(args, " "))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
