package api

import (
	"encoding/json"
	"net/http"
	"runtime"
	"time"

	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

// The routes that find what changed, and where it went wrong.
var (
	// BlameRoute finds the step that wrote each line of a file.
	BlameRoute = readOnly(Route[Blame, jsonview.Blame]{http.MethodGet, "/v1/refs/{ref}/blame"})
	// HistoryRoute lists the steps that touched a file or a directory, across renames.
	HistoryRoute = readOnly(Route[History, jsonview.History]{http.MethodGet, "/v1/refs/{ref}/history"})
	// PatchRoute returns the workspace's change as a patch for git apply.
	PatchRoute = readOnly(Route[Patch, Patched]{http.MethodGet, "/v1/refs/{ref}/patch"})
	// BisectRoute finds the first step at which a check fails. Hanging up ends it.
	BisectRoute = Route[Bisect, Bisected]{http.MethodPost, "/v1/refs/{ref}/bisect"}
	// ProbeRoute runs a check at every step that changed something. Hanging up ends it.
	ProbeRoute = Route[Probe, Probed]{http.MethodPost, "/v1/refs/{ref}/probe"}
)

// Blame names a file, which may be relative to the workspace.
type Blame struct {
	Path string `json:"path"`
	// Reveal masks no secret or credential.
	Reveal bool `json:"reveal,omitempty"`
}

// History names a file or a directory, which may be relative to the workspace.
type History struct {
	Path string `json:"path"`
	// Reads adds the steps that only read it.
	Reads bool `json:"reads,omitempty"`
	// Limit caps each of a step's file lists, at 1000 by default.
	Limit  int  `json:"limit,omitempty"`
	Reveal bool `json:"reveal,omitempty"`
}

// Patch says where a patch starts. Strict, Ignore and Paths choose its files, as a Diff's do.
type Patch struct {
	// From is a ref, by default step 0 of the same session.
	From   string   `json:"from,omitempty"`
	Strict bool     `json:"strict,omitempty"`
	Ignore []string `json:"ignore,omitempty"`
	Paths  []string `json:"path,omitempty"`
	// Relative starts paths at the workspace, even if that was copied from a subfolder of a repository.
	Relative bool `json:"relative,omitempty"`
	// Reveal masks nothing. Otherwise secrets are masked, and with MaskCredentials whatever looks like a credential.
	Reveal          bool `json:"reveal,omitempty"`
	MaskCredentials bool `json:"mask_credentials,omitempty"`
	// Stream has a streamed reply send the patch as output, and leave it out of the result.
	Stream bool `json:"stream,omitempty"`
}

// Patched is a patch, and what it leaves out.
type Patched struct {
	// From and To are its two steps, as NAME@N.
	From        string `json:"from"`
	To          string `json:"to"`
	Patch       string `json:"patch"`
	PatchBase64 []byte `json:"patch_base64,omitempty"`
	Files       int    `json:"files"`
	// Omitted has the paths whose changes git cannot express.
	Omitted []string `json:"omitted"`
	// LeftOut counts the files that the request or the defaults exclude, as a diff does.
	LeftOut json.RawMessage `json:"left_out"`
	// Masked is set if stars stand in for part of it.
	Masked bool `json:"masked,omitempty"`
}

// DefaultCheckTimeout is what a check is allowed unless it says otherwise.
const DefaultCheckTimeout = 5 * time.Minute

// DefaultJobs returns how many checks to run at once. Much of a check is waiting, so it can exceed the cores.
func DefaultJobs() int { return min(max(runtime.NumCPU(), 4), 8) }

// Check is a command that judges a step, in a fork that is thrown away. Exit code 0 passes, and 125 skips the step.
type Check struct {
	// Command is shell source, which runs from the workspace. CommandBase64 stands in for one that is not UTF-8.
	Command       string `json:"command"`
	CommandBase64 []byte `json:"command_base64,omitempty"`
	// TimeoutMS is five minutes if zero, and unlimited if negative.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	Puts      []Put `json:"puts,omitempty"`
	// Network lets the forks reach the hosts that their session may.
	Network bool `json:"network,omitempty"`
	Revive
}

// Source returns the command's exact bytes.
func (c Check) Source() string { return Exec{Code: c.Command, CodeBase64: c.CommandBase64}.Source() }

// Trial returns the request that runs the check in a workspace.
func (c Check) Trial(workDir string) Trial {
	// A child shell has the session's environment, but none of its functions, aliases or traps.
	script := guest.Quote("cd", workDir) + " || exit; " + c.Source()
	exec := NewExec(guest.Shell, `"${BASH:-/bin/sh}" -c `+guest.Quote(script), DefaultCheckTimeout)
	if c.TimeoutMS != 0 {
		exec.TimeoutMS = c.TimeoutMS
	}
	return Trial{Exec: exec, Puts: c.Puts, Network: c.Network, Revive: c.Revive}
}

// StepName is a step's number or tag. In JSON it is a string or a number.
type StepName string

// UnmarshalJSON implements json.Unmarshaler.
func (n *StepName) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(n)) == nil {
		return nil
	}
	return json.Unmarshal(data, (*json.Number)(n))
}

// Bisect says where to look for the first failure.
type Bisect struct {
	Check
	// Good must pass if it is given. Otherwise the search starts at step 0, where the check may fail.
	Good StepName `json:"good,omitempty"`
	// Bad is the ref's step by default.
	Bad StepName `json:"bad,omitempty"`
}

// Bisected is what a bisect found.
type Bisected struct {
	FirstBad int `json:"first_bad"`
	Probes   int `json:"probes"`
	LastGood int `json:"last_good"`
	// Skipped lie between those two, so one of them may be the guilty step.
	Skipped []int         `json:"skipped"`
	Summary string        `json:"summary"`
	Step    jsonview.Step `json:"step"`
	// Trials are in the order they ran.
	Trials []Checked `json:"trials"`
}

// Probe says which steps to check.
type Probe struct {
	Check
	// From is step 0 by default, and To the ref's step.
	From StepName `json:"from,omitempty"`
	To   StepName `json:"to,omitempty"`
	// All adds the steps whose traces show no change.
	All bool `json:"all,omitempty"`
	// Jobs is how many checks run at once: by default 4 to 8, as the recorder's cores allow.
	Jobs int `json:"jobs,omitempty"`
}

// Probed is how a check fared along a session.
type Probed struct {
	From    int    `json:"from"`
	To      int    `json:"to"`
	Summary string `json:"summary"`
	Fixed   []int  `json:"fixed_at"`
	Broken  []int  `json:"broken_at"`
	Probes  int    `json:"probes"`
	// Trials are in the order of their steps.
	Trials []Checked `json:"trials"`
}

// Checked is one run of a check. It keeps the last 256 KiB of each stream.
type Checked struct {
	Step   int    `json:"step"`
	StepID string `json:"step_id"`
	// Verdict is pass, fail or skip.
	Verdict string `json:"verdict"`
	// Unrestorable is set if the step was skipped because its memory could not be restored.
	Unrestorable bool `json:"unrestorable,omitempty"`
	Outcome
}

// Progress is a run that has just ended, and about how many are left.
type Progress struct {
	Checked
	Left int `json:"left"`
}
