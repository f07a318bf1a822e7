package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// StepActions returns what can be done with a step on any screen. If there is
// no step to act on, missing says why.
func (e *Env) StepActions(at sessions.Position, missing string) []ui.Action {
	on := func(binding *keys.Binding, do func(sessions.Position)) ui.Action {
		return ui.On(binding, func() { do(at) }).Unless(missing != "", missing)
	}
	lifeless := !at.Step.HasFiles
	const noMachine = "This step was not run in a sandbox: `stepwind rerun` gives it a machine"
	return []ui.Action{
		on(keys.Restore, e.restore).Unless(lifeless, noMachine),
		on(keys.Branch, e.Branch).Unless(lifeless, noMachine),
		on(keys.Run, e.Run).Unless(lifeless, noMachine),
		on(keys.Retry, e.retry).Unless(lifeless, noMachine),
		on(keys.Amend, e.amend).Unless(at.Step.Kind != sessions.KindExec, "This step ran no command").Unless(lifeless, noMachine),
		on(keys.Attach, e.attach).Unless(at.Session.Config.Agent == nil, "This session has no agent inside: `stepwind agent` records one"),
		on(keys.Shell, e.shell).Unless(lifeless, noMachine),
		ui.On(keys.InterruptStep, func() { e.interrupt(at.Session) }).Unless(e.Catalog.Running(at.Session.ID) == nil, "This session is running no step"),
		on(keys.Mark, e.mark),
		on(keys.Compare, e.compare),
		on(keys.Report, e.report),
		on(keys.CopyRef, func(at sessions.Position) { e.Copy(ui.TextExport(at.String(), "", at.String())) }),
	}
}

func (e *Env) restore(at sessions.Position) {
	e.prepare(at)
	question := "The machine goes back to how this step left it."
	switch later := at.Session.Steps - at.Step.Number; {
	case later == 1:
		question += fmt.Sprintf(" Step %d is kept, as another session.", at.Session.Steps)
	case later > 1:
		question += fmt.Sprintf(" Steps %d to %d are kept, as another session.", at.Step.Number+1, at.Session.Steps)
	}
	e.Confirm("Restore "+at.String(), question+memoryCaveat(at.Step), "restore", func() {
		var restored api.Restored
		e.revive("Restoring "+at.String(), func(ctx context.Context, how api.Revive, listener api.Listener) (err error) {
			restored, err = e.Client.Restore(ctx, at.String(), how, listener)
			return err
		}, func() {
			news := "Restored " + at.String()
			if restored.FilesOnly {
				news += ", files only"
			}
			if restored.KeptAs != nil {
				news += "; the later steps are kept as " + *restored.KeptAs
			}
			e.ShowStep(at.Session.ID, Head)
			e.Say(news)
		})
	})
}

// Branch asks for a name, and starts a session at a step.
func (e *Env) Branch(at sessions.Position) {
	e.prepare(at)
	e.Ask(ui.Prompt{
		Title: "Branch from " + at.String(),
		Help:  "The name of a new session that goes on from this step." + memoryCaveat(at.Step),
		Value: at.BranchName(e.Catalog.taken),
		Accept: func(name string) error {
			if err := e.Catalog.CheckFree(name); err != nil {
				return err
			}
			e.branchAs(at, name, func() {
				e.Say(fmt.Sprintf("Branched %s from %s: %s runs code in it, %s opens a shell", name, at, keys.Run, keys.Shell))
			})
			return nil
		},
	})
}

func (e *Env) branchAs(at sessions.Position, name string, done func()) {
	e.revive("Branching from "+at.String(), func(ctx context.Context, how api.Revive, listener api.Listener) error {
		_, err := e.Client.Branch(ctx, at.String(), api.Branch{Name: name, Revive: how}, listener)
		return err
	}, func() {
		e.ShowNamed(name)
		done()
	})
}

// revive brings a step's machine back. If its memory will not come, it says
// why and offers the files alone.
func (e *Env) revive(label string, do func(context.Context, api.Revive, api.Listener) error, done func()) {
	job := func(how api.Revive) Job {
		return func(ctx context.Context, listener api.Listener) error { return do(ctx, how, listener) }
	}
	e.Attempt(label, job(api.Revive{}), func(err error) {
		switch {
		case err == nil:
			done()
		case errors.Is(err, api.ReasonNeedsFilesOnly):
			e.Confirm(label+" failed", err.Error()+"\n\nStart a fresh machine with this step's files instead?", "files only", func() {
				e.Change(label, job(api.Revive{FilesOnly: true}), done)
			})
		default:
			e.Fail(err)
		}
	})
}

func memoryCaveat(step sessions.Step) string {
	if step.Snapshot == sessions.SnapshotFiles {
		return " Only its files were kept: processes and variables will not come back."
	}
	return ""
}
