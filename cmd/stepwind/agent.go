package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/terminal"
)

// modelFlags say how an agent inside a sandbox reaches its model.
type modelFlags struct {
	url      string
	maxCalls int
	set      *pflag.FlagSet
}

func (f *modelFlags) addTo(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringVar(&f.url, "model-url", "", "the model's base `URL`, with /v1 for OpenAI's protocols (default the session's, the base-URL variable, or the vendor's)")
	flags.IntVar(&f.maxCalls, "max-calls", 0, "refuse the agent's model calls after `N` of them; 0 for no limit")
}

func (f *modelFlags) access(session jsonview.Session) api.ModelAccess {
	access := client.ModelAccess(session)
	access.URL = f.url
	if f.set.Changed("max-calls") {
		access.MaxCalls = &f.maxCalls
	}
	return access
}

func (a *app) agentCommand() *cobra.Command {
	var flags sandboxFlags
	var model modelFlags
	var detach bool
	command := &cobra.Command{
		Use:   "agent -- PROGRAM...",
		Short: "Run Claude Code, Codex or another agent in a sandbox, and record it",
		Long: `Copy this folder into a sandbox, at its own path, and run an agent's program there. Each of its
tool calls becomes a step, whose snapshot holds its files, its processes and its conversation.
Your own files change only with "stepwind apply".

The model's key is read from this environment, and never enters the sandbox. Any program that
honours ANTHROPIC_BASE_URL or OPENAI_BASE_URL works. Press ` + terminal.DetachKeys + ` to leave it
running. The exit code is the program's own, or 125 if Stepwind itself fails.`,
		Example: `  stepwind agent --name fix -- claude
  stepwind agent -- codex exec 'Make the tests pass'
  stepwind agent --detach --max-calls 50 --allow-host pypi.org -- claude -p 'Update the dependencies'
  stepwind agent --model-url http://127.0.0.1:11434/v1 -- python agent.py`,
		Args:        takes("PROGRAM..."),
		Annotations: failsWith(exitOwnFailure),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) (err error) {
			ctx := command.Context()
			if err := flags.parse(); err != nil {
				return err
			}
			agent := client.Agent{Args: args, Terminal: a.interactive() && !a.json, Detached: detach, ModelURL: model.url, MaxCalls: model.maxCalls}
			session, err := c.NewAgent(ctx, flags.local, flags.request, agent, a.notices())
			if err != nil {
				return err
			}
			var state api.AgentState
			if detach {
				state, err = api.RunAgentRoute.Call(ctx, c, session.ID, api.RunAgent{Access: client.ModelAccess(session), Detach: true}, a.notices())
			} else {
				state, err = a.attach(ctx, c, session, terminal.Agent{Ref: session.ID, First: api.AgentInput{Access: client.ModelAccess(session)}}, true)
			}
			if errors.Is(err, api.ReasonNoProgram) {
				_, _ = c.Remove(ctx, session.ID) // at worst an empty session is left
			}
			if err != nil {
				return err
			}
			return a.leaveAgent(state)
		}),
	}
	command.Flags().SetInterspersed(false) // what follows the program is its own
	command.Flags().StringVar(&flags.request.Name, "name", "", "the session's `NAME` (default the next free PROGRAM.N)")
	command.Flags().BoolVar(&detach, "detach", false, "leave the agent running, and return at once")
	model.addTo(command.Flags())
	flags.addTo(command.Flags())
	flags.addPausedTo(command.Flags())
	for name, value := range map[string]int64{"memory": client.AgentMemory, "disk": client.AgentDisk, "processes": client.AgentProcesses} {
		flag := command.Flags().Lookup(name)
		_ = flag.Value.Set(fmt.Sprint(value)) // each is valid
		flag.DefValue = flag.Value.String()
	}
	return command
}

