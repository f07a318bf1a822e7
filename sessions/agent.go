package sessions

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions/tree"
)

// KindMessage is a step of a resident agent that is no tool call: a message
// from its user, the reply that ends a turn, or the program's exit.
const KindMessage Kind = "message"

// sharedSnapshot starts the notice of steps that were captured together.
const sharedSnapshot = "steps %d to %d share one snapshot"

// SharedSnapshotNotice returns what each of the calls of one reply says of itself.
func SharedSnapshotNotice(first, last int) string {
	return fmt.Sprintf(sharedSnapshot+", taken after the last of them, and the trace of step %[1]d covers them all", first, last)
}

// SharedSnapshot returns the first and the last of the steps that were captured together with this one.
func (r Record) SharedSnapshot() (first, last int) {
	for _, notice := range r.Notices {
		if _, err := fmt.Sscanf(notice, sharedSnapshot, &first, &last); err == nil {
			return first, last
		}
	}
	return r.Number, r.Number
}

// ResidentAgent describes an agent's program that runs inside a session's sandbox. It holds no key.
type ResidentAgent struct {
	// Kind is "claude" or "codex" for the programs that Stepwind knows, and otherwise empty.
	Kind string   `cbor:"Kind,omitzero" json:"kind,omitempty"`
	Args []string `cbor:"Args" json:"args"`
	// Env holds KEY=VALUE pairs that only the agent gets.
	Env []string `cbor:"Env,omitzero" json:"env,omitempty"`
	// Terminal gives it one, in place of pipes.
	Terminal bool `cbor:"Terminal,omitzero" json:"terminal,omitempty"`
	// OneShot is set if it is known to exit when its work is done, and never to wait for its user.
	OneShot bool `cbor:"OneShot,omitzero" json:"one_shot,omitempty"`
	// Housekeeping has absolute globs for the files and directories that it keeps for itself.
	Housekeeping []string `cbor:"Housekeeping,omitzero" json:"housekeeping,omitempty"`

	// ModelURL is the model's address if the user named one. BaseURLs has, by
	// vendor, those that the user's environment gave. Neither leaves the store.
	ModelURL string            `cbor:"ModelURL,omitzero" json:"model_url,omitempty"`
	BaseURLs map[string]string `cbor:"BaseURLs,omitzero" json:"base_urls,omitempty"`
	// MaxCalls caps the model calls of each run, unless it is zero.
	MaxCalls int `cbor:"MaxCalls,omitzero" json:"max_calls,omitempty"`
}

// Portable returns the agent without the addresses, which another store must not call unasked.
func (a *ResidentAgent) Portable() *ResidentAgent {
	if a == nil {
		return nil
	}
	kept := *a
	kept.ModelURL, kept.BaseURLs = "", nil
	return &kept
}

// IsHousekeeping reports whether a path is one that the session's agent keeps for itself.
// A glob that covers the whole workspace does not count within it.
func (c Config) IsHousekeeping(name string) bool {
	if c.Agent == nil {
		return false
	}
	for ; len(name) > 1 && name != c.WorkDir; name = path.Dir(name) {
		if slices.ContainsFunc(c.Agent.Housekeeping, func(glob string) bool {
			matched, _ := path.Match(glob, name) // a broken glob matches nothing
			return matched || glob == name
		}) {
			return true
		}
	}
	return false
}

// FoldHousekeeping returns a trace that only counts the agent's own files, and the new directories that hold nothing else.
func (c Config) FoldHousekeeping(trace Trace) Trace {
	if c.Agent == nil {
		return trace
	}
	var kept []FileChange
	var lastKept, lastFolded string
	for _, change := range slices.Backward(trace.Files) { // a directory's contents come before it
		inside := change.Path + "/"
		onlyHolds := change.After.Kind == tree.Dir && strings.HasPrefix(lastFolded, inside) && !strings.HasPrefix(lastKept, inside)
		if onlyHolds || c.IsHousekeeping(change.Path) && (change.From == "" || c.IsHousekeeping(change.From)) {
			trace.Housekeeping, lastFolded = trace.Housekeeping+1, change.Path
		} else {
			kept, lastKept = append(kept, change), change.Path
		}
	}
	slices.Reverse(kept)
	trace.Files, trace.Read = kept, slices.DeleteFunc(slices.Clone(trace.Read), c.IsHousekeeping)
	return trace
}
