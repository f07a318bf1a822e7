package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

// machineFailure is an error for which the machine is to blame, and not the store.
type machineFailure struct{ error }

func (f machineFailure) Unwrap() error { return f.error }

// runAndCapture does the first two stages. With no machine, the files and processes are the parent's.
func (a *Attempt) runAndCapture(ctx context.Context, batch *store.Batch) (c machine.Capture, err error) {
	if err = a.mountShared(ctx); err == nil {
		err = a.Run(ctx, a)
	}
	if why, ok := errors.AsType[Interruption](context.Cause(ctx)); ok && a.Interrupted {
		a.Notices = append(a.Notices, string(why))
	}
	if a.Machine == nil {
		c.Tree, c.Inspector = a.parent.Tree, inspect.New(context.Background(), batch, a.secrets)
		if err == nil {
			c.Running, err = a.parent.LoadRunning(batch)
		}
		return c, err
	}
	if err != nil {
		return c, machineFailure{err}
	}
	if c, err = a.Machine.Capture(batch); err != nil && (errors.As(err, new(machine.Fault)) || a.Machine.Died() != nil) {
		err = machineFailure{err}
	}
	return c, err
}

// captureFailed ends a step whose machine failed. It keeps the output so far, and the files and snapshot from before it.
func (a *Attempt) captureFailed(batch *store.Batch, cause error) (c machine.Capture, err error) {
	cause = cmp.Or(a.Machine.Died(), cause)
	c = a.Machine.CaptureFailed(cause)
	c.Inspector = inspect.New(context.Background(), batch, a.secrets)
	a.ExitCode, a.Interrupted, a.Duration = nil, true, time.Since(a.Started)
	a.Notices = append(a.Notices, fmt.Sprintf("the machine failed during this step, whose changes are lost: %v", cause))
	if c.Snapshot != nil {
		c.Running, err = a.parent.LoadRunning(batch)
	}
	return c, err
}

// describe completes and redacts the record, and puts in the batch all that it refers to.
func (a *Attempt) describe(batch *store.Batch, c machine.Capture) (err error) {
	a.noteBreaches(c.Breaches)
	a.Notices = slices.Concat(c.Notices, a.Notices, denialNotices(c.Requests))
	a.redact()
	a.Tree, a.HasFiles, a.Shared = c.Tree, true, a.sharedViews()
	for _, data := range a.staged.Map {
		if _, err := batch.Put(data); err != nil {
			return err
		}
	}
	if a.Output, err = a.output.Store(batch); err != nil {
		return err
	}
	if err := a.keepArguments(batch); err != nil {
		return err
	}
	if a.Results, err = sessions.StoreResults(batch, a.results); err != nil {
		return err
	}
	// The parent's state is handed on if the step brought none, so that finding it never walks the history.
	a.Record.State = a.parent.State
	if len(a.State) > 0 && string(a.State) != "null" {
		if a.Record.State, err = sessions.StoreState(batch, a.Number, a.State); err != nil {
			return err
		}
	}

	trace := sessions.Trace{Source: "host", Read: c.Read, Requests: c.Requests, RequestsOmitted: c.RequestsOmitted}
	if a.Machine != nil {
		trace.Source = a.Machine.Info.TraceSource
	}
	if trace.Files, err = sessions.Changes(batch, a.parent.Tree, c.Tree, c.Moved); err != nil {
		return err
	}
	if a.Machine != nil {
		trace.Commands, trace.CommandsOmitted, trace.HasCommands = c.Commands, c.CommandsOmitted, c.HasCommands
	}
	if a.Machine != nil && a.Kind != sessions.KindStart { // whose files were copied in, or were there from the boot
		trace.WritersUnknown = len(slices.DeleteFunc(a.Machine.NameWriters(c, trace.Files), a.session.Config.IsHousekeeping))
	}
	before, err := a.parent.LoadRunning(batch)
	if err != nil {
		return err
	}
	trace.Started, trace.Ended = without(c.Running, before), without(before, c.Running)
	trace = trace.With(a.sharedTrace())
	if err := errors.Join(a.SetTrace(batch, a.session.Config.FoldHousekeeping(trace)), a.SetRunning(batch, c.Running)); err != nil {
		return err
	}
	// Shared files that others have written since the parent are in no trace, but are scanned too.
	for _, view := range a.Shared {
		before, _ := a.parent.ViewOf(view.Path, view.Space)
		for change, err := range tree.Diff(tree.Open(batch, before.Files), tree.Open(batch, view.Files)) {
			if err != nil {
				return err
			}
			trace.Files = append(trace.Files, sessions.FileChange{Path: path.Join(view.Path, change.Path), After: change.After})
		}
	}
	if a.Base != nil {
		c.Inspector.Inherit(a.Base.Masks)
	}
	// An agent's own files are masked like any others. Their findings only repeat what its steps have shown.
	err = c.Inspector.Flag(&a.Record, trace)
	a.Findings = slices.DeleteFunc(a.Findings, func(f sessions.Finding) bool { return a.session.Config.IsHousekeeping(f.Path) })
	return err
}

func without(all, others sessions.Running) sessions.Running {
	return sessions.Running{Processes: difference(all.Processes, others.Processes), Ports: difference(all.Ports, others.Ports)}
}

func difference[T comparable](all, others []T) []T {
	drop := make(map[T]bool, len(others))
	for _, item := range others {
		drop[item] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return drop[item] })
}
