package session

import (
	"context"
	"errors"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/vmm/guest"
)

// ErrMachineGone is why a Resident can record no more.
var ErrMachineGone = errors.New("its machine was stopped, restored or deleted, or it failed")

// Resident lets a program that runs in one of a session's machines, outside the queue, add steps to the session.
type Resident struct {
	// Session is as it was when the Resident was made.
	Session sessions.Session
	Guest   *guest.Client
	Secrets *secret.Set

	manager *Manager
	machine *machine.Machine
}

// WithResident wakes a session's machine, and calls use in the session's turn.
func (m *Manager) WithResident(ctx context.Context, name string, listener api.Listener, use func(*Resident) error) error {
	t, err := m.enter(ctx, name, passesHeld, listener)
	if err != nil {
		return err
	}
	defer t.end()
	woken, err := t.wakeAtHead(listener)
	if err != nil {
		return err
	}
	return use(m.ResidentOf(t.session, woken))
}

// ResidentOf is for a caller that has been given the session's machine in its turn.
func (m *Manager) ResidentOf(session sessions.Session, of *machine.Machine) *Resident {
	return &Resident{session, of.Guest(), of.Secrets, m, of}
}

// Record adds the steps that take returns, which is called in the session's turn. The
// first captures the machine, and saved is called once that runs again. The rest share its snapshot.
// If saved is nil, Record does not wait for the snapshot.
func (r *Resident) Record(ctx context.Context, take func(next int) ([]step.Draft, error), saved func()) (recorded []sessions.Step, err error) {
	t, err := r.manager.enter(ctx, r.Session.ID, passesHeld, api.Listener{})
	if err != nil {
		return nil, err
	}
	defer t.end()
	if t.machine != r.machine || r.machine.Err() != nil {
		return nil, ErrMachineGone
	}
	drafts, err := take(t.session.Steps + 1)
	if err != nil {
		return nil, err
	}
	t.ctx = context.WithoutCancel(t.ctx) // the steps have happened, and the snapshot will not offer them again
	for i, draft := range drafts {
		draft.SharesSnapshot = i > 0
		made, err := t.record(draft, api.Listener{})
		if err != nil {
			return recorded, err
		}
		recorded = append(recorded, made)
		t.Breakpoints.PauseAfter([]sessions.Session{t.session}, made)
		if saved != nil {
			t.saveNow()
			saved()
		}
	}
	return recorded, nil
}

// Alive reports whether the machine is still running.
func (r *Resident) Alive() bool { return r.machine.Err() == nil }

// Preview runs a draft on a fork of the session's head, and returns the step that it would be.
func (r *Resident) Preview(ctx context.Context, draft step.Draft, listener api.Listener) (jsonview.Step, error) {
	return r.manager.preview(ctx, r.Session.ID, draft, listener)
}

// Keep stops the session's machine from being taken for idle or evicted, until release is called.
func (r *Resident) Keep() (release func()) {
	t := &turn{Manager: r.manager, owner: r.manager.addRequest(r.Session.ID)}
	t.mu.Lock()
	t.kept++
	t.mu.Unlock()
	t.noteUse(0)
	return sync.OnceFunc(func() {
		t.mu.Lock()
		t.kept--
		t.mu.Unlock()
		t.noteUse(-1)
	})
}

// Redacting returns a listener that takes the session's secrets out of live output. Flush must be called at the end.
func (r *Resident) Redacting(listener api.Listener) (redacting api.Listener, flush func()) {
	if r.Secrets == nil || listener.Output == nil {
		return listener, func() {}
	}
	var screens [sessions.Stderr + 1]screen
	for stream := range screens {
		screens[stream].redactor.Set = r.Secrets
		screens[stream].listener.Output = func(chunk sessions.Chunk) {
			listener.Print(sessions.Chunk{Stream: sessions.StreamName(stream), Data: chunk.Data})
		}
	}
	redacting = listener
	redacting.Output = func(chunk sessions.Chunk) { screens[chunk.Stream].draw(chunk.Data) }
	return redacting, func() {
		screens[sessions.Stdout].flush()
		screens[sessions.Stderr].flush()
	}
}
