package step

import (
	"cmp"
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Repeat does a stored step again. The archive is the request's upload, or nil if it has none.
func Repeat(original sessions.Step, request api.Repeat, archive *uploads.File) (d Draft, err error) {
	if original.Kind == sessions.KindStart || len(request.Command) > sessions.MaxCommand {
		return d, invalid("step 0 cannot be repeated, nor a command be longer than %d bytes", sessions.MaxCommand)
	}
	d.Record = sessions.Record{
		Kind: original.Kind, Lang: original.Lang, Command: cmp.Or(request.Command, original.Command), Subshell: original.Subshell, Agent: original.Agent, Notices: request.Notices,
		Call: sessions.Call{ID: original.Call.ID, Tool: original.Call.Tool, Replay: original.Call.Replay},
	}
	if request.Command == "" {
		d.Call.Arguments, d.Call.Refused = original.Call.Arguments, original.Call.Refused
	}

	var parts []Action
	if archive != nil {
		parts = append(parts, func(_ context.Context, a *Attempt) error {
			_, err := a.extract(archive.Reader(), api.Put{Path: "/"})
			return a.EndFileStep(err)
		})
	}
	if len(request.Remove) > 0 {
		parts = append(parts, runStored(api.Exec{Code: "command rm -f -- " + guest.Quote(request.Remove...)}))
	}
	if request.Run != nil {
		parts, err = append(parts, runStored(*request.Run)), request.Run.Check()
	}
	d.Run = func(ctx context.Context, a *Attempt) error {
		for _, part := range parts {
			if err := part(ctx, a); err != nil || a.ExitCode != nil && *a.ExitCode != 0 {
				return err
			}
		}
		a.Print(sessions.Stdout, []byte(request.Output))
		if request.Failure != "" {
			a.fail(1, request.Failure)
		}
		return nil
	}
	return d, err
}

// runStored runs code that was stored, and so had its secrets redacted.
func runStored(code api.Exec) Action {
	return func(ctx context.Context, a *Attempt) error {
		return runCode(cmp.Or(code.Lang, guest.Shell), a.secrets.Restore(code.Source()), code.Timeout())(ctx, a)
	}
}
