package recorder

import (
	"context"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// wake returns a session's machine, and starts it if there is none: at its
// resume point, or failing that at its head.
func (r *Recorder) wake(ctx context.Context, s *seat, head sessions.Position, listener api.Listener) (*sandbox, error) {
	var notices []string
	r.mu.Lock()
	b, loss := s.sandbox, r.lost[s.sessionID]
	r.mu.Unlock()
	if b != nil {
		if b.Err() == nil {
			return b, nil
		}
		notices = append(notices, fmt.Sprintf("the machine had failed (%v), so it went on from %s, without what background jobs did since", b.Err(), head))
		r.discard(s)
	} else if loss != "" {
		notices = append(notices, fmt.Sprintf("%s, so the machine went on from %s, without what background jobs did since", loss, head))
	}

	if head.Step.HasFiles && head.Session.Config.Backend == "" {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%s was watched on the host, and has no sandbox: start one with `stepwind branch %[1]s NAME --files-only`", head.Session.Name)
	}
	release, err := r.store.Hold() // until the machine has pinned what it starts from
	if err != nil {
		return nil, err
	}
	defer release()
	from, err := r.store.ResumePoint(s.sessionID)
	if err != nil {
		return nil, err
	}
	if from == nil {
		point, lost, err := r.pointAt(ctx, head, api.Revive{}, listener)
		if err != nil {
			return nil, withCure(err, head, "restore "+head.Session.Name)
		}
		if from = &point; lost != "" {
			notices = []string{lost}
		}
	} else if from.Snapshot == nil {
		notices = []string{freshNotice}
	}
	if b, err = r.start(ctx, head.Session.Config, *from, listener); err != nil {
		return nil, withCure(err, head, "restore "+head.Session.Name)
	}
	b.notices = notices
	r.seatSandbox(s, b)
	return b, nil
}

// Stop ends a session's machine, if it has one. A resume point keeps what
// background jobs have done since the head, and the next step goes on from it.
func (r *Recorder) Stop(ctx context.Context, name string) (sessions.Session, error) {
	_, s, session, exit, err := r.enter(ctx, name)
	if err != nil {
		return session, err
	}
	defer exit()
	if err := r.suspend(s); err != nil {
		return session, fmt.Errorf("%s was stopped, but its background work since step %d is lost: %w", session.Name, session.Steps, err)
	}
	return r.store.Session(session.ID)
}

// suspendUnasked is suspend with nobody waiting for the outcome, so the next step tells of a failure.
func (r *Recorder) suspendUnasked(s *seat) {
	if err := r.suspend(s); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lost[s.sessionID] = fmt.Sprintf("stopping had failed (%v)", err)
	}
}

// suspend saves a resume point and ends the machine. The caller holds the turn.
func (r *Recorder) suspend(s *seat) error {
	r.mu.Lock()
	b := s.sandbox
	r.mu.Unlock()
	if b == nil {
		return nil
	}
	defer r.discard(s)
	if err := b.Err(); err != nil {
		return err
	}

	files := r.store.Batch()
	defer files.Close()
	c, err := b.capture(files)
	if err == nil {
		err = files.Commit(func(*store.Tx) error { return nil })
	}
	if err != nil {
		return err
	}
	saved := make(chan error, 1)
	r.save(b, c, func(memory *store.Batch, snapshot *sessions.Snapshot) error {
		point := &sessions.ResumePoint{Tree: c.tree, Snapshot: snapshot, Read: c.Read, Requests: c.traffic.requests}
		return memory.Commit(func(tx *store.Tx) error { return tx.SetResumePoint(s.sessionID, point) })
	}, func(err error) { saved <- err })
	return <-saved
}

// Remove deletes a session, its machine, and the steps that no other session holds.
func (r *Recorder) Remove(ctx context.Context, name string) (sessions.Session, error) {
	_, s, session, exit, err := r.enter(ctx, name)
	if err != nil {
		return session, err
	}
	defer exit()
	if err := r.store.UpdateToFree(func(tx *store.Tx) error { return tx.Remove(session.ID) }); err != nil {
		return session, err
	}
	r.discard(s)
	r.standby.clear()
	r.dropHolds(session.ID)
	return session, r.store.DropUnusedSecrets()
}
