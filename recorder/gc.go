package recorder

import (
	"context"
	"errors"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// upkeep is the recorder's part in looking after the store.
type upkeep struct {
	pins pins
	// turn is held by a collection.
	turn chan struct{}
}

// GC gives up what the request says, and frees whatever nothing refers to. Steps go on meanwhile.
func (r *Recorder) GC(ctx context.Context, request api.GC, listener api.Listener) (collected api.Collected, err error) {
	if err := request.Check(); err != nil {
		return collected, err
	}
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return collected, err
	}
	defer done()
	select {
	case r.upkeep.turn <- struct{}{}:
		defer func() { <-r.upkeep.turn }()
	case <-ctx.Done():
		return collected, context.Cause(ctx)
	}
	r.standby.clear() // a guess is no reason to keep a snapshot
	defer r.upkeep.pins.watch()()

	before := r.size()
	policy := store.Policy{OlderThan: time.Duration(request.OlderThanMS) * time.Millisecond, Thin: request.Thin, Sessions: request.Sessions}
	if request.MaxBytes > 0 {
		policy.MaxSize = max(1, request.MaxBytes-(before.total-before.packs))
	}
	result, err := r.store.Collect(ctx, store.CollectOptions{
		Policy: policy, DryRun: request.DryRun, InUse: r.inUse, Notify: listener.Say,
		Remove: func(session sessions.Session) (bool, error) { return r.removeIdle(ctx, session) },
	})
	if !request.DryRun {
		defer r.sessionsChanged("")
		err = errors.Join(err, r.store.Recover(), r.store.DropUnusedSecrets()) // the reserve may have been spent
	}
	if err != nil {
		return collected, err
	}
	collected = api.Collected{DryRun: request.DryRun, Sessions: []string{}, Snapshots: jsonview.List(result.Snapshots)}
	for _, session := range result.Deleted {
		collected.Sessions = append(collected.Sessions, session.Name)
	}
	spare, images, err := r.dropSpareFiles(ctx, result, request)
	collected.Images = jsonview.List(images)
	if collected.StoreBytes = before.total - result.Freed - spare; !request.DryRun {
		collected.StoreBytes = r.size().total
	}
	// Others may have been writing, which is no reason to report less than was freed.
	collected.FreedBytes = max(before.total-collected.StoreBytes, result.Freed+spare, 0)
	collected.OverBudget = request.MaxBytes > 0 && collected.StoreBytes > request.MaxBytes
	if err == nil {
		collected.BudgetBytes, err = r.store.Budget()
	}
	return collected, err
}

func (r *Recorder) inUse() (live store.Live) {
	for _, machine := range r.Machines() {
		live.Sessions = append(live.Sessions, machine.SessionID)
	}
	r.upkeep.pins.with(func(all []pin, _ bool) {
		for _, p := range all {
			live.Points = append(live.Points, p.point)
		}
	})
	return live
}

// removeIdle deletes a session, unless it has been put to use since gc looked at it.
func (r *Recorder) removeIdle(ctx context.Context, session sessions.Session) (removed bool, err error) {
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	s, err := r.take(brief, session.ID)
	if err != nil {
		return false, context.Cause(ctx)
	}
	defer r.release(s)
	r.mu.Lock()
	live := s.sandbox != nil
	r.mu.Unlock()
	if live {
		return false, nil
	}
	err = r.store.UpdateToFree(func(tx *store.Tx) (err error) {
		removed, err = tx.RemoveUnchanged(session)
		return err
	})
	if removed && err == nil {
		r.dropHolds(session.ID)
	}
	return removed, err
}

// DeleteSnapshot leaves a step with only its files. The next GC frees the space.
func (r *Recorder) DeleteSnapshot(ctx context.Context, ref string, listener api.Listener) (step sessions.Step, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return step, err
	}
	defer done()
	at, err := sessions.Resolve(r.store, ref)
	if err == nil {
		step, err = r.Settled(ctx, at.Step.ID)
	}
	if err != nil {
		return step, err
	}
	if step.Snapshot != sessions.SnapshotFull && step.Snapshot != sessions.SnapshotRemote {
		return step, sessions.Errorf(sessions.ErrNotFound, "%s has no memory snapshot; `stepwind snapshot list %s` shows those there are", at, at.Session.Name)
	}
	// During a collection, a machine that is starting from it could have read it and not yet pinned it.
	err = r.store.BetweenCollections(ctx, listener.Say, func() error {
		return r.store.UpdateToFree(func(tx *store.Tx) error { return tx.DropSnapshot(step.ID, "its memory snapshot was deleted") })
	})
	if err != nil {
		return step, err
	}
	r.sessionsChanged(at.Session.ID)
	return r.store.Step(step.ID)
}

// Repair gives up on what is damaged, as store.Repair does, and then collects.
func (r *Recorder) Repair(ctx context.Context, listener api.Listener) (repaired api.Repaired, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return repaired, err
	}
	defer done()
	// A live machine would go on counting on the damaged pages.
	for _, machine := range r.Machines() {
		if _, err := r.Stop(ctx, machine.SessionID); err != nil && !errors.Is(err, sessions.ErrNotFound) {
			listener.Say(err.Error())
		}
	}
	report, err := r.store.Repair(ctx, listener.Say)
	if err != nil {
		return repaired, err
	}
	repaired = api.Repaired{Snapshots: []string{}, ResumePoints: []string{}}
	for _, damage := range report.Damaged {
		switch damage.Part {
		case store.PartMemory:
			repaired.Snapshots = append(repaired.Snapshots, sessions.Session{Name: damage.Session}.Ref(damage.Step))
		case store.PartResume:
			repaired.ResumePoints = append(repaired.ResumePoints, damage.Session)
		}
	}
	if _, err := r.GC(ctx, api.GC{}, listener); err != nil {
		listener.Say("the damaged packs could not be replaced: " + err.Error())
	}
	return repaired, nil
}
