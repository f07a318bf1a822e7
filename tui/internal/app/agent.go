package app

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"

	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
	"github.com/stepwind/stepwind/tui/terminal"
)

// attach hands the terminal to the agent as it was at a step, and takes it back when that ends or is left.
func (e *Env) attach(at sessions.Position) {
	command := &attachCommand{env: e, at: at}
	e.Loop.Command(tea.Exec(command, func(err error) tea.Msg {
		return ui.Callback(func() {
			e.Catalog.Refresh(func() {
				if err != nil {
					e.Fail(err)
					return
				}
				e.showAgent(command.state)
			})
		})
	}))
}

// retryAgent asks for a prompt, and lets the agent run on from a step, on a branch whose timeline then grows.
func (e *Env) retryAgent(at sessions.Position) {
	e.prepare(at)
	e.Ask(ui.Prompt{Title: "Retry from " + at.String(), Help: "What to tell the agent, if anything. It goes on from here on a branch, and calls its model.", Accept: func(prompt string) error {
		request := api.RetryAgent{RunAgent: api.RunAgent{Access: client.ModelAccess(jsonview.NewSession(at.Session)), Prompt: prompt, Detach: true}}
		var state api.AgentState
		e.Change("Branching from "+at.String(), func(ctx context.Context, listener api.Listener) (err error) {
			state, err = api.RetryAgentRoute.Call(ctx, e.Client, at.String(), request, listener)
			return err
		}, func() { e.showAgent(state) })
		return nil
	}})
}

func (e *Env) showAgent(state api.AgentState) {
	e.ShowStep(state.Session.ID, Head)
	switch name := state.Session.Name; {
	case state.ExitCode != nil:
		e.Say(fmt.Sprintf("The agent of %s ended with exit code %d", name, *state.ExitCode))
	case state.Waiting:
		e.Say(fmt.Sprintf("The agent of %s waits for you: %s attaches", name, keys.Attach))
	default:
		e.Say(fmt.Sprintf("The agent of %s runs on: %s attaches", name, keys.Attach))
	}
}

// attachCommand is a tea.ExecCommand.
type attachCommand struct {
	env     *Env
	at      sessions.Position
	in, out *os.File
	state   api.AgentState
}

func (c *attachCommand) SetStdin(r io.Reader)  { c.in, _ = r.(*os.File) }
func (c *attachCommand) SetStdout(w io.Writer) { c.out, _ = w.(*os.File) }
func (c *attachCommand) SetStderr(io.Writer)   {}

func (c *attachCommand) Run() (err error) {
	if c.env.Client == nil {
		return errNoRecorder
	}
	agent := terminal.Agent{Ref: c.at.String(), First: api.AgentInput{Access: client.ModelAccess(jsonview.NewSession(c.at.Session))}}
	if c.at.IsHead() { // a running agent may have made a step since
		agent.Ref = c.at.Session.ID
	}
	if c.at.Session.Config.Agent.Terminal {
		c.state, err = terminal.AttachAgent(context.Background(), c.env.Client, agent, c.in, c.out)
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	out := termtext.NewWriter(c.out, true)
	say := func(notice string) { fmt.Fprintln(out, "stepwind:", termtext.Line(notice)) }
	say("Ctrl-C interrupts the agent; " + terminal.DetachKeys + " and Enter leaves it running")
	c.state, err = terminal.PipeAgent(ctx, c.env.Client, agent, c.in, api.Listener{Notice: say, Output: func(chunk sessions.Chunk) {
		_, _ = out.Write(chunk.Data) // a terminal that has gone shows as the end of its input
	}})
	if c.state.ExitCode != nil {
		say("the agent has ended. Press Enter to go back.")
		_, _ = bufio.NewReader(c.in).ReadString('\n') // the end of the input will do as well
	}
	_ = out.Close()
	return err
}
