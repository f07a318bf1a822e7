package recorder

import (
	"math"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Tag names a step, so that NAME@TAG refers to it.
func (r *Recorder) Tag(ref, name string) (sessions.Step, error) {
	return r.annotate(ref, func(tx *store.Tx, at sessions.Position) error {
		if err := refuseSecret("the tag", name, r.redactorOf(at.Session)); err != nil {
			return err
		}
		return tx.Tag(at, name)
	})
}

// Note attaches a remark to a step.
func (r *Recorder) Note(ref, text string) (sessions.Step, error) {
	return r.annotate(ref, func(tx *store.Tx, at sessions.Position) error {
		return tx.AddNote(at.Step.ID, r.redactorOf(at.Session)(text))
	})
}

func (r *Recorder) annotate(ref string, change func(*store.Tx, sessions.Position) error) (sessions.Step, error) {
	at, err := sessions.Resolve(r.store, ref)
	if err == nil {
		err = r.store.Update(func(tx *store.Tx) error { return change(tx, at) })
	}
	if err != nil {
		return sessions.Step{}, err
	}
	r.sessionsChanged(at.Session.ID)
	return r.store.Step(at.Step.ID)
}

// Mark gives a session its verdict.
func (r *Recorder) Mark(name string, mark api.Mark) (sessions.Session, error) {
	verdict := &sessions.Verdict{Pass: mark.Verdict == "pass", Score: mark.Score}
	if verdict.String() != mark.Verdict {
		return sessions.Session{}, sessions.Errorf(sessions.ErrInvalid, "a verdict is pass or fail, not %q", mark.Verdict)
	}
	if mark.Score != nil && (math.IsNaN(*mark.Score) || math.IsInf(*mark.Score, 0)) {
		return sessions.Session{}, sessions.Errorf(sessions.ErrInvalid, "a score must be a finite number")
	}
	session, err := sessions.Find(r.store, name)
	if err != nil {
		return session, err
	}
	defer r.sessionsChanged(session.ID)
	err = r.store.Update(func(tx *store.Tx) (err error) {
		if session, err = tx.Session(session.ID); err != nil { // a step may have been added since
			return err
		}
		verdict.Step = new(session.Steps)
		session, err = tx.SetDetails(session.ID, func(d *sessions.Details) { d.Verdict = verdict })
		return err
	})
	return session, err
}
