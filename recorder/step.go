package recorder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/store"
)

// attempt is a step under way.
type attempt struct {
	sessions.Record
	config   sessions.Config
	sandbox  *sandbox
	output   sessions.OutputBuilder
	results  []sessions.Result
	state    []byte
	key      store.Key
	listener api.Listener
	mounts   []*mount
	staged   staging

	// asideSecrets are the session's, for a step that has no machine to ask.
	asideSecrets *secret.Set
	redactors    [sessions.Background + 1]*secret.Redactor
}

// An action does a step's work in its machine and fills in how it ended.
// Cancelling the context asks it to stop. It fails only if the machine does.
type action func(context.Context, *attempt) error

func (a *attempt) print(stream sessions.StreamName, data []byte) {
	a.emit(stream, a.redactor(stream).Take(data))
}

// emit takes output that has been redacted.
func (a *attempt) emit(stream sessions.StreamName, data []byte) {
	if len(data) > 0 {
		a.output.Write(stream, data)
		a.listener.Print(sessions.Chunk{Stream: stream, Data: data})
	}
}

// record is the one way that a step is made: run an action, capture the files,
// commit, and only then take the snapshot, while the caller has its answer.
func (r *Recorder) record(ctx context.Context, name string, draft sessions.Record, listener api.Listener, act action) (step sessions.Step, err error) {
	ctx, s, session, exit, err := r.enter(ctx, name)
	if err != nil {
		return step, err
	}
	finish := func() {}
	defer func() {
		go func() {
			finish()
			exit()
		}()
	}()

	head, err := r.store.Step(session.Head)
	if err != nil {
		return step, err
	}
	b, err := r.wake(ctx, s, sessions.Position{Session: session, Step: head}, listener)
	if err != nil {
		return step, err
	}
	a := &attempt{Record: draft, config: session.Config, sandbox: b}
	a.Parent, a.Number, a.Started = head.ID, head.Number+1, time.Now()
	a.listener = r.announce(s, a, listener)
	defer func() { r.announceEnd(s, step, listener) }()

	batch := r.store.Batch()
	defer batch.Close()
	var c captured
	if err = r.sharing(session.Name, head.Record, act)(ctx, a); err == nil {
		if c, err = b.capture(batch); err != nil && !errors.As(err, new(machineFault)) && b.died() == nil {
			return step, r.abandon(s, session, err)
		}
	}
	if err != nil {
		return r.recordDeath(s, session, head, a, err)
	}
	if step, err = r.commit(batch, a, c, head, appendTo(session.ID)); err != nil {
		return step, r.abandon(s, session, err)
	}
	finish = func() { r.saveStep(b, c, step) }
	return step, nil
}

// A placement puts a new step in the store.
type placement func(*store.Tx, store.NewStep) (sessions.Step, error)

func appendTo(sessionID string) placement {
	return func(tx *store.Tx, step store.NewStep) (sessions.Step, error) { return tx.Append(sessionID, step) }
}

// complete puts in the batch all that the attempt's record refers to.
func (a *attempt) complete(batch *store.Batch, c captured, parent sessions.Step) (err error) {
	if c.shared, err = a.storeOwn(batch, parent.Record); err != nil {
		return err
	}
	a.noteBreaches(c.State.Breaches)
	return c.describe(batch, &a.Record, parent.Record, a.sandbox.info.TraceSource)
}

// storeOwn is the part of complete that needs no machine. It returns what the attempt did to shared files.
func (a *attempt) storeOwn(batch *store.Batch, parent sessions.Record) (shared sessions.Trace, err error) {
	a.redact()
	if a.Output, err = a.output.Store(batch); err != nil {
		return shared, err
	}
	if a.Results, err = sessions.StoreResults(batch, a.results); err != nil {
		return shared, err
	}
	if err := a.storeState(batch, parent); err != nil {
		return shared, err
	}
	return a.storeShared(batch)
}

