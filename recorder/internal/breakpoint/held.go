package breakpoint

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Call is something that an agent is about to do.
type Call struct {
	// Held describes it, with its secrets still in. The table fills in the ID, session, reason and time.
	api.Held
	// Check says why a text cannot replace the call's. It is needed only if the call is Editable.
	Check func(text string) error
	// Try runs the call, with this text, on a fork. It is nil if the call runs nothing.
	Try func(ctx context.Context, text string, listener api.Listener) (jsonview.Step, error)
}

// HeldCall is a call that waits for a person.
type HeldCall struct {
	table *Table
	call  Call
	shown api.Held
	// watched are the sessions whose breakpoints apply, the call's own first.
	watched []sessions.Session

	// decided is closed once decision and text are set.
	decided  chan struct{}
	decision sessions.Decision
	text     string
	// finished is closed once step and err say how that went.
	finished chan struct{}
	step     sessions.Step
	err      error
}

// Hold returns nil if a call may run. Otherwise the caller must Wait, and then Finish.
func (t *Table) Hold(watched []sessions.Session, call Call) (*HeldCall, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	reason, err := t.reasonToHold(watched, call.Command)
	if err != nil || reason == "" {
		return nil, err
	}
	shown, secrets := call.Held, t.keyring.Of(watched[0])
	shown.ID, shown.Session, shown.Reason, shown.Since = rand.Text(), watched[0].Name, reason, time.Now()
	for _, text := range []*string{&shown.Command, &shown.Text, &shown.Old, &shown.Agent.Prompt, &shown.Agent.Reasoning, &shown.Agent.Reply} {
		*text = secrets.Redact(*text)
	}
	h := &HeldCall{table: t, call: call, shown: shown, watched: watched, decided: make(chan struct{}), finished: make(chan struct{})}
	t.held = append(t.held, h)
	t.changed(watched[0].ID)
	return h, nil
}

// Wait returns what was decided, and the call's text after any edit. If the context ends first, the call is withdrawn.
func (h *HeldCall) Wait(ctx context.Context) (decision sessions.Decision, text string, err error) {
	select {
	case <-h.decided:
	case <-ctx.Done():
	}
	if ctx.Err() == nil {
		return h.decision, h.text, nil
	}
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	h.table.remove(h)
	return decision, "", fmt.Errorf("the call was held at a breakpoint, and did not run: %w", context.Cause(ctx))
}

// Finish tells whoever decided on the call what came of it.
func (h *HeldCall) Finish(step sessions.Step, err error) {
	h.step, h.err = step, err
	close(h.finished)
}

// Release ends the wait of calls whose session has been deleted. They then fail for want of it.
func (t *Table) Release(sessionID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.heldBy(sessionID) {
		if h.watched[0].ID == sessionID {
			t.settle(h, sessions.Decision{Action: sessions.Detach}, h.call.Text)
		}
	}
}

func (t *Table) heldBy(sessionID string) (held []*HeldCall) {
	for _, h := range t.held {
		if slices.ContainsFunc(h.watched, func(s sessions.Session) bool { return s.ID == sessionID }) {
			held = append(held, h)
		}
	}
	return held
}

func (t *Table) remove(h *HeldCall) {
	t.held = slices.DeleteFunc(t.held, func(other *HeldCall) bool { return other == h })
	t.changed(h.watched[0].ID)
}

// settle lets a held call go on.
func (t *Table) settle(h *HeldCall, decision sessions.Decision, text string) {
	decision.Reason, decision.Held = h.shown.Reason, time.Since(h.shown.Since)
	h.decision, h.text = decision, text
	t.remove(h)
	close(h.decided)
}

// releaseUnpaused settles those of the calls that nothing holds any longer.
func (t *Table) releaseUnpaused(held []*HeldCall, action sessions.Action) {
	for _, h := range held {
		if reason, err := t.reasonToHold(h.watched, h.call.Command); err != nil {
			slog.Error("release a held call", "session", h.shown.Session, "error", err)
		} else if reason == "" {
			t.settle(h, sessions.Decision{Action: action}, h.call.Text)
		}
	}
}
