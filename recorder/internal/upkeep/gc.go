// Package upkeep frees what a store no longer needs, and keeps it to its budget, while steps go on.
package upkeep

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/pool"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/recorder/internal/tools"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
)

// Sessions is what upkeep needs of the sessions' owners.
type Sessions interface {
	Machines() []api.Machine
	Stop(ctx context.Context, name string) (sessions.Session, error)
	RemoveUnused(sessions.Session) (removed bool, err error)
}

// Keeper looks after one store. It is safe for concurrent use.
type Keeper struct {
	Store    *store.Store
	Events   *events.Broker
	Keyring  *keyring.Keyring
	Uploads  *uploads.Dir
	Tools    *tools.Shelf
	Saver    *snapshot.Saver
	Pool     *pool.Pool
	Sessions Sessions
	Backends []vmm.Backend
	// Collecting lets one collection run at a time.
	Collecting *semaphore.Weighted
}

// GC gives up what the request says, and frees whatever nothing refers to. Steps go on meanwhile.
func (k *Keeper) GC(ctx context.Context, request api.GC, listener api.Listener) (collected api.Collected, err error) {
	if err := request.Check(); err != nil {
		return collected, err
	}
	if err := k.Collecting.Acquire(ctx, 1); err != nil {
		return collected, context.Cause(ctx)
	}
	defer k.Collecting.Release(1)
	if !request.DryRun {
		k.Pool.ClosePrepared() // a machine that may never be used is no reason to keep a snapshot
		k.Uploads.Expire()
	}
	defer k.Pool.Pins.Watch()()

	before := k.size()
	policy := store.Policy{OlderThan: time.Duration(request.OlderThanMS) * time.Millisecond, Thin: request.Thin, Sessions: request.Sessions}
	if request.MaxBytes > 0 {
		policy.MaxSize = max(1, request.MaxBytes-(before.total-before.packs-before.copies))
	}
	result, err := k.Store.Collect(ctx, store.CollectOptions{
		Policy: policy, DryRun: request.DryRun, Notify: listener.Say, Remove: k.Sessions.RemoveUnused,
		InUse: func() store.Live { return k.inUse(request.DryRun) },
	})
	if !request.DryRun {
		defer k.Events.SessionsChanged("")
		err = errors.Join(err, k.Store.Recover(), k.Keyring.DropUnused()) // the reserve may have been spent
	}
	if err != nil {
		return collected, err
	}
	collected = api.Collected{DryRun: request.DryRun, Sessions: []string{}, Snapshots: jsonview.List(result.Snapshots)}
	for _, session := range result.Deleted {
		collected.Sessions = append(collected.Sessions, session.Name)
	}
	spare, images, err := k.dropSpareFiles(ctx, result, request)
	collected.Images = jsonview.List(images)
	collected.StoreBytes = before.total - result.Freed - spare
	if !request.DryRun {
		collected.StoreBytes = k.size().total
	}
	// Others may have been writing, which is no reason to report less than was freed.
	collected.FreedBytes = max(before.total-collected.StoreBytes, result.Freed+spare, 0)
	collected.OverBudget = request.MaxBytes > 0 && collected.StoreBytes > request.MaxBytes
	if err == nil {
		collected.BudgetBytes, err = k.Store.Budget()
	}
	return collected, err
}

// inUse leaves prepared machines out of a dry run, since a real one would have closed them.
func (k *Keeper) inUse(dryRun bool) (live store.Live) {
	for _, m := range k.Sessions.Machines() {
		live.Sessions = append(live.Sessions, m.SessionID)
	}
	k.Pool.Pins.With(func(all []machine.Pin, _ bool) {
		for _, pin := range all {
			if !dryRun || !pin.Paused {
				live.Points = append(live.Points, pin.Point, sessions.ResumePoint{Tree: pin.Files})
			}
		}
	})
	return live
}

// DeleteSnapshot leaves a step with only its files. The next GC frees the space.
func (k *Keeper) DeleteSnapshot(ctx context.Context, ref string, listener api.Listener) (step sessions.Step, err error) {
	at, err := sessions.Resolve(k.Store, ref)
	if err == nil {
		step, err = k.Saver.Settled(ctx, at.Step.ID)
	}
	if err != nil {
		return step, err
	}
	if step.Snapshot != sessions.SnapshotFull && step.Snapshot != sessions.SnapshotRemote {
		return step, sessions.Errorf(sessions.ErrNotFound, "%s has no memory snapshot; `stepwind snapshot list %s` shows those there are", at, at.Session.Name)
	}
	// During a collection, a machine that is starting from it could have read it and not yet pinned it.
	err = k.Store.BetweenCollections(ctx, listener.Say, func() error {
		return k.Store.UpdateToFree(func(tx *store.Tx) error { return tx.DropSnapshot(step.ID, "its memory snapshot was deleted") })
	})
	if err != nil {
		return step, err
	}
	k.Events.SessionsChanged(at.Session.ID)
	return k.Store.Step(step.ID)
}

// Repair gives up on what is damaged, as store.Repair does, and then collects.
func (k *Keeper) Repair(ctx context.Context, listener api.Listener) (repaired api.Repaired, err error) {
	k.Pool.ClosePrepared()
	// A live machine would go on counting on the damaged pages.
	for _, m := range k.Sessions.Machines() {
		if _, err := k.Sessions.Stop(ctx, m.SessionID); err != nil && !errors.Is(err, sessions.ErrNotFound) {
			listener.Say(err.Error())
		}
	}
	report, err := k.Store.Repair(ctx, listener.Say)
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
	if _, err := k.GC(ctx, api.GC{}, listener); err != nil {
		listener.Say("the damaged packs could not be replaced: " + err.Error())
	}
	return repaired, nil
}
