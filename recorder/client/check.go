package client

import (
	"context"
	"path/filepath"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// DefaultCheckTimeout is what front ends allow a check unless the user says otherwise.
const DefaultCheckTimeout = api.DefaultCheckTimeout

// DefaultJobs returns how many checks to run at once.
func DefaultJobs() int { return api.DefaultJobs() }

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
	request api.Check
}

// NewChecker uploads a check's files once, for all of its runs. Close frees them.
func (c *Client) NewChecker(ctx context.Context, check Check, listener api.Listener) (*Checker, error) {
	exec := api.NewExec("", check.Command, check.Timeout)
	checker := &Checker{c, api.Check{Command: exec.Code, CommandBase64: exec.CodeBase64, TimeoutMS: exec.TimeoutMS, Network: check.Network, Revive: check.Revive}}
	for _, files := range check.Copies {
		upload, err := c.UploadPath(ctx, files.Local, listener)
		if err != nil {
			checker.Close()
			return nil, err
		}
		checker.request.Puts = append(checker.request.Puts, api.Put{Upload: upload.ID, Path: files.Path, Name: filepath.Base(files.Local)})
	}
	return checker, nil
}

// Request returns the check as api.BisectRoute and api.ProbeRoute take it.
func (k *Checker) Request() api.Check { return k.request }

// Run runs the check from the workspace, in a throwaway fork of a step's machine.
func (k *Checker) Run(ctx context.Context, at sessions.Position, listener api.Listener) (api.Outcome, error) {
	return k.client.Trial(ctx, at.String(), k.request.Trial(at.Session.Config.WorkDir), listener)
}

// Prepare gets a fork ready for Run. It is only a hint, so it cannot fail.
func (k *Checker) Prepare(ctx context.Context, at sessions.Position) {
	if !k.request.FilesOnly {
		_, _ = k.client.Prepare(ctx, at.String())
	}
}

// Close frees the check's uploads.
func (k *Checker) Close() {
	for _, put := range k.request.Puts {
		k.client.DeleteUpload(api.Upload{ID: put.Upload})
	}
}
