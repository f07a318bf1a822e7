package step

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// StopGrace is how long a guest has to end a command after its timeout or an
// interrupt. A guest that overruns it is taken for dead.
const StopGrace = 30 * time.Second

// Exec is the call that runs code.
func Exec(request api.Exec) Call {
	c := Call{Invalid: request.Check(), Text: request.Source(), options: fmt.Sprint(request.Subshell, request.Timeout())}
	c.Kind, c.Lang, c.Command, c.Subshell = sessions.KindExec, cmp.Or(request.Lang, guest.Shell), request.Source(), request.Subshell
	c.Run = runCode(c.Lang, c.Command, request.Timeout())
	c.Edited = func(text string) Call {
		request.Code, request.CodeBase64 = text, nil
		return Exec(request)
	}
	return c.from(api.Harness{Caller: request.Caller, State: request.State, Agent: request.Agent})
}

func runCode(lang, code string, timeout time.Duration) Action {
	return func(interrupt context.Context, a *Attempt) error {
		command := guest.Command{ID: rand.Text(), Lang: lang, Code: code, Name: fmt.Sprint("step ", a.Number), Timeout: timeout}
		command.MaxOutput = int(a.Machine.Config.MaxOutput)
		if a.Subshell && lang == guest.Shell {
			command.Code = "(eval " + guest.Quote(code) + ")"
		}
		ctx, cancel := context.WithCancelCause(context.Background())
		defer cancel(nil)
		giveUpAfter := func(wait time.Duration) {
			timer := time.AfterFunc(wait, func() { cancel(machine.ErrSilent) })
			context.AfterFunc(ctx, func() { timer.Stop() })
		}
		if timeout > 0 {
			giveUpAfter(timeout + StopGrace)
		}
		defer context.AfterFunc(interrupt, func() {
			giveUpAfter(StopGrace)
			_ = a.Machine.Guest().Interrupt(ctx, command.ID) // a failure shows in Exec
		})()

		result, err := a.Machine.Guest().Exec(ctx, command, func(piece guest.Output) {
			stream := sessions.StreamName(piece.Stream)
			if piece.Cut == 0 {
				a.Print(stream, piece.Data)
				return
			}
			a.emit(stream, a.redactor(stream).Cut())
			a.output.Cut(stream, piece.Cut)
			if stream != sessions.Background {
				a.hit(sessions.LimitOutput, "the step reached its output limit of %s, so only the start and end are kept; `new --max-output` sets it", size(a.Machine.Config.MaxOutput))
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
