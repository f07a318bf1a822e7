package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/pool"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Fleet is the other recorders that a recorder shares its sessions with. It takes sessions by name.
type Fleet interface {
	// Hold makes this recorder the session's owner, or says why it cannot be.
	Hold(ctx context.Context, session string) error
	// Confirm returns once a step may be acknowledged, which need not be after it is uploaded.
	Confirm(ctx context.Context, session string) error
	// Upload returns once the fleet has the session as it is now, or knows that it is deleted.
	Upload(ctx context.Context, session string, withMemory bool) error
	// Copy brings a session's steps into the store, if there is such a session.
	Copy(ctx context.Context, session string) error
	// Taken reports whether there is such a session.
	Taken(ctx context.Context, session string) (bool, error)
	// CopyUpload writes out an archive that a client gave to the fleet.
	CopyUpload(ctx context.Context, id string, to io.Writer) error
	catalog.Shared
}

// These do nothing for a recorder that is alone. Once a change is made, no client can cancel the wait for it.

// Hold is Fleet.Hold.
func (m *Manager) Hold(ctx context.Context, name string) error {
	if m.Fleet == nil {
		return nil
	}
	return m.Fleet.Hold(ctx, name)
}

// Confirm is Fleet.Confirm.
func (m *Manager) Confirm(session sessions.Session) error {
	if m.Fleet == nil {
		return nil
	}
	return m.Fleet.Confirm(m.Work.Context, session.Name)
}

// Upload is Fleet.Upload.
func (m *Manager) Upload(name string, withMemory bool) error {
	if m.Fleet == nil {
		return nil
	}
	return m.Fleet.Upload(m.Work.Context, name, withMemory)
}

// InUse reports whether a session has a machine or a request.
func (m *Manager) InUse(sessionID string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.owners[sessionID] != nil
}

// Publish adds an entry to the catalog, once any recorder could start from its step.
func (m *Manager) Publish(entry catalog.Entry) error {
	if m.Fleet != nil {
		if _, err := m.Saver.Settled(m.Work.Context, entry.Step); err != nil {
			return err
		}
	}
	if err := m.Upload(entry.Session, true); err != nil {
		return err
	}
	return m.Catalog.Add(entry)
}

// Reach makes sure that the store has an entry's step. It fails with ErrNotFound if that has been deleted.
func (m *Manager) Reach(entry catalog.Entry) (err error) {
	if m.Fleet != nil {
		err = m.Fleet.Copy(m.Work.Context, entry.Session)
	}
	if err == nil {
		_, err = m.Store.Step(entry.Step)
	}
	return err
}

// IsDeleted is the test that Reach makes, for an entry that is only listed.
func (m *Manager) IsDeleted(entry catalog.Entry) bool {
	if m.Fleet != nil {
		there, err := m.Fleet.Taken(m.Work.Context, entry.Session)
		return !there && err == nil
	}
	return errors.Is(m.Reach(entry), sessions.ErrNotFound)
}

// unfitMemory returns why a fleet's recorder can never load some memory, or nil. In a fleet nobody chooses
// the host, so that is no reason to refuse, and the machine starts from the files.
func (m *Manager) unfitMemory(err error) error {
	if unfit, ok := errors.AsType[machine.MemoryError](err); ok && m.Fleet != nil && !errors.As(err, new(pool.FetchError)) {
		return unfit.Cause
	}
	return nil
}

// revive is Pool.Revive. With orFiles, it falls back as unfitMemory says.
func (m *Manager) revive(ctx context.Context, at sessions.Position, how api.Revive, orFiles bool, command string, listener api.Listener) (*machine.Machine, error) {
	revived, err := m.Pool.Revive(ctx, at, how, command, listener)
	if why := m.unfitMemory(err); why != nil && orFiles {
		listener.Say(fmt.Sprintf("this recorder cannot load the memory of %s (%v), so only its files are restored", at, why))
		how.FilesOnly = true
		return m.Pool.Revive(ctx, at, how, command, listener)
	}
	return revived, err
}

// dropMemory has the session go on from its files. The error is for a client that hears no notices.
func (t *turn) dropMemory(head sessions.Position, why error) error {
	notice := fmt.Sprintf("this recorder cannot load the memory of %s (%v), so it goes on with its files, and without its processes", t.session.Name, why)
	point, err := t.Store.ResumePoint(t.id)
	if err != nil {
		return err
	} else if point == nil {
		point = &sessions.ResumePoint{Tree: head.Step.Tree}
	}
	point.Snapshot, point.Notices = nil, append(point.Notices, notice)
	err = t.Store.Update(func(tx *store.Tx) error { return tx.SetResumePoint(t.id, point) })
	if err == nil && t.isSandbox() {
		err = sessions.Errorf(sessions.ErrConflict, "%s; this request was not carried out, and the next will be", notice)
	}
	return err
}

// isSandbox reports whether the session's client speaks E2B's API, and so hears no notices.
func (t *turn) isSandbox() bool {
	box := t.session.Sandbox
	return box != nil && box.Name == t.session.Name && box.State != sessions.SandboxKilled
}

// lossForStep is TakeLoss for a step's notice. A sandbox keeps its loss until a request has failed with it.
func (t *turn) lossForStep() (string, error) {
	if t.isSandbox() {
		return t.session.Loss, nil
	}
	return t.TakeLoss(t.session)
}

// PassOnLoss stores why a session's machine ended with no resume point, since its next step may be on another recorder.
func (m *Manager) PassOnLoss(name string) error {
	session, err := m.Store.Session(name)
	if err != nil {
		return err
	}
	m.mu.Lock()
	why := m.lost[session.ID]
	delete(m.lost, session.ID)
	m.mu.Unlock()
	if why == "" {
		return nil
	}
	loss := fmt.Sprintf("%s, so %s goes on from step %d, without what background jobs did since", why, session.Name, session.Steps)
	return m.Store.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(session.ID, func(d *sessions.Details) { d.Loss = strings.TrimPrefix(d.Loss+"; "+loss, "; ") })
		return err
	})
}

// TakeLoss returns what a session lost with a recorder, unless somebody has been told.
func (m *Manager) TakeLoss(session sessions.Session) (loss string, err error) {
	if session.Loss == "" {
		return "", nil
	}
	err = m.Store.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(session.ID, func(d *sessions.Details) { loss, d.Loss = d.Loss, "" })
		return err
	})
	return loss, err
}
