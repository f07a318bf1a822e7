package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions/internal/reach"
)

// SnapshotCost is what one memory snapshot takes.
type SnapshotCost struct {
	Ref     string    `json:"ref"`
	Step    int       `json:"step"`
	StepID  string    `json:"id"`
	Backend string    `json:"backend"`
	Taken   time.Time `json:"taken"`
	// Added is what it needs beyond the snapshots before it, so that the whole store's add up to their total.
	Added int64 `json:"added_bytes"`
	// Unique is what it alone needs: deleting it frees that much.
	Unique int64 `json:"unique_bytes"`
	// Kept says why no policy would drop it, if none would.
	Kept string `json:"kept,omitempty"`
	// Foreign is set if it restores only with --trust.
	Foreign bool `json:"foreign,omitempty"`
}

// SnapshotCosts lists the snapshots of the sessions with these IDs, or with none of every session, the oldest first.
func (s *Store) SnapshotCosts(ctx context.Context, sessionIDs ...string) (costs []SnapshotCost, err error) {
	err = s.BetweenCollections(ctx, nil, func() error {
		c, err := s.takeCensus(ctx)
		if err == nil {
			err = c.classes[reach.Memory].scan(ctx, checksums)
		}
		if err == nil {
			costs, err = c.costs(ctx, sessionIDs)
		}
		return err
	})
	return costs, err
}

// costs marks the snapshots forwards and then backwards. An object that has the same owner both ways has no other.
func (c *census) costs(ctx context.Context, sessionIDs []string) ([]SnapshotCost, error) {
	steps := slices.DeleteFunc(slices.Clone(c.steps), func(step *countedStep) bool { return step.manifest.IsZero() })
	slices.SortStableFunc(steps, func(a, b *countedStep) int { return a.record.Started.Compare(b.record.Started) })
	costs := make([]SnapshotCost, len(steps))
	forwards, backwards := c.newMarks(ctx), c.newMarks(ctx)
	forwards.walker.Tolerate, backwards.walker.Tolerate = isDamage, isDamage // this frees nothing
	nodes := newNodeCache(c.classes[reach.Memory])
	forwards.walker.Objects[reach.Memory], backwards.walker.Objects[reach.Memory] = nodes, nodes
	var other sync.WaitGroup
	other.Go(func() {
		backwards.rank = everyRank
		for _, session := range c.sessions {
			if session.resume != nil && session.resume.Snapshot != nil {
				_ = backwards.walker.Snapshot(*session.resume.Snapshot)
			}
		}
		for i := len(steps) - 1; i >= 0 && ctx.Err() == nil; i-- {
			backwards.rank = rank(i + 1)
			_, _ = backwards.walker.Manifest(steps[i].manifest)
		}
	})
	ref, protected := c.refs(), c.protections()
	for i := 0; i < len(steps) && ctx.Err() == nil; i++ {
		step := steps[i]
		costs[i] = SnapshotCost{Ref: ref(step), Step: step.number, StepID: step.id, Taken: step.record.Started.UTC(), Kept: protected[step]}
		forwards.rank = rank(i + 1)
		if snapshot, _ := forwards.walker.Manifest(step.manifest); snapshot != nil {
			costs[i].Backend, costs[i].Foreign = snapshot.Backend, snapshot.Foreign
		}
	}
	other.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	for i, it := range c.classes[reach.Memory].items {
		if first := forwards.owners[reach.Memory][i]; first != 0 {
			if costs[first-1].Added += it.at.Length; first == backwards.owners[reach.Memory][i] {
				costs[first-1].Unique += it.at.Length
			}
		}
	}

	held := map[string]bool{}
	for _, session := range c.sessions {
		if slices.Contains(sessionIDs, session.ID) {
			for step := range session.lineage {
				held[step.id] = true
			}
		}
	}
	costs = slices.DeleteFunc(costs, func(cost SnapshotCost) bool { return len(sessionIDs) > 0 && !held[cost.StepID] })
	if err := forwards.err(); err != nil {
		return nil, err
	}
	return costs, backwards.err()
}
