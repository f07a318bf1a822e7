package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
)

const freshNotice = "this is a fresh machine with the earlier files, but none of the earlier processes or variables"

// Restore moves a session back to one of its steps, with that step's machine.
// The later steps are kept as a new session. If it fails, nothing has changed.
func (r *Recorder) Restore(ctx context.Context, ref string, how api.Revive, listener api.Listener) (restored api.Restored, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return restored, err
	}
	defer done()
	at, err := sessions.Resolve(r.store, ref)
	if err != nil {
		return restored, err
	}
	state, err := jsonview.NewState(r.store, at.Step.Record)
	if err != nil {
		return restored, err
	}
	s, _, err := r.takeSession(ctx, at.Session.ID)
	if err != nil {
		return restored, err
	}
	defer r.release(s)
	if r.room.full() && !r.HasPrepared() {
		r.suspendUnasked(s) // nobody else can, while this has the turn
	}
	b, err := r.revive(ctx, at, how, "restore "+at.String(), listener)
	if err != nil {
		return restored, err
	}

	var kept *sessions.Session
	var keptSeat *seat
	err = r.store.Update(func(tx *store.Tx) (err error) {
		if kept, err = tx.Rewind(at.Session.ID, at.Step); err != nil {
			return err
		}
		if kept != nil {
			if keptSeat, err = r.take(ctx, kept.ID); err != nil {
				return err
			}
		}
		return adopt(tx, at.Session.ID, b)
	})
	if err != nil {
		if keptSeat != nil {
			r.release(keptSeat)
		}
		return restored, errors.Join(err, b.close())
	}

	restored = api.Restored{Session: at.Session.Name, Step: at.Step.Number, FilesOnly: b.fallback.Snapshot == nil, State: state}
	if kept != nil {
		restored.KeptAs = &kept.Name
	}
	previous := r.seatSandbox(s, b)
	r.work.Go(func() {
		if err := r.retire(previous, keptSeat); err != nil {
			slog.Error("stop the machine that a restore replaced", "session", at.Session.Name, "error", err)
		}
	})
	return restored, nil
}

// retire ends the machine that a restore replaced. Its background work goes with the kept steps.
func (r *Recorder) retire(b *sandbox, kept *seat) error {
	if kept != nil {
		defer r.release(kept)
		r.seatSandbox(kept, b)
		return r.suspend(kept)
	}
	if b != nil {
		return b.close()
	}
	return nil
}

// Branch starts a session at a step of another, with that step's machine.
func (r *Recorder) Branch(ctx context.Context, ref string, request api.Branch, listener api.Listener) (branch sessions.Session, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return branch, err
	}
	defer done()
	at, err := sessions.Resolve(r.store, ref)
	if err != nil {
		return branch, err
	}
	if err := r.checkNewName(request.Name, at.Session.Name); err != nil {
		return branch, err
	}
	if err := overrideShared(&at.Session.Config, request.Shared); err != nil {
		return branch, err
	}
	b, err := r.revive(ctx, at, request.Revive, fmt.Sprint("branch ", at, " ", cmp.Or(request.Name, "NAME")), listener)
	if err != nil {
		return branch, err
	}

	var s *seat
	err = r.store.Update(func(tx *store.Tx) error {
		name, err := freeName(tx, request.Name, at.Session.Name)
		if err == nil {
			branch, err = tx.Branch(at, name)
		}
		if err == nil {
			s, err = r.take(ctx, branch.ID) // before anyone else can see the session
		}
		if err != nil {
			return err
		}
		return adopt(tx, branch.ID, b)
	})
	if s != nil {
		defer r.release(s)
	}
	if err != nil {
		return sessions.Session{}, errors.Join(err, b.close())
	}
	r.seatSandbox(s, b)
	return r.store.Session(branch.ID)
}

// adopt records a session's backend and image, and whether its machine is a fresh
// one, so that a crash does not bring the head's memory back.
func adopt(tx *store.Tx, sessionID string, b *sandbox) error {
	_, err := tx.SetDetails(sessionID, func(d *sessions.Details) {
		if d.Config.ImageID == "" {
			d.Config = b.config
		}
		d.Config.Backend, d.Config.ImageID = b.info.Name, b.image.ID
	})
	if err != nil || b.fallback.Snapshot != nil {
		return err
	}
	return tx.SetResumePoint(sessionID, &b.fallback)
}

// revive starts a machine at a step. The command is what the user would run again with --files-only.
func (r *Recorder) revive(ctx context.Context, at sessions.Position, how api.Revive, command string, listener api.Listener) (*sandbox, error) {
	release, err := r.store.Hold() // until the machine has pinned what it starts from
	if err != nil {
		return nil, err
	}
	defer release()
	from, lost, err := r.pointAt(ctx, at, how, listener)
	if err != nil {
		return nil, withCure(err, at, command)
	}
	config := at.Session.Config
	if from.Snapshot != nil {
		if config.Backend = from.Snapshot.Backend; how.Backend != "" && how.Backend != config.Backend {
			return nil, withCure(&memoryError{fmt.Errorf("it was taken on %s", config.Backend)}, at, command+" --backend "+how.Backend)
		}
	} else if config.ImageID == "" {
		// A session watched on the host gets its first sandbox.
		if config, err = r.configure(ctx, api.NewSession{Backend: how.Backend, Image: config.Image, WorkDir: config.WorkDir, Shared: config.Shared}, listener); err != nil {
			return nil, err
		}
	} else {
		config.Backend = cmp.Or(how.Backend, config.Backend)
		backend, err := r.backendsFor(config, listener).choose(ctx, config.Backend, listener)
		if err != nil {
			return nil, err
		}
		config.Backend = backend.Info().Name
	}
	b, err := r.start(ctx, config, from, listener)
	if err != nil {
		return nil, withCure(err, at, command)
	}
	if from.Snapshot == nil {
		b.notices = []string{freshNotice}
	}
	if lost != "" {
		listener.Say(lost)
	}
	return b, nil
}

// pointAt returns what a step's machine starts from, once its snapshot is
// stored. If the step has no memory to give, lost is a notice that says so.
func (r *Recorder) pointAt(ctx context.Context, at sessions.Position, how api.Revive, listener api.Listener) (point sessions.ResumePoint, lost string, err error) {
	if !at.Step.HasFiles {
		return point, "", sessions.Errorf(sessions.ErrInvalid, "%s was not recorded in a sandbox, so it has no machine: give it one with `stepwind rerun %s --name NAME`", at, at.Session.Name)
	}
	if point.Tree = at.Step.Tree; how.FilesOnly {
		return point, "", nil
	}
	step, err := r.Settled(ctx, at.Step.ID)
	if err != nil {
		return point, "", err
	}
	if err = remote.FetchMemory(ctx, r.store, at, how.Trust, remote.Listener{Notice: listener.Say}); err == nil {
		point.Snapshot, err = r.store.Snapshot(step.ID)
	}
	if err != nil {
		return point, "", &memoryError{err}
	}
	if point.Snapshot != nil && point.Snapshot.Foreign && !how.Trust {
		return point, "", &memoryError{remote.ErrForeign}
	}
	if point.Snapshot == nil {
		lost = fmt.Sprintf("%s has only its files (%s), so its processes and variables are lost", at, cmp.Or(step.SnapshotNote, "no memory was stored"))
		if at.Session.Config.Backend == "" {
			lost = at.Session.Name + " was watched on the host, so its sandboxes have only the workspace's files"
		}
	}
	return point, lost, nil
}