func (a *app) attachCommand() *cobra.Command {
	var model modelFlags
	var first api.AgentInput
	command := &cobra.Command{
		Use:   "attach REF",
		Short: "Join a running agent, or bring it back as it was at a step",
		Long: `Join the agent in a session's sandbox, or bring it back as it was at a step, on a new branch
unless the step is a head. An agent that has been brought back makes no model call until you
press Enter, and you can type a message for it first.

Press ` + terminal.DetachKeys + ` to leave it running. The exit code is the agent's own if it
ends, or 125 if Stepwind itself fails.`,
		Example: `  stepwind attach fix
  stepwind attach fix@12
  echo 'Leave the tests alone.' | stepwind attach fix@12`,
		Args:              takes("REF"),
		Annotations:       failsWith(exitOwnFailure),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			_, at, err := a.resolve(args[0])
			if err != nil {
				return err
			}
			session := jsonview.NewSession(at.Session)
			first.Access = model.access(session)
			state, err := a.attach(command.Context(), c, session, terminal.Agent{Ref: args[0], First: first}, false)
			if err != nil {
				return err
			}
			return a.leaveAgent(state)
		}),
	}
	command.Flags().StringVar(&first.Name, "name", "", "the branch's `NAME` (default the next free SESSION.N)")
	command.Flags().BoolVar(&first.Trust, "trust", false, trustUsage)
	model.addTo(command.Flags())
	return command
}

// attach gives an agent the terminal if both have one, and otherwise the standard streams.
func (a *app) attach(ctx context.Context, c *client.Client, session jsonview.Session, agent terminal.Agent, starting bool) (api.AgentState, error) {
	if session.Agent != nil && session.Agent.Terminal && a.interactive() {
		if starting {
			a.sayf("recording %s; %s leaves it running", session.Name, terminal.DetachKeys)
		}
		return terminal.AttachAgent(ctx, c, agent, a.stdin, a.stdout)
	}
	in := a.stdin
	if starting && session.Agent.OneShot && isTerminal(in) { // or it would wait for the end of the input
		in = nil
	}
	listener, done := a.agentOutput()
	defer done()
	return terminal.PipeAgent(ctx, c, agent, in, listener)
}

// agentOutput passes on what an agent prints, safely if that goes to a terminal. With --json it all goes to standard error.
func (a *app) agentOutput() (listener api.Listener, done func()) {
	outputs := [...]io.WriteCloser{sessions.Stdout: guestWriter(a.stdout), sessions.Stderr: guestWriter(a.stderr)}
	if a.json {
		outputs[sessions.Stdout] = outputs[sessions.Stderr]
	}
	listener = a.notices()
	// Nobody may be reading any longer, and the agent's work goes on all the same.
	listener.Output = func(chunk sessions.Chunk) { _, _ = outputs[min(chunk.Stream, sessions.Stderr)].Write(chunk.Data) }
	return listener, func() { _, _ = outputs[sessions.Stdout].Close(), outputs[sessions.Stderr].Close() }
}

// leaveAgent says where an agent stands, and exits with its code if it has ended.
func (a *app) leaveAgent(state api.AgentState) (err error) {
	session := state.Session
	switch {
	case state.ExitCode != nil:
		err = a.report(session, "the agent of %s ended at step %d; `stepwind open %[1]s` shows its steps, and `stepwind apply %[1]s` takes its changes", session.Name, session.Steps)
	case state.Waiting:
		err = a.report(session, "the agent of %s waits for you at step %d; `stepwind attach %[1]s` joins it", session.Name, session.Steps)
	default:
		err = a.report(session, "the agent of %s runs on; `stepwind attach %[1]s` joins it, and `stepwind stop %[1]s` stops it", session.Name)
	}
	if err == nil && state.ExitCode != nil && *state.ExitCode != 0 {
		return exitCode(*state.ExitCode)
	}
	return err
}

// retryAgent runs the agent in a session's sandbox on from a step.
func (a *app) retryAgent(ctx context.Context, c *client.Client, at sessions.Position, request api.RetryAgent) error {
	listener, done := a.agentOutput()
	state, err := api.RetryAgentRoute.Call(ctx, c, at.String(), request, listener)
	done()
	if err != nil {
		return err
	}
	if !a.json {
		defer a.sayf("compare with `stepwind diff %s %s`", at.Session.Name, state.Session.Name)
	}
	return a.leaveAgent(state)
}
