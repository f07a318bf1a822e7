package service

import (
	"context"
	"os"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// The operations that the recorder carries out.
func init() {
	defineStep(api.ExecRoute, (*recorder.Recorder).Exec)
	defineStep(api.ReadRoute, (*recorder.Recorder).Read)
	defineStep(api.WriteRoute, (*recorder.Recorder).Write)
	defineStep(api.EditRoute, (*recorder.Recorder).Edit)
	defineStep(api.ListRoute, (*recorder.Recorder).List)
	defineStep(api.PutRoute, (*recorder.Recorder).Put)
	defineStep(api.RepeatRoute, (*recorder.Recorder).Repeat)
	delegate(api.RestoreRoute, (*recorder.Recorder).Restore)
	delegate(api.TrialRoute, (*recorder.Recorder).Trial)
	delegate(api.TryRoute, (*recorder.Recorder).Try)

	define(api.NewRoute, func(c call, in api.NewSession) (jsonview.Session, error) {
		return sessionView(c.recorder.New(c.ctx, in, c.listener))
	})
	define(api.BranchRoute, branch)
	define(api.PrepareRoute, func(c call, _ api.None) (api.Prepared, error) { return c.recorder.Prepare(c.ctx, c.target) })
	define(api.StopRoute, func(c call, _ api.None) (jsonview.Session, error) {
		return sessionView(c.recorder.Stop(c.ctx, c.target))
	})
	define(api.RemoveRoute, func(c call, _ api.None) (jsonview.Session, error) {
		return sessionView(c.recorder.Remove(c.ctx, c.target))
	})
	define(api.InterruptRoute, func(c call, _ api.None) (reply api.Interrupted, err error) {
		reply.Interrupted, err = c.recorder.Interrupt(c.ctx, c.target)
		return reply, err
	})
	define(api.StatusRoute, func(c call, _ api.None) (api.Status, error) {
		return api.Status{PID: os.Getpid(), Machines: c.recorder.Machines(), StoreFormat: store.FormatVersion}, nil
	})

	define(api.MarkRoute, func(c call, in api.Mark) (jsonview.Session, error) { return sessionView(c.recorder.Mark(c.target, in)) })
	define(api.TagRoute, func(c call, in api.Tag) (jsonview.Step, error) {
		return c.earlierStep(c.recorder.Tag(c.target, in.Name))
	})
	define(api.NoteRoute, func(c call, in api.Note) (jsonview.Step, error) {
		return c.earlierStep(c.recorder.Note(c.target, in.Text))
	})
	define(api.ShownRoute, func(c call, in api.Shown) (api.None, error) {
		return api.None{}, c.recorder.SetShown(c.target, in.Text)
	})

	define(api.BreakpointsRoute, func(c call, _ api.None) ([]api.Breakpoints, error) { return c.recorder.Breakpoints() })
	define(api.PauseRoute, func(c call, in api.Pause) (api.Breakpoints, error) { return c.recorder.Pause(c.target, in) })
	define(api.BreakRoute, func(c call, in sessions.Condition) (api.Breakpoints, error) { return c.recorder.Break(c.target, in) })
	define(api.ClearRoute, func(c call, in api.Clear) (api.Breakpoints, error) { return c.recorder.Clear(c.target, in) })
	define(api.DecideRoute, func(c call, in api.Decide) (api.Decided, error) {
		return c.decided(c.recorder.Decide(c.ctx, c.target, in))
	})
	define(api.AskRoute, func(c call, in api.Ask) (api.Decided, error) {
		return c.decided(c.recorder.Ask(c.ctx, c.target, in, c.listener))
	})

	define(api.ImportRoute, importBundle)
	define(api.PullRoute, pull)
	define(api.DeleteUploadRoute, func(c call, _ api.None) (api.None, error) { return api.None{}, c.recorder.DeleteUpload(c.target) })
	define(api.GCRoute, func(c call, in api.GC) (api.Collected, error) { return c.recorder.GC(c.ctx, in, c.listener) })
	define(api.BudgetRoute, func(c call, in api.Budget) (api.None, error) { return api.None{}, c.recorder.SetBudget(in) })
	define(api.RepairRoute, func(c call, _ api.None) (api.Repaired, error) { return c.recorder.Repair(c.ctx, c.listener) })
	define(api.DeleteSnapshotRoute, func(c call, _ api.None) (jsonview.Step, error) {
		return c.earlierStep(c.recorder.DeleteSnapshot(c.ctx, c.target, c.listener))
	})
}

// method is the usual shape of a recorder's method.
type method[Request, Reply any] = func(r *recorder.Recorder, ctx context.Context, target string, request Request, listener api.Listener) (Reply, error)

func delegate[Request, Reply any](route api.Route[Request, Reply], run method[Request, Reply]) {
	define(route, func(c call, in Request) (Reply, error) { return run(c.recorder, c.ctx, c.target, in, c.listener) })
}

// defineStep defines an operation that records a step.
func defineStep[Request any](route api.Route[Request, jsonview.Step], record method[Request, sessions.Step]) {
	define(route, func(c call, in Request) (jsonview.Step, error) {
		return c.newStep(record(c.recorder, c.ctx, c.target, in, c.listener))
	})
}

func branch(c call, in api.Branch) (jsonview.Session, error) {
	branch, err := sessionView(c.recorder.Branch(c.ctx, c.target, in, c.listener))
	if err == nil {
		branch.State, err = c.recorder.State(branch.Head)
	}
	return branch, err
}

func importBundle(c call, in api.Import) (api.Imported, error) {
	report, err := c.recorder.Import(c.ctx, in)
	imported := api.Imported{Warnings: jsonview.List(report.Warnings)}
	for _, one := range report.Sessions {
		imported.Sessions = append(imported.Sessions, api.ImportedSession{Session: jsonview.NewSession(one.Session), Existed: one.Existed, StepsAdded: one.Added})
	}
	return imported, err
}

func pull(c call, in api.Pull) (reply []api.PulledSession, err error) {
	pulled, err := c.recorder.Pull(c.ctx, in, c.listener)
	for _, one := range pulled {
		view := api.PulledSession{ImportedSession: api.ImportedSession{Session: jsonview.NewSession(one.Session), Existed: one.Existed, StepsAdded: one.Added}}
		if one.Wanted != "" {
			view.Wanted, view.Apart = one.Wanted, one.Apart
		}
		reply = append(reply, view)
	}
	return reply, err
}

func sessionView(session sessions.Session, err error) (jsonview.Session, error) {
	session.MaskText()
	return jsonview.NewSession(session), err
}

// newStep answers the call that made a step. Its credentials are as they were printed, but it shows no secret.
func (c call) newStep(step sessions.Step, err error) (jsonview.Step, error) {
	if err != nil {
		return jsonview.Step{}, err
	}
	return jsonview.NewStep(c.store.Masked(sessions.MaskSecrets), step, jsonview.Page{})
}

// earlierStep answers a call about a step that was there before, and so masks as a read does.
func (c call) earlierStep(step sessions.Step, err error) (jsonview.Step, error) {
	if err != nil {
		return jsonview.Step{}, err
	}
	step.MaskText()
	return jsonview.NewStep(c.masked(), step, jsonview.Page{})
}

func (c call) decided(step sessions.Step, err error) (api.Decided, error) {
	if err != nil || step.ID == "" {
		return api.Decided{}, err
	}
	view, err := c.newStep(step, nil)
	return api.Decided{Step: &view}, err
}
