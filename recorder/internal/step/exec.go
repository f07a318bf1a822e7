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
	if request.Cache {
		c.Cache, c.timeout = CacheAll, request.Timeout()
	}
	c.Edited = func(text string) Call {
		request.Code, request.CodeBase64 = text, nil
		return Exec(request)
	}
	return c.from(api.Harness{Caller: request.Caller, State: request.State, Agent: request.Agent})
}

func runCode(lang, code string, timeout time.Duration) Action {
	return func(interrupt context.Context, a *Attempt) error {
		command := guest.Command{Lang: lang, Code: code, Timeout: timeout}
		if a.Subshell && lang == guest.Shell {
			command.Code = "(eval " + guest.Quote(code) + ")"
		}
		result, err := a.exec(interrupt, command, a.Take)
		a.takeResults(result.Results)
		return err
	}
}

// exec runs a command in one of the guest's interpreters, and notes how it ended.
func (a *Attempt) exec(interrupt context.Context, command guest.Command, output func(guest.Output)) (guest.Result, error) {
	command.ID, command.Name, command.MaxOutput = rand.Text(), fmt.Sprint("step ", a.Number), int(a.Machine.Config.MaxOutput)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	giveUpAfter := func(wait time.Duration) {
		timer := time.AfterFunc(wait, func() { cancel(machine.ErrSilent) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
	if command.Timeout > 0 {
		giveUpAfter(command.Timeout + StopGrace)
	}
	defer context.AfterFunc(interrupt, func() {
		giveUpAfter(StopGrace)
		_ = a.Machine.Guest().Interrupt(ctx, command.ID) // a failure shows in Exec
	})()

	result, err := a.Machine.Guest().Exec(ctx, command, output)
	if err != nil {
		return result, err
	}
	a.ExitCode, a.TimedOut, a.Interrupted = &result.ExitCode, result.TimedOut, result.Interrupted
	a.Duration, a.Dir, a.Notices = result.Duration, result.Dir, append(a.Notices, result.Notices...)
	if result.TimedOut {
		a.hit(sessions.LimitTime, "the step timed out after %s; allow longer with --timeout", command.Timeout)
	}
	return result, nil
}
