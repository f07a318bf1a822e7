package recorder

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// maxRecordedText bounds what a decision keeps of a message or of the text before an edit.
const maxRecordedText = 1 << 20

// hold is a call that waits for a person.
type hold struct {
	api.Held
	governors []sessions.Session
	call      call

	// settled is closed once decided is the call to make.
	settled chan struct{}
	decided call
	// finished is closed once step and err say how that went.
	finished chan struct{}
	step     sessions.Step
	err      error
}

func (h *hold) finish(step sessions.Step, err error) {
	h.step, h.err = step, err
	close(h.finished)
}

func (d *desk) heldBy(sessionID string) (held []*hold) {
	for _, h := range d.holds {
		if slices.ContainsFunc(h.governors, func(s sessions.Session) bool { return s.ID == sessionID }) {
			held = append(held, h)
		}
	}
	return held
}

// stopAtBreakpoints returns nil at once if a call may run, and otherwise its hold, once that is settled.
func (r *Recorder) stopAtBreakpoints(ctx context.Context, governors []sessions.Session, c call, listener api.Listener) (*hold, error) {
	r.desk.Lock()
	reason, err := r.reasonToHold(governors, c)
	if err != nil || reason == "" {
		r.desk.Unlock()
		return nil, err
	}
	h := &hold{governors: governors, call: c, settled: make(chan struct{}), finished: make(chan struct{}), Held: api.Held{
		ID: rand.Text(), Session: governors[0].Name, Kind: string(c.draft.Kind), Lang: c.draft.Lang, Command: c.draft.Command,
		Text: c.text, Editable: c.edited != nil, Old: c.old, Agent: jsonview.Agent(c.draft.Agent), Reason: reason, Since: time.Now(),
	}}
	h.Held = redactHeld(h.Held, r.redactorOf(governors[0]))
	r.desk.holds = append(r.desk.holds, h)
	r.desk.Unlock()
	r.breakpointsChanged(governors[0].ID)
	listener.Hold(true)
	defer listener.Hold(false)

	select {
	case <-h.settled:
	case <-ctx.Done():
		r.desk.Lock()
		r.removeHold(h)
		r.desk.Unlock()
	}
	if ctx.Err() != nil {
		err := fmt.Errorf("the call was held at a breakpoint, and did not run: %w", context.Cause(ctx))
		h.finish(sessions.Step{}, err)
		return nil, err
	}
	return h, nil
}

func (r *Recorder) removeHold(h *hold) {
	r.desk.holds = slices.DeleteFunc(r.desk.holds, func(other *hold) bool { return other == h })
	r.breakpointsChanged(h.governors[0].ID)
}

// settleHold lets a held call go on as c. The caller has locked the desk.
func (r *Recorder) settleHold(h *hold, c call, decision sessions.Decision) {
	decision.Reason, decision.Held = h.Reason, time.Since(h.Since)
	h.decided, h.decided.draft.Decision = c, decision
	r.removeHold(h)
	close(h.settled)
}

// dropHolds ends the wait of calls whose session has been deleted. They then fail for want of it.
func (r *Recorder) dropHolds(sessionID string) {
	r.desk.Lock()
	defer r.desk.Unlock()
	for _, h := range r.desk.heldBy(sessionID) {
		if h.governors[0].ID == sessionID {
			r.settleHold(h, h.call, sessions.Decision{Action: sessions.Detach})
		}
	}
}

// choose returns the held call that a request means, with its edit made. The caller has locked the desk.
func (r *Recorder) choose(session sessions.Session, request api.Try) (*hold, call, error) {
	held := r.desk.heldBy(session.ID)
	if len(held) == 0 {
		return nil, call{}, sessions.Errorf(sessions.ErrConflict, "%s holds no call: `stepwind pause %[1]s --wait` waits for its next one", session.Name)
	}
	at := slices.IndexFunc(held, func(h *hold) bool { return request.Call == "" || h.ID == request.Call })
	switch {
	case at < 0:
		return nil, call{}, sessions.Errorf(sessions.ErrConflict, "that call is no longer held, and another is: `stepwind break %s` shows it", session.Name)
	case request.Edit == nil:
		return held[at], held[at].call, nil
	case !held[at].Editable:
		return nil, call{}, sessions.Errorf(sessions.ErrInvalid, "this call has nothing to edit: run it or reject it")
	}
	secrets, _ := r.secretsOf(session.Config) // the machine reports any failure
	c := held[at].call.edited(secrets.Restore(*request.Edit))
	return held[at], c, c.invalid
}

