package recorder

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// call is an agent's request for a step, before it has run.
type call struct {
	api.Caller
	draft sessions.Record
	state json.RawMessage
	// act is nil if the client only asks for leave to do something itself.
	act     action
	invalid error

	// text is what a person may change, and edited returns the call with that changed.
	text   string
	edited func(text string) call
	// old is the text that a file edit takes out.
	old string
	// path is the one file or directory that the call is about, if there is one.
	path string
	// options spells out the rest of the request, for its key.
	options string
}

// from adds what the harness sent.
func (c call) from(harness api.Harness) call {
	c.Caller, c.state, c.draft.Agent = harness.Caller, harness.State, sessions.Agent(harness.Agent)
	if c.invalid == nil && len(c.state) > 0 {
		c.invalid = sessions.CheckState(c.state)
	}
	return c
}

// key covers all of a request but the agent's own words, as a retry may word them anew.
func (c call) key(sessionID string, redact func(string) string) store.Key {
	if c.IdempotencyKey == "" {
		return store.Key{}
	}
	digest := sha256.New()
	for _, part := range []string{string(c.draft.Kind), c.draft.Lang, c.draft.Command, c.text, c.old, c.options, c.Via, string(c.state)} {
		part = redact(part) // a digest would let a weak secret be guessed
		fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	return store.Key{Session: sessionID, Name: redact(c.IdempotencyKey), Digest: fmt.Sprintf("%x", digest.Sum(nil))}
}

// perform is how an agent's call becomes a step: in order of arrival, once for
// its key, and past the breakpoints. A held call does not have the session's
// turn, so its machine may be stopped or restored meanwhile.
func (r *Recorder) perform(ctx context.Context, name string, c call, listener api.Listener) (step sessions.Step, err error) {
	if len(c.IdempotencyKey) > api.MaxKey {
		return step, sessions.Errorf(sessions.ErrInvalid, "the idempotency key is over the limit of %d bytes", api.MaxKey)
	}
	if c.invalid != nil && c.IdempotencyKey == "" {
		return step, c.invalid
	}
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return step, err
	}
	defer done()
	governors, err := r.governors(name, c.Via)
	if err != nil {
		return step, err
	}
	session := governors[0]
	leave, err := r.lines.enter(ctx, session.ID, listener)
	if err != nil {
		return step, err
	}
	defer leave()

	key := c.key(session.ID, r.redactorOf(session))
	if key.Name != "" {
		if earlier, err := r.store.StepByKey(key); err != nil {
			return step, err
		} else if earlier != nil {
			return r.replay(session.ID, *earlier, listener)
		}
	}
	// This comes after the key, since a repeated request may name an upload that has gone.
	if c.invalid != nil {
		return step, c.invalid
	}

	h, err := r.stopAtBreakpoints(ctx, governors, c, r.lines.sharingHolds(session.ID, listener))
	if err != nil {
		return step, err
	}
	if h != nil {
		c = h.decided
		defer func() { h.finish(step, err) }()
	}
	if c.act == nil {
		return step, r.noteDecision(session, c)
	}
	record := r.record
	if i, _ := sharedAt(session.Config, c.path); i >= 0 {
		record = r.recordAside
	}
	step, err = record(ctx, session.ID, c.draft, listener, carrying(c.state, func(ctx context.Context, a *attempt) error {
		a.key = key
		return c.act(ctx, a)
	}))
	if err == nil {
		r.pauseAfter(governors, step)
	}
	return step, err
}

// governors returns the sessions whose breakpoints apply to a call, its own first.
func (r *Recorder) governors(name, via string) ([]sessions.Session, error) {
	session, err := sessions.Find(r.store, name)
	if err != nil || via == "" || via == session.ID || via == session.Name {
		return []sessions.Session{session}, err
	}
	origin, err := sessions.Find(r.store, via)
	if errors.Is(err, sessions.ErrNotFound) {
		return []sessions.Session{session}, nil // its breakpoints were deleted with it
	}
	return []sessions.Session{session, origin}, err
}

// replay gives a listener the output of a step that is not run again, and says so if its work has been undone.
func (r *Recorder) replay(sessionID string, step sessions.Step, listener api.Listener) (sessions.Step, error) {
	session, err := r.store.Session(sessionID)
	if err != nil {
		return step, err
	}
	held, err := r.store.Steps(session.Head, step.Number, step.Number)
	if err != nil {
		return step, err
	}
	if len(held) == 0 || held[0].ID != step.ID {
		notice := fmt.Sprintf("this idempotency key made a step that a restore has since undone, so %s does not have its effects: to run it again, use a new key", session.Name)
		step.Notices = append(step.Notices, notice)
		listener.Say(notice)
	}
	chunks, err := step.Output.Chunks(r.store)
	for _, chunk := range chunks {
		listener.Print(chunk)
	}
	return step, err
}

// Ask puts a call that is not a step through the breakpoints. It returns a step only if that was rejected.
func (r *Recorder) Ask(ctx context.Context, session string, request api.Ask, listener api.Listener) (sessions.Step, error) {
	c := call{Caller: request.Caller, draft: sessions.Record{Kind: sessions.KindTool, Command: request.Command}}
	if request.Command == "" || len(request.Command) > sessions.MaxCommand {
		c.invalid = sessions.Errorf(sessions.ErrInvalid, "the command must describe the call, in at most %d MiB", sessions.MaxCommand>>20)
	}
	return r.perform(ctx, session, c, listener)
}

// noteDecision keeps a decision that has no step of its own, as a note on the head.
func (r *Recorder) noteDecision(session sessions.Session, c call) (err error) {
	if decision := c.draft.Decision.String(); decision != "" {
		_, err = r.Note(session.ID, fmt.Sprintf("%.1000s: %s", c.draft.Command, decision))
	}
	return err
}
