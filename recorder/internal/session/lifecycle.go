package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// wake returns the session's machine, and starts it if there is none.
func (t *turn) wake(head sessions.Position, listener api.Listener) (*machine.Machine, error) {
	if t.machine != nil {
		failure := t.machine.Err()
		if failure == nil {
			return t.machine, nil
		}
		t.discard()
		t.noteLoss(fmt.Sprintf("the machine had failed (%v)", failure))
	}
	t.mu.Lock()
	loss := t.lost[t.id]
	t.mu.Unlock()
	m, err := t.Pool.Resume(t.ctx, head, loss, listener)
	if why := t.unfitMemory(err); why != nil {
		if err = t.dropMemory(head, why); err == nil {
			m, err = t.Pool.Resume(t.ctx, head, loss, listener)
		}
	}
	if err == nil {
		t.setMachine(m)
	}
	return m, err
}

func (t *turn) wakeAtHead(listener api.Listener) (*machine.Machine, error) {
	head, err := t.Store.Step(t.session.Head)
	if err != nil {
		return nil, err
	}
	return t.wake(sessions.Position{Session: t.session, Step: head}, listener)
}

func (t *turn) noteLoss(why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost[t.id] = why
}

// discard ends the machine, if there is one, and saves nothing.
func (t *turn) discard() {
	if err := t.setMachine(nil).Close(); err != nil {
		slog.Error("close a machine", "session", t.id, "error", err)
	}
}

// stop saves a resume point and ends the machine. If that fails, the session's next step says so too.
func (t *turn) stop() (err error) {
	m := t.machine
	if m == nil {
		return nil
	}
	defer func() {
		t.discard()
		if err != nil {
			t.noteLoss(fmt.Sprintf("stopping had failed (%v)", err))
		}
	}()
	if err := m.Err(); err != nil {
		return err
	}
	files := t.Store.Batch()
	defer files.Close()
	c, err := m.Capture(files)
	if err == nil {
		err = files.Commit(func(*store.Tx) error { return nil })
	}
	if err != nil {
		return err
	}
	return m.Snapshots.SaveResumePoint(t.id, c.ResumePoint, c.Open)
}

// Stop ends a session's machine, if it has one, with a resume point.
func (m *Manager) Stop(ctx context.Context, name string) (sessions.Session, error) {
	t, err := m.enter(ctx, name, endsAbandoned, api.Listener{})
	if err != nil {
		return sessions.Session{}, err
	}
	defer t.end()
	if err := t.stop(); err != nil {
		return t.session, fmt.Errorf("%s was stopped, but its background work since step %d is lost: %w", t.session.Name, t.session.Steps, err)
	}
	if err := m.Upload(t.session.Name, true); err != nil {
		return t.session, err
	}
	return m.Store.Session(t.id)
}

// Discard ends a session's machine with no resume point. It is for one in which nothing has run since the head.
func (m *Manager) Discard(ctx context.Context, name string) error {
	t, err := m.enter(ctx, name, endsAbandoned, api.Listener{})
	if err != nil {
		return err
	}
	defer t.end()
	t.discard()
	return m.Upload(t.session.Name, false)
}

// StopFilesOnly is Stop for a session that is to go on in a fresh machine, with only its files.
func (m *Manager) StopFilesOnly(ctx context.Context, name string) error {
	t, err := m.enter(ctx, name, endsAbandoned, api.Listener{})
	if err != nil {
		return err
	}
	defer t.end()
	if err := t.stop(); err != nil {
		return err
	}
	head, err := m.Store.Step(t.session.Head)
	if err != nil {
		return err
	}
	point, err := m.Store.ResumePoint(t.id)
	if err != nil {
		return err
	}
	point = cmp.Or(point, &sessions.ResumePoint{Tree: head.Tree})
	point.Snapshot = nil
	if err := m.Store.Update(func(tx *store.Tx) error { return tx.SetResumePoint(t.id, point) }); err != nil {
		return err
	}
	return m.Upload(t.session.Name, false)
}

// StopAll is for a recorder that has no requests left.
func (m *Manager) StopAll() (err error) {
	for _, live := range m.Machines() {
		t := m.claim(live.SessionID)
		err = errors.Join(err, t.stop())
		t.end()
	}
	return err
}

// stopIdle stops a machine, unless it has been used since.
func (m *Manager) stopIdle(sessionID string, used time.Time) {
	// Nobody waits for the outcome, and the next step tells of a failure.
	_ = m.Work.Do(context.Background(), func(context.Context) error {
		t := m.claim(sessionID)
		defer t.end()
		m.mu.Lock()
		unused := t.used.Equal(used)
		m.mu.Unlock()
		if !unused {
			return nil
		}
		return t.stop()
	})
}

// Evict implements pool.Evict. It stops the least recently used of the idle machines, or else the first busy one to finish a step.
func (m *Manager) Evict(ctx context.Context, busyToo bool) {
	ctx, found := context.WithCancel(ctx)
	defer found()
	var chosen atomic.Bool
	var waiters sync.WaitGroup
	for _, id := range m.evictable(busyToo) {
		waiters.Go(func() {
			t := m.join(ctx, id, passesHeld, api.Listener{})
			defer t.end()
			if t.ticket.wait(t.ctx) == nil && !chosen.Swap(true) {
				found()
				m.mu.Lock()
				kept := t.kept > 0 // the turn before this one may have started an agent
				m.mu.Unlock()
				if !kept {
					_ = t.stop() // the session's next step tells of a failure
				}
			}
		})
	}
	<-ctx.Done()
	waiters.Wait()
}

func (m *Manager) evictable(busyToo bool) (ids []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var oldest *owner
	for id, o := range m.owners {
		if o.idle() && (oldest == nil || o.used.Before(oldest.used)) {
			oldest = o
		} else if o.machine != nil && o.kept == 0 && busyToo {
			ids = append(ids, id)
		}
	}
	if oldest != nil {
		return []string{oldest.id}
	}
	return ids
}

// Remove deletes a session, its machine, and the steps that no other session holds.
func (m *Manager) Remove(ctx context.Context, name string) (sessions.Session, error) {
	t, err := m.enter(ctx, name, endsAbandoned, api.Listener{})
	if err != nil {
		return sessions.Session{}, err
	}
	defer t.end()
	if err := m.Store.UpdateToFree(func(tx *store.Tx) error { return tx.Remove(t.id) }); err != nil {
		return t.session, err
	}
	t.discard()
	m.Pool.ClosePrepared()
	m.Breakpoints.Release(t.id)
	return t.session, errors.Join(m.Keyring.DropUnused(), m.Upload(t.session.Name, false))
}

// RemoveUnused deletes a session, unless it has a machine or a request, or has changed since it was read.
func (m *Manager) RemoveUnused(session sessions.Session) (removed bool, err error) {
	t := m.join(context.Background(), session.ID, passesHeld, api.Listener{})
	defer t.end()
	m.mu.Lock()
	inUse := t.machine != nil || t.requests > 1
	m.mu.Unlock()
	if inUse {
		return false, nil
	}
	<-t.ticket.granted
	err = m.Store.UpdateToFree(func(tx *store.Tx) (err error) {
		removed, err = tx.RemoveUnchanged(session)
		return err
	})
	return removed, err
}
