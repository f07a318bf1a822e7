package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/breakpoint"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Perform is how an agent's call becomes a step: in order of arrival, once for its key, and past the breakpoints.
func (m *Manager) Perform(ctx context.Context, name string, c step.Call, listener api.Listener) (recorded sessions.Step, err error) {
	if len(c.IdempotencyKey) > api.MaxKey {
		return recorded, sessions.Errorf(sessions.ErrInvalid, "the idempotency key is over the limit of %d bytes", api.MaxKey)
	}
	if c.Invalid != nil && c.IdempotencyKey == "" {
		return recorded, c.Invalid
	}
	t, err := m.enter(ctx, name, inOrder, listener)
	if err != nil {
		return recorded, err
	}
	defer t.end()
	if c.Key = c.KeyIn(t.id, m.Keyring.Of(t.session)); c.Key.Name != "" {
		if earlier, err := m.Store.StepByKey(c.Key); err != nil {
			return recorded, err
		} else if earlier != nil {
			if err := t.Confirm(t.session); err != nil { // which may be what failed the first time
				return *earlier, err
			}
			return t.replay(*earlier, listener)
		}
	}
	watched, err := t.breakpointSessions(c.Via)
	if err = cmp.Or(c.Invalid, err); err != nil {
		return recorded, err
	}
	held, err := m.Breakpoints.Hold(watched, m.describeCall(t.id, c))
	if err != nil {
		return recorded, err
	}
	if held != nil {
		defer func() { held.Finish(recorded, err) }()
		if c, err = t.awaitDecision(held, c); err != nil {
			return recorded, err
		}
	}
	if c.Run != nil {
		if recorded, err = t.recordOrReuse(c, listener); err == nil {
			m.Breakpoints.PauseAfter(watched, recorded)
		}
	} else if c.Begin != nil {
		err = t.begin(c, listener)
	} else if decision := c.Decision.String(); decision != "" { // it has no step of its own
		_, err = m.Note(t.id, fmt.Sprintf("%.1000s: %s", c.Command, decision))
	}
	return recorded, err
}

// begin starts a call that is recorded later.
func (t *turn) begin(c step.Call, listener api.Listener) error {
	woken, err := t.wakeAtHead(listener)
	if err != nil {
		return err
	}
	return c.Begin(c, woken)
}

// awaitDecision gives up the turn while a call is held, so that its machine may be stopped or restored meanwhile.
func (t *turn) awaitDecision(held *breakpoint.HeldCall, c step.Call) (step.Call, error) {
	t.queue.setHeld(t.ticket, true)
	t.noteUse(0)
	decision, text, err := held.Wait(t.ctx)
	if err != nil {
		return c, err
	}
	t.queue.setHeld(t.ticket, false)
	return c.Decided(decision, text), t.wait()
}

// describeCall is a call as a breakpoint sees it.
func (m *Manager) describeCall(sessionID string, c step.Call) breakpoint.Call {
	described := breakpoint.Call{
		Held:  api.Held{Kind: string(c.Kind), Lang: c.Lang, Command: c.Command, Text: c.Text, Editable: c.Edited != nil, Old: c.Old, Agent: jsonview.Agent(c.Agent)},
		Check: func(text string) error { return c.WithText(text).Invalid },
	}
	if c.Run != nil {
		described.Try = func(ctx context.Context, text string, listener api.Listener) (jsonview.Step, error) {
			return m.preview(ctx, sessionID, c.WithText(text).Draft, listener)
		}
	}
	return described
}

// breakpointSessions returns the sessions whose breakpoints apply to a call: its own, and the one that its agent started in.
func (t *turn) breakpointSessions(via string) ([]sessions.Session, error) {
	own := []sessions.Session{t.session}
	if via == "" || via == t.id || via == t.session.Name {
		return own, nil
	}
	origin, err := sessions.Find(t.Store, via)
	if errors.Is(err, sessions.ErrNotFound) {
		return own, nil // its breakpoints were deleted with it
	}
	return append(own, origin), err
}

// replay gives a listener the output of a step that is not run again, and says so if its work has been undone.
func (t *turn) replay(earlier sessions.Step, listener api.Listener) (sessions.Step, error) {
	there, err := t.Store.Steps(t.session.Head, earlier.Number, earlier.Number)
	if err != nil {
		return earlier, err
	}
	if len(there) == 0 || there[0].ID != earlier.ID {
		notice := fmt.Sprintf("this idempotency key made a step that a restore has since undone, so %s does not have its effects: to run it again, use a new key", t.session.Name)
		earlier.Notices = append(earlier.Notices, notice)
		listener.Say(notice)
	}
	chunks, err := earlier.Output.Chunks(t.Store)
	for _, chunk := range chunks {
		listener.Print(chunk)
	}
	return earlier, err
}

// Put copies an upload into a session's sandbox, as its next step.
func (m *Manager) Put(ctx context.Context, name string, request api.Put, listener api.Listener) (sessions.Step, error) {
	archive, err := m.Uploads.Open(request.Upload)
	if err == nil {
		defer archive.Close()
	}
	return m.Perform(ctx, name, step.Put(request, archive, err), listener)
}
