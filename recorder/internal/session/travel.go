package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// Restore moves a session back to one of its steps, with that step's machine.
// The later steps are kept as a new session. If it fails, nothing has changed.
func (m *Manager) Restore(ctx context.Context, ref string, how api.Revive, listener api.Listener) (none api.Restored, err error) {
	at, err := sessions.Resolve(m.Store, ref)
	if err != nil {
		return none, err
	}
	restored := api.Restored{Session: at.Session.Name, Step: at.Step.Number}
	if restored.State, err = jsonview.NewState(m.Store, at.Step.Record); err != nil {
		return none, err
	}
	t, err := m.enter(ctx, at.Session.ID, endsAbandoned, listener)
	if err != nil {
		return none, err
	}
	defer t.end()
	at.Session = t.session
	if m.Pool.Full() && !m.Pool.HasPrepared() {
		_ = t.stop() // nobody else can during this turn, and the next step tells of a failure
	}
	revived, err := m.revive(t.ctx, at, how, true, "restore "+at.String(), listener)
	if err != nil {
		return none, err
	}

	var keptTurn *turn
	err = m.Store.Update(func(tx *store.Tx) error {
		kept, err := tx.Rewind(t.id, at.Step)
		if err != nil {
			return err
		}
		if kept != nil {
			restored.KeptAs, keptTurn = &kept.Name, m.claim(kept.ID)
		}
		return adopt(tx, t.id, revived)
	})
	if err != nil {
		keptTurn.end()
		return none, errors.Join(err, revived.Close())
	}
	restored.FilesOnly = revived.Snapshots.Latest().Snapshot == nil
	previous := t.setMachine(revived)
	m.Work.Go(func() {
		if err := retire(previous, keptTurn); err != nil {
			slog.Error("stop the machine that a restore replaced", "session", restored.Session, "error", err)
		}
	})
	return restored, m.Upload(restored.Session, false)
}

// retire ends the machine that a restore replaced. Its background work goes with the kept steps, if there are any.
func retire(m *machine.Machine, kept *turn) error {
	if kept == nil {
		return m.Close()
	}
	defer kept.end()
	kept.setMachine(m)
	return kept.stop()
}

// Branch starts a session at a step of another, with that step's machine.
func (m *Manager) Branch(ctx context.Context, ref string, request api.Branch, listener api.Listener) (sessions.Session, error) {
	return m.BranchWith(ctx, ref, request, listener, nil)
}

// BranchWith is Branch for a caller that changes the details that the branch inherits, and that needs the step's memory.
func (m *Manager) BranchWith(ctx context.Context, ref string, request api.Branch, listener api.Listener, amend func(*sessions.Details)) (none sessions.Session, err error) {
	at, err := sessions.Resolve(m.Store, ref)
	if err != nil {
		return none, err
	}
	prefix := at.Session.Name
	if request.Experiment != "" {
		if prefix, err = prepareSample(&at, request.Experiment); err != nil {
			return none, err
		}
	}
	if err := cmp.Or(m.checkNewName(request.Name, prefix), machine.AddShared(&at.Session.Config, request.Shared)); err != nil {
		return none, err
	}
	cpus := at.Session.Config.CPUs
	secrets, done, err := m.changeConfig(&at.Session.Config, request.Changes)
	if err != nil {
		return none, err
	}
	defer done()
	if amend != nil {
		amend(&at.Session.Details)
	}
	filesWillDo := amend == nil && request.Experiment == "" && at.Session.Config.Agent == nil
	revived, err := m.revive(ctx, at, request.Revive, filesWillDo, fmt.Sprint("branch ", at, " ", cmp.Or(request.Name, "NAME")), listener)
	if err != nil {
		return none, err
	}

	var t *turn
	defer func() { t.end() }()
	err = m.Store.Update(func(tx *store.Tx) error {
		name, err := freeName(tx, request.Name, prefix)
		if err != nil {
			return err
		}
		branch, err := tx.Branch(at, name)
		if err == nil && request.Experiment != "" {
			err = labelSample(tx, branch.ID, at, request.Experiment)
		}
		if err == nil && secrets != nil {
			err = m.Store.KeepSecrets(tx, at.Session.Config.SecretsKey, secrets)
		}
		if err != nil {
			return err
		}
		t = m.claim(branch.ID) // before anyone else can see the session
		return adopt(tx, branch.ID, revived)
	})
	if err != nil {
		return none, errors.Join(err, revived.Close())
	}
	if cpus != at.Session.Config.CPUs && revived.Snapshots.Latest().Snapshot != nil {
		listener.Say("the new number of CPUs holds, but programs still count as many as before; with --files-only they count the new number")
	}
	t.setMachine(revived)
	branch, err := m.Store.Session(t.id)
	if err != nil {
		return none, err
	}
	return branch, m.Upload(branch.Name, false)
}

// adopt records a session's backend and image, and whether its machine is a fresh
// one, so that a crash does not bring the head's memory back.
func adopt(tx *store.Tx, sessionID string, m *machine.Machine) error {
	_, err := tx.SetDetails(sessionID, func(d *sessions.Details) {
		if d.Config.ImageID == "" {
			d.Config = m.Config
		}
		d.Config.Backend, d.Config.ImageID = m.Info.Name, m.Image.ID
	})
	if from := m.Snapshots.Latest(); err == nil && from.Snapshot == nil {
		err = tx.SetResumePoint(sessionID, &from)
	}
	return err
}
