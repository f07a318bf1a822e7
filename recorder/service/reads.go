package service

import (
	"cmp"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

const defaultOutputPart = 1 << 20

// The operations that show sessions and steps.
func init() {
	defineRead(api.SessionsRoute, func(c call, _ api.None) ([]jsonview.Session, error) {
		all, err := c.masked().Sessions()
		return jsonview.NewSessions(all), err
	})
	defineRead(api.SessionRoute, func(c call, _ api.None) (jsonview.Session, error) {
		return sessionView(sessions.Find(c.masked(), c.target))
	})
	defineRead(api.LogRoute, listSteps(jsonview.NewPartialLog))
	defineRead(api.StepsRoute, listSteps(jsonview.NewTimeline))
	defineRead(api.StepRoute, atStep(showStep))
	defineRead(api.SummaryRoute, atStep(func(_ call, at view, _ api.None) (jsonview.Summary, error) { return jsonview.Summarize(at.Step), nil }))
	defineRead(api.OutputRoute, atStep(readOutput))
	defineRead(api.StateRoute, atStep(func(c call, at view, _ api.None) (api.HarnessState, error) {
		state, err := jsonview.NewState(c.store, at.Step.Record) // a harness resumes from it, so it is exact
		return api.HarnessState{State: state}, err
	}))
	defineRead(api.SnapshotsRoute, func(c call, in api.Snapshots) ([]store.SnapshotCost, error) {
		return recorder.SnapshotCosts(c.ctx, c.store, in.Sessions)
	})
}

// masked is the store with its secrets and credentials masked.
func (c call) masked() sessions.Reader { return c.store.Masked(sessions.MaskAll) }

// view is a step, with the reader through which to look at it.
type view struct {
	sessions.Position
	reader sessions.Reader
}

func (c call) resolve(masking sessions.Masking) (at view, err error) {
	at.reader = c.store.Masked(masking)
	at.Position, err = sessions.Resolve(at.reader, c.target)
	return at, err
}

// atStep makes an operation of one whose target is a ref, and which masks all that it can.
func atStep[Request, Reply any](run func(call, view, Request) (Reply, error)) func(call, Request) (Reply, error) {
	return func(c call, in Request) (reply Reply, err error) {
		at, err := c.resolve(sessions.MaskAll)
		if err != nil {
			return reply, err
		}
		return run(c, at, in)
	}
}

func unlessRevealed(reveal bool, masking sessions.Masking) sessions.Masking {
	if reveal {
		return sessions.Exact
	}
	return masking
}

func listSteps[Reply any](load func(_ sessions.Reader, _ sessions.Session, from, to int) (Reply, error)) func(call, api.Range) (Reply, error) {
	return func(c call, in api.Range) (reply Reply, err error) {
		if in.From < 0 || in.Limit < 0 {
			return reply, invalid("from and limit must not be negative")
		}
		session, err := sessions.Find(c.masked(), c.target)
		if err != nil {
			return reply, err
		}
		from := min(max(in.From, 1), session.Steps+1)
		count := min(cmp.Or(in.Limit, session.Steps), session.Steps+1-from)
		return load(c.masked(), session, from, from+count-1)
	}
}

func showStep(_ call, at view, in api.Paging) (jsonview.Step, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return jsonview.Step{}, invalid("offset and limit must not be negative")
	}
	return jsonview.NewStep(at.reader, at.Step, jsonview.Page(in))
}

func readOutput(_ call, at view, in api.OutputRange) (jsonview.OutputPart, error) {
	output := at.Step.Output
	stream, ok := map[string]sessions.Stream{"": output.Stdout, "stdout": output.Stdout, "stderr": output.Stderr, "background": output.Background}[in.Stream]
	if !ok {
		return jsonview.OutputPart{}, invalid("there is no stream %q: choose stdout, stderr or background", in.Stream)
	} else if in.Limit < 0 || in.Limit > api.MaxRead {
		return jsonview.OutputPart{}, invalid("the limit must be from 1 to %d bytes", api.MaxRead)
	}
	return jsonview.NewOutputPart(at.reader, stream, in.Offset, cmp.Or(in.Limit, defaultOutputPart))
}

func invalid(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}
