// Package step makes steps. Every kind goes through one pipeline: run, capture,
// describe, commit and snapshot. A kind supplies only its Action.
//
// A step is the interval between two captures. It ends when its Action returns,
// which for a command is at its exit, but may be for any reason.
package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/metrics"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/store"
)

// An Action does a step's work and fills in how it ended. Cancelling the
// context asks it to stop. It fails only if the machine does.
type Action func(context.Context, *Attempt) error

// Draft is a step that has yet to run.
type Draft struct {
	sessions.Record
	Run Action
	// State is the harness's own, and has been checked.
	State json.RawMessage
	// Key, if it has a name, is stored with the step.
	Key store.Key
	// Path is the one file or directory that the step is about, if there is one.
	Path string
	// SharesSnapshot says that Run leaves the machine alone, so that the step has its parent's files and memory.
	SharesSnapshot bool
	// Base is the earlier step 0 from which this one's machine had some of its files.
	Base *sessions.Record
	// FollowsSnapshot lets such a step be recorded while its parent's snapshot is still pending.
	FollowsSnapshot bool
	// Inputs are what the step depends on besides its command, such as its user. They are stored as its call's arguments.
	Inputs map[string]string
	// arguments are those of a write or an edit, as its request names them.
	arguments map[string]string
}

// NeedsMachine is false for a step that shares its parent's snapshot, as one on a shared path does.
func (d Draft) NeedsMachine(config sessions.Config) bool {
	i, _ := sharedAt(config, d.Path)
	return i < 0 && !d.SharesSnapshot
}

// Interruption, as the cause of a cancelled context, is told in the step's notices.
type Interruption string

func (i Interruption) Error() string { return string(i) }

// Pipeline holds what all of a store's steps need. It is safe for concurrent use.
type Pipeline struct {
	Store    *store.Store
	Saver    *snapshot.Saver
	Keyring  *keyring.Keyring
	Metrics  *metrics.Set
	database sharedDatabase
}

// Attempt is a step under way. One of Commit, Preview and Outcome runs it.
type Attempt struct {
	Draft
	// Machine is nil if the draft needs none.
	Machine *machine.Machine
	// Trying is set in a preview, which no client is waiting for.
	Trying bool

	pipeline  *Pipeline
	session   sessions.Session
	parent    sessions.Step
	listener  api.Listener
	secrets   *secret.Set
	redactors [sessions.Background + 1]*secret.Redactor
	output    sessions.OutputBuilder
	results   []sessions.Result
	mounts    []*mount
	staged    staging
}

// Begin readies a draft as the step after another. Step 0 comes after none.
func (p *Pipeline) Begin(draft Draft, after sessions.Position, m *machine.Machine, listener api.Listener) *Attempt {
	a := &Attempt{Draft: draft, Machine: m, pipeline: p, session: after.Session, parent: after.Step, listener: listener}
	a.Started = time.Now()
	if draft.Kind != sessions.KindStart {
		a.Parent, a.Number = after.Step.ID, after.Step.Number+1
	}
	var err error
	if m != nil {
		a.secrets = m.Secrets
	} else if a.secrets, err = p.Keyring.Secrets(after.Session.Config); err != nil {
		listener.Say(err.Error())
	}
	return a
}

// A Placement puts a new step in the store, within the transaction that makes its data durable.
type Placement func(*store.Tx, store.NewStep) (sessions.Step, error)

// Append is the Placement that makes the step its session's head.
func (a *Attempt) Append(tx *store.Tx, step store.NewStep) (sessions.Step, error) {
	if a.Machine == nil && !a.FollowsSnapshot {
		return tx.AppendAside(a.session.ID, step)
	}
	return tx.Append(a.session.ID, step)
}

