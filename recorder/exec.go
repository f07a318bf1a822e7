package recorder

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// stopGrace is how long a guest has to end a command after its timeout or an
// interrupt. A guest that overruns it is taken for dead.
const stopGrace = 30 * time.Second

// Exec runs code as a session's next step. Cancelling the context interrupts
// the code as Ctrl-C would, and the step is still recorded and returned.
func (r *Recorder) Exec(ctx context.Context, session string, request api.Exec, listener api.Listener) (sessions.Step, error) {
	return r.perform(ctx, session, execCall(request), listener)
}

func execCall(request api.Exec) call {
	c := call{Caller: request.Caller, state: request.State, act: runCode(request.Timeout()), text: request.Source()}
	c.draft, c.invalid = draftExec(request)
	c.options = fmt.Sprint(request.Subshell, request.Timeout())
	c.edited = func(text string) call {
		request.Code, request.CodeBase64 = text, nil
		return execCall(request)
	}
	return c
}

func draftExec(request api.Exec) (sessions.Record, error) {
	return sessions.Record{Kind: sessions.KindExec, Lang: cmp.Or(request.Lang, guest.Shell), Command: request.Source(), Subshell: request.Subshell, Agent: sessions.Agent(request.Agent)}, request.Check()
}

// runCode is the action that runs an attempt's command.
func runCode(timeout time.Duration) action {
	return func(interrupt context.Context, a *attempt) error {
		command := guest.Command{ID: rand.Text(), Lang: a.Lang, Code: a.Command, Name: fmt.Sprint("step ", a.Number), Timeout: timeout}
		command.MaxOutput = int(a.sandbox.config.MaxOutput)
		if a.Subshell && a.Lang == guest.Shell {
			command.Code = "(eval " + guest.Quote(a.Command) + ")"
		}
		ctx, cancel := context.WithCancelCause(context.Background())
		defer cancel(nil)
		giveUpAfter := func(wait time.Duration) {
			timer := time.AfterFunc(wait, func() { cancel(errSilent) })
			context.AfterFunc(ctx, func() { timer.Stop() })
		}
		if timeout > 0 {
			giveUpAfter(timeout + stopGrace)
		}
		defer context.AfterFunc(interrupt, func() {
			giveUpAfter(stopGrace)
			_ = a.sandbox.Guest().Interrupt(ctx, command.ID) // a failure shows in Exec
		})()

		result, err := a.sandbox.Guest().Exec(ctx, command, func(piece guest.Output) {
			stream := sessions.StreamName(piece.Stream)
			if piece.Cut == 0 {
				a.print(stream, piece.Data)
				return
			}
			a.emit(stream, a.redactor(stream).Cut())
			if a.output.Cut(stream, piece.Cut); stream != sessions.Background {
				a.hit(sessions.LimitOutput, "the step reached its output limit of %s, so only the start and end are kept; `new --max-output` sets it", size(a.sandbox.config.MaxOutput))
			}
			a.listener.Print(sessions.Chunk{Stream: stream, Data: sessions.CutMarker(piece.Cut)})
		})
		if err != nil {
			return err
		}
		a.ExitCode, a.TimedOut, a.Interrupted = &result.ExitCode, result.TimedOut, result.Interrupted
		a.Duration, a.Dir, a.Notices = result.Duration, result.Dir, append(a.Notices, result.Notices...)
		if result.TimedOut {
			a.hit(sessions.LimitTime, "the step timed out after %s; allow longer with --timeout", timeout)
		}
		a.takeResults(result.Results)
		return nil
	}
}
