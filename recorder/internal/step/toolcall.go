package step

import (
	"cmp"
	"context"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/object"
)

// Observed is a step that a resident agent has made by itself, so that only its capture is left.
// Describe is called when the step runs, and its secrets must be out of the arguments that it returns.
func Observed(describe func(context.Context, *Attempt) (d importer.Described, arguments string, err error)) Action {
	return func(ctx context.Context, a *Attempt) error {
		d, arguments, err := describe(ctx, a)
		if err != nil {
			return err
		}
		d.Parent, d.Number, d.Dir, d.Notices = a.Parent, a.Number, cmp.Or(d.Dir, a.session.Config.WorkDir), append(d.Notices, a.Notices...)
		a.Record = d.Record
		a.Print(sessions.Stdout, []byte(d.Stdout))
		a.Print(sessions.Stderr, []byte(d.Stderr))
		if a.Kind == sessions.KindMessage {
			return nil
		}
		if a.staged.Map == nil {
			a.staged = staging{object.Map{}, a.pipeline.Store}
		}
		if a.Call.Arguments, err = blob.Store(a.staged, []byte(arguments)); err == nil {
			a.Call.Replay, err = d.Action.Store(a.staged)
		}
		return err
	}
}
