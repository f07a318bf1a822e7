// Package snapshot takes a machine's memory snapshots, and stores them while the machine runs on.
package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/internal/metrics"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Saver knows which steps' snapshots are on their way to the store. It is safe for concurrent use.
type Saver struct {
	Store   *store.Store
	Work    *lifetime.Group
	Events  *events.Broker
	Metrics *metrics.Set
	// pending maps a step's ID to a channel that is closed when its snapshot is stored or lost.
	pending sync.Map
}

// Expect notes that a step's snapshot is coming. SaveStep, Reuse or Settle must follow.
func (s *Saver) Expect(stepID string) { s.pending.Store(stepID, make(chan struct{})) }

// Settle ends the wait for a step's snapshot.
func (s *Saver) Settle(stepID string) {
	if waiting, ok := s.pending.LoadAndDelete(stepID); ok {
		close(waiting.(chan struct{}))
	}
}

// Pending counts the steps whose snapshots are coming.
func (s *Saver) Pending() (count int) {
	for range s.pending.Range {
		count++
	}
	return count
}

// Settled returns a step once its snapshot is no longer pending.
func (s *Saver) Settled(ctx context.Context, stepID string) (sessions.Step, error) {
	if waiting, ok := s.pending.Load(stepID); ok {
		select {
		case <-waiting.(chan struct{}):
		case <-ctx.Done():
			return sessions.Step{}, context.Cause(ctx)
		}
	}
	return s.Store.Step(stepID)
}

// Reuse gives a step whose machine failed the last snapshot that the machine stored, which may be nil.
func (s *Saver) Reuse(stepID string, last *sessions.Snapshot) error {
	defer s.Settle(stepID)
	if last == nil {
		return s.drop(stepID, "the machine failed")
	}
	memory := s.Store.MemoryBatch()
	defer memory.Close()
	return memory.CommitSnapshot(stepID, *last)
}

// Follow gives an expected step its parent's snapshot, in the background, once that is stored.
func (s *Saver) Follow(step sessions.Step) {
	s.Work.Go(func() {
		defer s.Events.Publish(api.Event{Type: api.SnapshotStored, SessionID: step.Session, StepID: step.ID})
		defer s.Settle(step.ID)
		_, err := s.Settled(context.Background(), step.Parent)
		if err == nil {
			err = s.Store.Update(func(tx *store.Tx) error { return tx.ShareSnapshot(step.ID, step.Parent) })
		}
		if err != nil && !errors.Is(err, sessions.ErrNotFound) {
			s.noteLost(step.ID, "its parent's memory could not be shared: "+err.Error())
		}
	})
}

func (s *Saver) drop(stepID, why string) error {
	return s.Store.Update(func(tx *store.Tx) error { return tx.DropSnapshot(stepID, why) })
}

// noteLost keeps trying, since what lost the snapshot may have been a full
// disk. Meanwhile the step is listed as pending, and has no snapshot either way.
func (s *Saver) noteLost(stepID, why string) {
	s.Metrics.Failed(metrics.Recorder, "snapshot_lost")
	err := s.drop(stepID, why)
	if err == nil {
		return
	}
	slog.Error("mark a snapshot as lost", "step", stepID, "error", err)
	s.Work.Go(func() {
		for err != nil {
			select {
			case <-time.After(time.Second):
				err = s.drop(stepID, why)
			case <-s.Work.Context.Done():
				return
			}
		}
	})
}
