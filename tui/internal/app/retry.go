package app

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// retry asks for a prompt and a harness, and runs the agent on a branch from a step.
// The harness is never taken from the recording, which may be someone else's.
func (e *Env) retry(at sessions.Position) {
	if at.Session.Config.Agent != nil {
		e.retryAgent(at)
		return
	}
	title, earlier := "Retry from "+at.String(), "Its earlier messages come back."
	if at.Step.State.Data.Size == 0 {
		earlier = "No messages were recorded up to here, so it gets only the sandbox."
	}
	e.Ask(ui.Prompt{Title: title, Help: "What to tell the agent, if anything. " + earlier, Accept: func(prompt string) error {
		e.Ask(ui.Prompt{
			Title: title, Value: cmp.Or(e.harness, e.Getenv("STEPWIND_HARNESS")),
			Help: "The command that starts the agent, such as python agent.py. It runs on this machine, in this terminal.",
			Accept: func(harness string) error {
				if e.harness = strings.TrimSpace(harness); e.harness == "" {
					return errors.New("give the command that starts the agent")
				}
				e.startRetry(at, client.Retry{Prompt: prompt, Harness: []string{e.harness}})
				return nil
			},
		})
		return nil
	}})
}

func (e *Env) startRetry(at sessions.Position, retry client.Retry) {
	retry.Name = at.BranchName(e.Catalog.taken)
	var harness harnessCommand
	e.revive("Branching from "+at.String(), func(ctx context.Context, how api.Revive, listener api.Listener) (err error) {
		retry.Revive = how
		_, harness.Cmd, err = e.Client.Retry(ctx, at.String(), retry, listener)
		return err
	}, func() {
		e.Loop.Command(tea.Exec(harness, func(err error) tea.Msg {
			return ui.Callback(func() { e.Catalog.Refresh(func() { e.endRetry(at, retry.Name, err) }) })
		}))
	})
}

func (e *Env) endRetry(from sessions.Position, name string, err error) {
	e.ShowNamed(name)
	switch branch, _ := e.Catalog.Named(name); {
	case err != nil:
		e.Fail(fmt.Errorf("the agent's harness failed on %s: %w", name, err))
	case branch.Head == from.Step.ID:
		e.Refuse("The harness made no step in " + name + ": it has to use the session named in STEPWIND_SESSION")
	default:
		e.Say(fmt.Sprintf("Retried %s as %s, up to step %d", from, name, branch.Steps))
	}
}

// harnessCommand is a tea.ExecCommand that leaves a failure on the screen until it has been read.
type harnessCommand struct{ *exec.Cmd }

func (h harnessCommand) SetStdin(r io.Reader)  { h.Stdin = r }
func (h harnessCommand) SetStdout(w io.Writer) { h.Stdout = w }
func (h harnessCommand) SetStderr(w io.Writer) { h.Stderr = w }

func (h harnessCommand) Run() error {
	err := h.Cmd.Run()
	if err != nil {
		fmt.Fprintf(h.Stdout, "\nstepwind: the harness failed (%v). Press Enter to go back.\n", err)
		_, _ = bufio.NewReader(h.Stdin).ReadString('\n') // the end of the input will do as well
	}
	return err
}
