package client

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// maxPrompt is below what Linux takes as one variable.
const maxPrompt = 100 << 10

// Retry says how to run an agent again from a step.
type Retry struct {
	api.Branch
	// Prompt is for the harness to give its model.
	Prompt string
	// Harness is a program and its arguments, or one word of shell source. It runs on this machine.
	Harness []string
}

// Retry branches at a step, and returns the command that runs the harness on
// the branch, for the caller to start. The harness learns of the branch from
// STEPWIND_SESSION, and of the prompt from STEPWIND_PROMPT.
func (c *Client) Retry(ctx context.Context, ref string, retry Retry, listener api.Listener) (jsonview.Session, *exec.Cmd, error) {
	if _, err := retry.command(); err != nil {
		return jsonview.Session{}, nil, err
	}
	branch, err := c.Branch(ctx, ref, retry.Branch, listener)
	if err != nil {
		return branch, nil, err
	}
	if branch.State == nil && branch.Steps > 0 {
		listener.Say(fmt.Sprintf("no step up to %s carries a harness's state, so the agent gets the sandbox but not its earlier messages", ref))
	}
	harness, err := c.Harness(retry, branch.Name)
	return branch, harness, err
}

// Harness returns the command that runs a retry's harness on a session that is already there.
func (c *Client) Harness(retry Retry, session string) (*exec.Cmd, error) {
	harness, err := retry.command()
	if err == nil {
		harness.Env = append(append(os.Environ(), c.environment()...), "STEPWIND_SESSION="+session, "STEPWIND_PROMPT="+retry.Prompt)
	}
	return harness, err
}

// command finds what it can of mistakes, before a branch is made for nothing.
func (r Retry) command() (*exec.Cmd, error) {
	words := r.Harness
	switch {
	case len(words) == 0 || strings.TrimSpace(words[0]) == "":
		return nil, sessions.Errorf(sessions.ErrInvalid, "give the command that starts the agent's harness")
	case len(r.Prompt) > maxPrompt || strings.Contains(r.Prompt, "\x00"):
		return nil, sessions.Errorf(sessions.ErrInvalid, "the prompt must be text of at most %d KiB", maxPrompt>>10)
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		if len(words) > 1 || !strings.ContainsAny(words[0], " \t\n$~;|&") {
			return nil, sessions.Errorf(sessions.ErrInvalid, "the harness cannot be started: %w", err)
		}
		words = []string{"sh", "-c", words[0]}
	}
	return exec.Command(words[0], words[1:]...), nil
}
