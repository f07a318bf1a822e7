package session

import (
	"cmp"
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

const errInterrupted = step.Interruption("the step was interrupted from another client")

// runningStep is a step that has started, and is not yet recorded.
type runningStep struct {
	api.RunningStep
	interrupt context.CancelCauseFunc
	ended     chan struct{}
}

// Record adds steps to a session, with no other request between them. They are not an agent's calls, so no breakpoint holds them.
func (m *Manager) Record(ctx context.Context, name string, listener api.Listener, drafts ...step.Draft) (last sessions.Step, err error) {
	t, err := m.enter(ctx, name, passesHeld, listener)
	if err != nil {
		return last, err
	}
	defer t.end()
	for _, draft := range drafts {
		if last, err = t.record(draft, listener); err != nil {
			break
		}
	}
	return last, err
}

// Repeat does a stored step again, as a session's next one.
func (m *Manager) Repeat(ctx context.Context, name string, request api.Repeat, listener api.Listener) (none sessions.Step, err error) {
	original, err := m.Store.Step(request.Step)
	if err != nil {
		return none, err
	}
	archive, err := m.Uploads.OpenIfAny(request.Upload)
	if err != nil {
		return none, err
	}
	defer archive.Close()
	draft, err := step.Repeat(original, request, archive)
	if err != nil {
		return none, err
	}
	return m.Record(ctx, name, listener, draft)
}

// record puts a draft through the pipeline as the session's next step, and keeps viewers informed.
func (t *turn) record(draft step.Draft, listener api.Listener) (recorded sessions.Step, err error) {
	t.saveNow()
	head := sessions.Position{Session: t.session}
	var m *machine.Machine
	if draft.FollowsSnapshot {
		point, pointErr := t.Store.ResumePoint(t.id) // which only an aside keeps
		head.Step, err = t.Store.Step(t.session.Head)
		draft.FollowsSnapshot = err == nil && pointErr == nil && point == nil && head.Step.Snapshot == sessions.SnapshotPending
	}
	if draft.NeedsMachine(t.session.Config) {
		if head.Step, err = t.Store.Step(t.session.Head); err == nil {
			m, err = t.wake(head, listener)
		}
	} else if !draft.FollowsSnapshot {
		head.Step, err = t.Saver.Settled(t.ctx, t.session.Head) // the step is to share its snapshot
	}
	if err = cmp.Or(err, context.Cause(t.ctx)); err != nil {
		return recorded, err
	}
	if loss, err := t.lossForStep(); err != nil {
		return recorded, err
	} else if loss != "" {
		draft.Notices = append([]string{loss}, draft.Notices...)
	}
	a := t.Pipeline.Begin(draft, head, m, api.Listener{Notice: listener.Notice, Output: func(chunk sessions.Chunk) {
		listener.Print(chunk)
		t.Events.Publish(api.Event{Type: api.StepOutput, SessionID: t.id, Output: api.NewOutput(chunk)})
	}})
	running := &runningStep{interrupt: t.ticket.cancel, ended: make(chan struct{}), RunningStep: api.RunningStep{
		Number: a.Number, Kind: string(a.Kind), Lang: a.Lang, Command: secret.Mask(t.Keyring.Of(t.session).Redact(a.Command)), Started: a.Started,
	}}
	t.setRunning(running)
	t.Events.Publish(api.Event{Type: api.StepStarted, SessionID: t.id, Running: &running.RunningStep})

	if recorded, t.save, err = a.Commit(t.ctx, a.Append); err == nil {
		t.session.Head = recorded.ID
		err = t.Confirm(t.session)
	}
	if m != nil && m.Closed() {
		t.setMachine(nil)
	}
	t.setRunning(nil)
	close(running.ended)
	t.Events.Publish(api.Event{Type: api.StepEnded, SessionID: t.id, StepID: recorded.ID})
	return recorded, err
}

func (t *turn) setRunning(running *runningStep) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = running
}

func (m *Manager) runningIn(sessionID string) *runningStep {
	m.mu.Lock()
	defer m.mu.Unlock()
	if o := m.owners[sessionID]; o != nil {
		return o.running
	}
	return nil
}

// Interrupt acts as Ctrl-C on a session's running step, and returns once that has been recorded. It reports whether there was one.
func (m *Manager) Interrupt(ctx context.Context, name string) (bool, error) {
	session, err := sessions.Find(m.Store, name)
	running := m.runningIn(session.ID)
	if err != nil || running == nil {
		return false, err
	}
	running.interrupt(errInterrupted)
	select {
	case <-running.ended:
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}
