package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) retryCommand() *cobra.Command {
	var retry client.Retry
	var model modelFlags
	var inside api.RunAgent
	var sampling sampleFlags
	var samples int
	command := &cobra.Command{
		Use:   "retry REF [--prompt TEXT] [-- HARNESS...]",
		Short: "Branch at a step, and run an agent on from there",
		Long: `Branch at a step, and run an agent on from there. No step is run again.

An agent that "stepwind agent" recorded goes on inside the sandbox, until it ends or waits for its
user. The prompt is added to its conversation after that step's result, and --model swaps its model.

For any other agent, give the command that starts its harness. That runs on this machine,
with the branch's name in STEPWIND_SESSION and the prompt in STEPWIND_PROMPT. The Python SDK
attaches to that session by itself, and hands back the state that the harness sent with its
steps, such as its messages. One argument after -- is shell source; several are a command and its arguments.

The exit code is the agent's or the harness's own, or 125 if Stepwind itself fails.

With --samples it runs on many times, as "stepwind why" does, and prints how often --check passes.`,
		Example: `  stepwind retry fix@12 --prompt 'Leave the tests as they are.'
  stepwind retry fix@12 --name fix-large --model large
  stepwind retry fix@12 --prompt 'Read the logs first.' --samples 10 --check 'pytest -q'
  stepwind retry fix@12 --prompt 'Leave the tests as they are.' -- python agent.py`,
		Args:              takes("REF", "[HARNESS...]"),
		Annotations:       failsWith(exitOwnFailure),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			reader, at, err := a.resolve(args[0])
			if err == nil {
				err = checkAgentGiven(command, args, at.Session)
			}
			if err != nil {
				return err
			}
			retry.Harness, inside.Access, inside.Prompt = args[1:], model.access(jsonview.NewSession(at.Session)), retry.Prompt
			if command.Flags().Changed("samples") {
				if err := refuseFlags(command, "does not go with --samples", "name", "detach", "backend"); err != nil {
					return err
				}
				sampling.check.Revive = retry.Revive
				experiment, err := a.newExperiment(c, sampling, at.Session, retry, inside)
				if err != nil {
					return err
				}
				return a.measure(command.Context(), experiment, at, samples)
			}
			if err := refuseFlags(command, "needs --samples N", "check", "jobs", "run-timeout", "put", "timeout", "network"); err != nil {
				return err
			}
			if len(retry.Harness) == 0 {
				return a.retryAgent(command.Context(), c, at, api.RetryAgent{Branch: retry.Branch, RunAgent: inside})
			}
			branch, harness, err := c.Retry(command.Context(), at.String(), retry, a.notices())
			if err != nil {
				return err
			}
			a.sayf("started %s at step %d%s", branch.Name, branch.Steps, broughtBack(retry.FilesOnly))
			code, err := a.runHarness(harness)
			if err != nil {
				return fmt.Errorf("start the harness on %s: %w", branch.Name, err)
			}
			return a.finishRetry(reader, at, branch, code)
		}),
	}
	command.Flags().StringVar(&retry.Prompt, "prompt", "", "`TEXT` to tell the agent")
	command.Flags().StringVar(&inside.Model, "model", "", "the `MODEL` that the agent's calls go to from here on")
	command.Flags().BoolVar(&inside.Detach, "detach", false, "leave the agent running, and return at once")
	model.addTo(command.Flags())
	command.Flags().StringVar(&retry.Name, "name", "", "the branch's `NAME` (default the next free SESSION.N)")
	addReviveFlags(command.Flags(), &retry.Revive)
	command.Flags().IntVar(&samples, "samples", 0, "run on `N` times, and count the endings that pass --check")
	sampling.addTo(command.Flags())
	return command
}

func (a *app) measure(ctx context.Context, experiment why.Experiment, from sessions.Position, samples int) error {
	if samples < 1 {
		return usagef("--samples must be at least 1")
	}
	study, err := experiment.Measure(from, samples)
	if err != nil {
		return err
	}
	return a.runStudy(ctx, study, from.Session)
}

// runHarness gives a harness the terminal, whose Ctrl-C is then the harness's own business.
func (a *app) runHarness(harness *exec.Cmd) (code int, err error) {
	if harness.Stdin, harness.Stdout, harness.Stderr = a.stdin, a.stdout, a.stderr; a.json {
		harness.Stdout = a.stderr
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer close(signals)
	defer signal.Stop(signals)
	if err := harness.Start(); err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			if received != os.Interrupt || !isTerminal(a.stdin) {
				_ = harness.Process.Signal(received) // it may have just ended
			}
		}
	}()
	if err := harness.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return 0, err
	}
	if status, ok := harness.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return harness.ProcessState.ExitCode(), nil
}

func (a *app) finishRetry(reader sessions.Reader, from sessions.Position, branch jsonview.Session, code int) error {
	now, err := reader.Session(branch.ID)
	switch {
	case errors.Is(err, sessions.ErrNotFound):
		err = a.report(branch, "%s was deleted meanwhile", branch.Name)
	case err == nil && now.Head == branch.Head:
		err = a.report(jsonview.NewSession(now), "the harness made no step in %s: it has to use the session named in STEPWIND_SESSION", now.Name)
	case err == nil:
		err = a.report(jsonview.NewSession(now), "%s is at step %d; compare with `stepwind diff %s %[1]s`", now.Name, now.Steps, from.Session.Name)
	}
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

func (a *app) stateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "state REF",
		Short: "Print the state that an agent's harness sent with a step",
		Long: `Print, as JSON, the state that an agent's harness sent with a step or with the nearest before it.
With --json it is wrapped as {"step": N, "data": …}, which says what step that was.`,
		Example: `  stepwind state fix@12 | jq '.messages[-1]'
  stepwind state "$STEPWIND_SESSION" --json`,
		Args:              takes("REF"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			reader, at, err := a.resolve(args[0])
			if err != nil {
				return err
			}
			switch state, err := jsonview.NewState(reader, at.Step.Record); {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(state)
			case state == nil:
				return fmt.Errorf("no step up to %s carries a harness's state", at)
			default:
				return a.printJSON(state.Data)
			}
		},
	}
}
