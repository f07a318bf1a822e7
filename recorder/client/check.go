package client

import (
	"context"
	"path/filepath"
	"runtime"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// DefaultCheckTimeout is what front ends allow a check unless the user says otherwise.
const DefaultCheckTimeout = 5 * time.Minute

// DefaultJobs returns how many checks to run at once. Much of a check is waiting, so it can exceed the cores.
func DefaultJobs() int { return min(max(runtime.NumCPU(), 4), 8) }

// Check is a command that judges the state after a step.
type Check struct {
	// Command is shell source. A zero Timeout is unlimited.
	Command string
	Timeout time.Duration
	Copies  []Copy
	// Network lets the forks reach the hosts that their session may.
	Network bool
	api.Revive
}

// Copy is a local file or directory, and where it goes in a sandbox.
type Copy struct{ Local, Path string }

// Checker runs one check on any number of steps. It is safe for concurrent use.
type Checker struct {
	client  *Client
	check   Check
	uploads []api.Upload
}

// NewChecker uploads a check's files once, for all of its runs. Close frees them.
func (c *Client) NewChecker(ctx context.Context, check Check, listener api.Listener) (*Checker, error) {
	checker := &Checker{client: c, check: check}
	for _, files := range check.Copies {
		upload, err := c.UploadPath(ctx, files.Local, listener)
		if err != nil {
			checker.Close()
			return nil, err
		}
		checker.uploads = append(checker.uploads, upload)
	}
	return checker, nil
}

// Run runs the check from the workspace, in a throwaway fork of a step's machine.
func (k *Checker) Run(ctx context.Context, at sessions.Position, listener api.Listener) (api.Outcome, error) {
	// A child shell has the session's environment, but none of its functions, aliases or traps.
	script := guest.Quote("cd", at.Session.Config.WorkDir) + " || exit; " + k.check.Command
	code := `"${BASH:-/bin/sh}" -c ` + guest.Quote(script)
	trial := api.Trial{Exec: api.NewExec(guest.Shell, code, k.check.Timeout), Revive: k.check.Revive, Network: k.check.Network}
	for i, files := range k.check.Copies {
		trial.Puts = append(trial.Puts, api.Put{Upload: k.uploads[i].ID, Path: files.Path, Name: filepath.Base(files.Local)})
	}
	return k.client.Trial(ctx, at.String(), trial, listener)
}

// Prepare gets a fork ready for Run. It is only a hint, so it cannot fail.
func (k *Checker) Prepare(ctx context.Context, at sessions.Position) {
	if !k.check.FilesOnly {
		_, _ = k.client.Prepare(ctx, at.String())
	}
}

// Close frees the check's uploads.
func (k *Checker) Close() {
	for _, upload := range k.uploads {
		k.client.DeleteUpload(upload)
	}
}