// commit makes a step durable, with its snapshot pending.
func (r *Recorder) commit(batch *store.Batch, a *attempt, c captured, parent sessions.Step, place placement) (step sessions.Step, err error) {
	if err := a.complete(batch, c, parent); err != nil {
		return step, err
	}
	err = batch.Commit(func(tx *store.Tx) (err error) {
		if step, err = place(tx, store.NewStep{Record: a.Record, Snapshot: sessions.SnapshotPending, Bytes: batch.Bytes()}); err == nil {
			r.expect(step.ID) // before anyone can see the step
		}
		if err == nil && a.key.Name != "" {
			err = tx.SetKey(a.key, step.ID)
		}
		return err
	})
	if err != nil {
		r.settle(step.ID)
		return sessions.Step{}, err
	}
	return step, nil
}

// abandon gives up on a step that could not be stored. The machine has moved
// past what the store knows, so it has to go too.
func (r *Recorder) abandon(s *seat, session sessions.Session, cause error) error {
	r.discard(s)
	return fmt.Errorf("the step ran but was not recorded, and %s stays at step %d: %w", session.Name, session.Steps, cause)
}

func (r *Recorder) discard(s *seat) {
	if b := r.seatSandbox(s, nil); b != nil {
		if err := b.close(); err != nil {
			slog.Error("close a machine", "session", s.sessionID, "error", err)
		}
	}
}

// recordDeath records a step whose machine failed: it has the output so far,
// and the files and snapshot from before it.
func (r *Recorder) recordDeath(s *seat, session sessions.Session, head sessions.Step, a *attempt, cause error) (sessions.Step, error) {
	b := a.sandbox
	if death := b.died(); death != nil {
		cause = death
	}
	release, err := r.store.Hold() // until the step has taken over the machine's last snapshot
	if err != nil {
		return sessions.Step{}, err
	}
	defer release()
	r.discard(s)
	a.ExitCode, a.Interrupted, a.Duration = nil, true, time.Since(a.Started)
	a.Notices = slices.Concat(b.notices, a.Notices, []string{fmt.Sprintf("the machine failed during this step, whose changes are lost: %v", cause)})

	a.noteBreaches(breachesIn(cause))
	c := captured{tree: b.fallback.Tree, traffic: b.takeTraffic()}
	c.redact(b.secrets)
	if b.fallback.Snapshot != nil {
		var err error
		if c.running, err = head.LoadRunning(r.store); err != nil {
			return sessions.Step{}, err
		}
	}
	batch, memory := r.store.Batch(), r.store.MemoryBatch()
	defer batch.Close()
	defer memory.Close()
	c.inspector = inspect.New(context.Background(), batch, b.secrets)
	step, err := r.commit(batch, a, c, head, appendTo(session.ID))
	if err != nil {
		return step, errors.Join(cause, err)
	}
	defer r.settle(step.ID)
	if b.fallback.Snapshot != nil {
		err = memory.CommitSnapshot(step.ID, *b.fallback.Snapshot)
	} else {
		err = r.store.Update(func(tx *store.Tx) error { return tx.DropSnapshot(step.ID, "the machine failed") })
	}
	if err != nil {
		return step, err
	}
	return r.store.Step(step.ID)
}

// announce tells viewers that a step has started, and returns a listener that also tells them its output.
func (r *Recorder) announce(s *seat, a *attempt, listener api.Listener) api.Listener {
	running := &api.RunningStep{Number: a.Number, Kind: string(a.Kind), Lang: a.Lang, Command: secret.Mask(a.secrets().Redact(a.Command)), Started: a.Started}
	r.mu.Lock()
	s.running = running
	r.mu.Unlock()
	r.events.publish(api.Event{Type: api.StepStarted, SessionID: s.sessionID, Running: running})
	return api.Listener{Notice: listener.Notice, Output: func(chunk sessions.Chunk) {
		listener.Print(chunk)
		r.events.publish(api.Event{Type: api.StepOutput, SessionID: s.sessionID, Output: api.NewOutput(chunk)})
	}}
}

func (r *Recorder) announceEnd(s *seat, step sessions.Step, listener api.Listener) {
	for _, notice := range step.Notices {
		listener.Say(notice)
	}
	tellFindings(step.Findings, listener)
	r.mu.Lock()
	s.running = nil
	r.mu.Unlock()
	r.events.publish(api.Event{Type: api.StepEnded, SessionID: s.sessionID, StepID: step.ID})
}
