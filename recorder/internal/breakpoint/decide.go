package breakpoint

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// maxRecordedText bounds what a decision keeps of a message or of the text before an edit.
const maxRecordedText = 1 << 20

// Decide settles a session's held call. Unless it continues, it returns the step that came of that, if one did.
func (t *Table) Decide(ctx context.Context, name string, request api.Decide) (none sessions.Step, err error) {
	if request.Edit != nil && request.Reject != nil {
		return none, sessions.Errorf(sessions.ErrInvalid, "a call is edited or rejected, not both")
	}
	session, err := sessions.Find(t.store, name)
	if err != nil {
		return none, err
	}
	t.mu.Lock()
	h, err := t.decide(session, request)
	t.mu.Unlock()
	if err != nil || request.Continue {
		return none, err
	}
	select {
	case <-h.finished:
		return h.step, h.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func (t *Table) decide(session sessions.Session, request api.Decide) (*HeldCall, error) {
	if request == (api.Decide{Continue: true}) && len(t.heldBy(session.ID)) == 0 {
		return nil, t.setPause(session.ID, nil)
	}
	h, text, err := t.choose(session, request.Try)
	if err != nil {
		return nil, err
	}
	decision := sessions.Decision{Action: sessions.Run}
	switch {
	case request.Reject != nil:
		decision = sessions.Decision{Action: sessions.Reject, Message: recordable(cmp.Or(*request.Reject, "no reason was given"))}
	case text != h.call.Text:
		decision = sessions.Decision{Action: sessions.Edit, Original: recordable(h.call.Text)}
	case request.Continue:
		decision.Action = sessions.Continue
	}
	for _, watched := range h.watched {
		err := t.change(watched.ID, func(set *sessions.Breakpoints) error {
			if request.Continue {
				set.Pause = nil
			} else if set.Pause != nil {
				set.Pause.Reason = "paused" // its reason has now been dealt with
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	t.settle(h, decision, text)
	t.releaseUnpaused(t.heldBy(session.ID), sessions.Continue) // calls to other branches may have waited on the same pause
	return h, nil
}

// Try runs a session's held call on a fork of its head, and returns the step
// that it would be. Nothing is recorded, and the call stays held.
func (t *Table) Try(ctx context.Context, name string, request api.Try, listener api.Listener) (none jsonview.Step, err error) {
	session, err := sessions.Find(t.store, name)
	if err != nil {
		return none, err
	}
	t.mu.Lock()
	h, text, err := t.choose(session, request)
	t.mu.Unlock()
	if err != nil {
		return none, err
	}
	if h.call.Try == nil {
		return none, sessions.Errorf(sessions.ErrInvalid, "this call runs nothing in the sandbox, so there is nothing to try")
	}
	return h.call.Try(ctx, text, listener)
}

// choose returns the held call that a request means, and its text after the request's edit.
func (t *Table) choose(session sessions.Session, request api.Try) (*HeldCall, string, error) {
	held := t.heldBy(session.ID)
	at := slices.IndexFunc(held, func(h *HeldCall) bool { return request.Call == "" || h.shown.ID == request.Call })
	switch {
	case len(held) == 0:
		return nil, "", api.ReasonNotHeld.Mark(sessions.Errorf(sessions.ErrConflict, "%s holds no call: `stepwind pause %[1]s --wait` waits for its next one", session.Name))
	case at < 0:
		return nil, "", api.ReasonNotHeld.Mark(sessions.Errorf(sessions.ErrConflict, "that call is no longer held, and another is: `stepwind break %s` shows it", session.Name))
	case request.Edit == nil:
		return held[at], held[at].call.Text, nil
	case !held[at].call.Editable:
		return nil, "", sessions.Errorf(sessions.ErrInvalid, "this call has nothing to edit: run it or reject it")
	}
	text := t.keyring.Of(session).Restore(*request.Edit)
	return held[at], text, held[at].call.Check(text)
}

func recordable(text string) string {
	if len(text) > maxRecordedText {
		return strings.ToValidUTF8(text[:maxRecordedText], "") + "…"
	}
	return text
}