// Commit runs the step and makes it durable. The machine is left paused, so that the
// caller can answer before it calls save, which takes the snapshot and must come before
// any other use of the machine. A machine that failed, or whose step could not be stored, is closed instead.
func (a *Attempt) Commit(ctx context.Context, place Placement) (step sessions.Step, save func(), err error) {
	p, began := a.pipeline, time.Now()
	batch := p.Store.Batch()
	defer batch.Close()
	c, err := a.runAndCapture(ctx, batch)
	failed := errors.As(err, new(machineFailure)) && a.Kind != sessions.KindStart
	if failed {
		p.Metrics.Failed(metrics.Recorder, "machine_failed")
		var allowGC func()
		cause := err
		if allowGC, err = p.Store.Hold(); err == nil { // until the step has taken over the machine's last snapshot
			defer allowGC()
			c, err = a.captureFailed(batch, cause)
		}
	}
	if err == nil {
		err = a.describe(batch, c)
	}
	if err == nil {
		err = batch.Commit(func(tx *store.Tx) (err error) {
			if step, err = place(tx, store.NewStep{Record: a.Record, Snapshot: sessions.SnapshotPending, Bytes: batch.Bytes()}); err != nil {
				return err
			}
			if a.Machine != nil || a.FollowsSnapshot {
				p.Saver.Expect(step.ID) // before anyone can see the step
			}
			if a.Key.Name == "" {
				return nil
			}
			return tx.SetKey(a.Key, step.ID)
		})
	}
	switch {
	case err != nil:
		p.Saver.Settle(step.ID)
		return sessions.Step{}, nil, errors.Join(a.notRecorded(err), a.Machine.Close()) // it has moved past what the store knows
	case failed:
		if err = p.Saver.Reuse(step.ID, c.Snapshot); err == nil {
			step, err = p.Store.Step(step.ID)
		}
	case a.Machine != nil:
		save = func() { a.Machine.Snapshots.SaveStep(step, c.Open) }
	case a.FollowsSnapshot:
		p.Saver.Follow(step)
	}
	if a.Kind != sessions.KindStart {
		p.Metrics.Stepped(time.Since(began), a.Duration)
	}
	a.tell()
	return step, save, err
}

func (a *Attempt) notRecorded(cause error) error {
	if a.Kind == sessions.KindStart {
		return cause
	}
	what := "the step ran"
	if len(a.sharedTrace().Files) > 0 {
		what = "the shared files were written, and the step ran,"
	}
	return fmt.Errorf("%s but was not recorded, and %s stays at step %d: %w", what, a.session.Name, a.parent.Number, cause)
}

// tell passes on the step's notices, and says in one line if it was flagged.
func (a *Attempt) tell() {
	for _, notice := range a.Notices {
		a.listener.Say(notice)
	}
	if len(a.Findings) == 1 {
		a.listener.Say(fmt.Sprint("flagged: ", a.Findings[0]))
	} else if len(a.Findings) > 1 {
		a.listener.Say(fmt.Sprintf("flagged: %s, and %d more", a.Findings[0], len(a.Findings)-1))
	}
}

// Preview runs the step on a fork, and returns it as it would be recorded. Its shared writes reach no database.
func (a *Attempt) Preview(ctx context.Context) (view jsonview.Step, err error) {
	a.Run, a.Trying = privately(a.Run), true
	batch := a.pipeline.Store.Batch() // never committed
	defer batch.Close()
	c, err := a.runAndCapture(ctx, batch)
	if err == nil {
		err = a.describe(batch, c)
	}
	if err != nil {
		return view, fmt.Errorf("the fork failed: %w", err)
	}
	objects := secretsHidden{batch, a.Masks}
	if view, err = jsonview.NewStep(objects, sessions.Step{Record: a.Record, Snapshot: sessions.SnapshotNone}, jsonview.Page{}); err != nil {
		return view, err
	}
	view.Diff, err = diffOf(ctx, objects, a.Record)
	return view, err
}

// Outcome runs the step on a fork, and stops short of the capture, since only its output is wanted.
func (a *Attempt) Outcome(ctx context.Context) (api.Outcome, error) {
	a.Notices = a.Machine.Notices()
	if err := a.Run(ctx, a); err != nil {
		if cause := a.Machine.Died(); machine.FilesUnreadable(cause) { // which says nothing about the command
			return api.Outcome{}, cause
		}
		a.Interrupted, a.Duration = true, time.Since(a.Started)
		a.Notices = append(a.Notices, fmt.Sprint("the machine failed: ", err))
	}
	a.redact()
	objects := object.Map{}
	output, err := a.output.Store(objects)
	if err != nil {
		return api.Outcome{}, err
	}
	stdout, stdoutErr := output.Stdout.Read(objects)
	stderr, stderrErr := output.Stderr.Read(objects)
	return api.Outcome{
		ExitCode: a.ExitCode, TimedOut: a.TimedOut, Interrupted: a.Interrupted,
		Stdout: secret.Mask(string(stdout)), Stderr: secret.Mask(string(stderr)),
		Truncated: output.Truncated(), DurationMS: a.Duration.Milliseconds(), Notices: jsonview.List(a.Notices),
	}, errors.Join(stdoutErr, stderrErr)
}
