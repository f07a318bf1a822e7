package recorder

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Repeat does a stored step again, as a session's next one.
func (r *Recorder) Repeat(ctx context.Context, session string, request api.Repeat, listener api.Listener) (sessions.Step, error) {
	original, err := r.store.Step(request.Step)
	if err != nil {
		return sessions.Step{}, err
	}
	if original.Kind == sessions.KindStart || len(request.Command) > sessions.MaxCommand {
		return sessions.Step{}, sessions.Errorf(sessions.ErrInvalid, "step 0 cannot be repeated, nor a command be longer than %d bytes", sessions.MaxCommand)
	}
	draft := sessions.Record{
		Kind: original.Kind, Lang: original.Lang, Command: cmp.Or(request.Command, original.Command), Subshell: original.Subshell, Agent: original.Agent, Notices: request.Notices,
		Call: sessions.Call{ID: original.Call.ID, Tool: original.Call.Tool, Replay: original.Call.Replay},
	}
	if request.Command == "" {
		draft.Call.Arguments, draft.Call.Refused = original.Call.Arguments, original.Call.Refused
	}

	var parts []action
	if request.Upload != "" {
		parts = append(parts, r.unpackAtRoot(request.Upload))
	}
	if len(request.Remove) > 0 {
		parts = append(parts, runInstead(sessions.Record{Lang: guest.Shell, Command: "command rm -f -- " + guest.Quote(request.Remove...)}, api.DefaultTimeout))
	}
	if request.Run != nil {
		code, err := draftExec(*request.Run)
		if err != nil {
			return sessions.Step{}, err
		}
		parts = append(parts, runInstead(code, request.Run.Timeout()))
	}
	return r.record(ctx, session, draft, listener, func(ctx context.Context, a *attempt) error {
		for _, part := range parts {
			if err := part(ctx, a); err != nil || a.ExitCode != nil && *a.ExitCode != 0 {
				return err
			}
		}
		if request.Output != "" {
			a.print(sessions.Stdout, []byte(request.Output))
		}
		if request.Failure != "" {
			a.fail(request.Failure)
		}
		return nil
	})
}

func (a *attempt) fail(reason string) {
	a.ExitCode = new(1)
	a.print(sessions.Stderr, []byte(reason+"\n"))
}

func (r *Recorder) unpackAtRoot(upload string) action {
	return func(_ context.Context, a *attempt) error {
		archive, err := r.uploads.open(upload)
		if err != nil {
			return err
		}
		defer archive.Close()
		_, err = a.extract(archive, api.Put{Path: "/"})
		a.ExitCode, a.Duration = new(0), time.Since(a.Started)
		if refusal, ok := errors.AsType[*guest.FileError](err); ok {
			a.fail(refusal.Message)
			return nil
		}
		return err
	}
}

// runInstead runs other code than the command that the step shows.
func runInstead(code sessions.Record, timeout time.Duration) action {
	return func(ctx context.Context, a *attempt) error {
		lang, command := a.Lang, a.Command
		defer func() { a.Lang, a.Command = lang, command }()
		a.Lang, a.Command = code.Lang, a.secrets().Restore(code.Command)
		return runCode(timeout)(ctx, a)
	}
}