// Decide settles a session's held call. Unless it continues, it returns the step that came of that, if one did.
func (r *Recorder) Decide(ctx context.Context, name string, request api.Decide) (sessions.Step, error) {
	if request.Edit != nil && request.Reject != nil {
		return sessions.Step{}, sessions.Errorf(sessions.ErrInvalid, "a call is edited or rejected, not both")
	}
	session, err := sessions.Find(r.store, name)
	if err != nil {
		return sessions.Step{}, err
	}
	h, err := r.decide(session, request)
	if err != nil || request.Continue {
		return sessions.Step{}, err
	}
	select {
	case <-h.finished:
		return h.step, h.err
	case <-ctx.Done():
		return sessions.Step{}, context.Cause(ctx)
	}
}

func (r *Recorder) decide(session sessions.Session, request api.Decide) (*hold, error) {
	r.desk.Lock()
	defer r.desk.Unlock()
	if request == (api.Decide{Continue: true}) && len(r.desk.heldBy(session.ID)) == 0 {
		return nil, r.setPause(session.ID, nil)
	}
	h, c, err := r.choose(session, request.Try)
	if err != nil {
		return nil, err
	}
	decision := sessions.Decision{Action: sessions.Run}
	switch {
	case request.Reject != nil:
		decision = sessions.Decision{Action: sessions.Reject, Message: recordable(cmp.Or(*request.Reject, "no reason was given"))}
		c.act, c.draft.Call.Refused = reject(decision.Message), true
	case c.text != h.call.text:
		decision = sessions.Decision{Action: sessions.Edit, Original: recordable(h.call.text)}
	case request.Continue:
		decision.Action = sessions.Continue
	}
	for _, governor := range h.governors {
		if err := r.afterDecision(governor.ID, request.Continue); err != nil {
			return nil, err
		}
	}
	r.settleHold(h, c, decision)
	// Calls to other branches may have been waiting on the same pause.
	for _, other := range r.desk.heldBy(session.ID) {
		if reason, err := r.reasonToHold(other.governors, other.call); err == nil && reason == "" {
			r.settleHold(other, other.call, sessions.Decision{Action: sessions.Continue})
		}
	}
	return h, nil
}

// afterDecision ends a pause, or keeps it without the reason that has now been dealt with.
func (r *Recorder) afterDecision(sessionID string, resume bool) error {
	return r.changeBreakpoints(sessionID, func(set *sessions.Breakpoints) error {
		if resume {
			set.Pause = nil
		} else if set.Pause != nil {
			set.Pause.Reason = "paused"
		}
		return nil
	})
}

func recordable(text string) string {
	if len(text) > maxRecordedText {
		return strings.ToValidUTF8(text[:maxRecordedText], "") + "…"
	}
	return text
}

func reject(message string) action {
	return func(_ context.Context, a *attempt) error {
		a.ExitCode = new(api.ExitRejected)
		a.print(sessions.Stderr, []byte("The user rejected this call, so it was not run: "+message+"\n"))
		return nil
	}
}

// Try runs a session's held call on a fork of its head, and returns the step
// that it would be. Nothing is recorded, and the call stays held.
func (r *Recorder) Try(ctx context.Context, name string, request api.Try, listener api.Listener) (view jsonview.Step, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return view, err
	}
	defer done()
	session, err := sessions.Find(r.store, name)
	if err != nil {
		return view, err
	}
	r.desk.Lock()
	h, c, err := r.choose(session, request)
	r.desk.Unlock()
	if err != nil {
		return view, err
	}
	if c.act == nil {
		return view, sessions.Errorf(sessions.ErrInvalid, "this call runs nothing in the sandbox, so there is nothing to try")
	}
	at, err := sessions.Resolve(r.store, h.governors[0].ID)
	if err != nil {
		return view, err
	}
	b, err := r.fork(ctx, at, api.Revive{}, false, listener)
	if err != nil {
		return view, err
	}
	defer func() { err = errors.Join(err, b.close()) }()

	a := &attempt{Record: c.draft, config: at.Session.Config, sandbox: b, listener: listener}
	a.Number, a.Started = at.Step.Number+1, time.Now()
	if err := r.sharing(at.Session.Name, at.Step.Record, privately(c.act))(ctx, a); err != nil {
		return view, fmt.Errorf("the fork's machine failed: %w", err)
	}
	batch := r.store.Batch() // never committed
	defer batch.Close()
	seen, err := b.capture(batch)
	if err == nil {
		err = a.complete(batch, seen, at.Step)
	}
	if err != nil {
		return view, err
	}
	return jsonview.NewStep(secretsHidden{batch, a.Masks}, sessions.Step{Record: a.Record, Snapshot: sessions.SnapshotNone}, jsonview.Page{})
}
