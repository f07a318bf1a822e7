package session

import (
	"math"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Tag names a step, so that NAME@TAG refers to it.
func (m *Manager) Tag(ref, name string) (sessions.Step, error) {
	return m.annotate(ref, func(tx *store.Tx, at sessions.Position) error {
		if err := keyring.Refuse(m.Keyring.Of(at.Session), "the tag", name); err != nil {
			return err
		}
		return tx.Tag(at, name)
	})
}

// Note attaches a remark to a step.
func (m *Manager) Note(ref, text string) (sessions.Step, error) {
	return m.annotate(ref, func(tx *store.Tx, at sessions.Position) error {
		return tx.AddNote(at.Step.ID, m.Keyring.Of(at.Session).Redact(text))
	})
}

// SetShown notes what the model was shown of a step.
func (m *Manager) SetShown(ref, text string) error {
	_, err := m.annotate(ref, func(tx *store.Tx, at sessions.Position) error {
		return tx.SetShown(at.Step.ID, m.Keyring.Of(at.Session).Redact(text))
	})
	return err
}

func (m *Manager) annotate(ref string, change func(*store.Tx, sessions.Position) error) (sessions.Step, error) {
	at, err := sessions.Resolve(m.Store, ref)
	if err == nil {
		err = m.Hold(m.Work.Context, at.Session.Name)
	}
	if err == nil {
		err = m.Store.Update(func(tx *store.Tx) error { return change(tx, at) })
	}
	if err == nil {
		err = m.Confirm(at.Session)
	}
	if err != nil {
		return sessions.Step{}, err
	}
	m.Events.SessionsChanged(at.Session.ID)
	return m.Store.Step(at.Step.ID)
}

// Mark gives a session its verdict.
func (m *Manager) Mark(name string, mark api.Mark) (sessions.Session, error) {
	verdict := &sessions.Verdict{Pass: mark.Verdict == "pass", Score: mark.Score}
	if verdict.String() != mark.Verdict {
		return sessions.Session{}, sessions.Errorf(sessions.ErrInvalid, "a verdict is pass or fail, not %q", mark.Verdict)
	}
	if mark.Score != nil && (math.IsNaN(*mark.Score) || math.IsInf(*mark.Score, 0)) {
		return sessions.Session{}, sessions.Errorf(sessions.ErrInvalid, "a score must be a finite number")
	}
	session, err := sessions.Find(m.Store, name)
	if err != nil {
		return session, err
	}
	defer m.Events.SessionsChanged(session.ID)
	err = m.Store.Update(func(tx *store.Tx) (err error) {
		if session, err = tx.Session(session.ID); err != nil { // a step may have been added since
			return err
		}
		verdict.Step = new(session.Steps)
		session, err = tx.SetDetails(session.ID, func(d *sessions.Details) { d.Verdict = verdict })
		return err
	})
	if err != nil {
		return session, err
	}
	return session, m.Upload(session.Name, false)
}
