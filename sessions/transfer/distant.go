package transfer

import (
	"context"
	"errors"
	"slices"

	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// Distant is a source of objects that is slow to ask for one at a time.
type Distant interface {
	object.Getter
	// Fetch makes these objects quick to get.
	Fetch(ctx context.Context, ids []object.ID) error
}

var errNotFetched = errors.New("not fetched yet")

// gather fetches all that a walk reaches, a level of its trees at a time. The walk keeps to one class of objects.
func gather(ctx context.Context, from Distant, walk func(*reach.Walker)) error {
	const wanted, fetched = 1, 2
	state := map[object.ID]uint8{}
	for {
		var level []object.ID
		walker := reach.Walker{
			Objects: [2]object.Getter{verified{from}, verified{from}}, Untrusted: true,
			Tolerate: func(err error) bool { return errors.Is(err, errNotFetched) },
			Visit: func(ref reach.Ref) error {
				if state[ref.ID] == fetched {
					return ctx.Err()
				}
				if state[ref.ID] != wanted {
					state[ref.ID], level = wanted, append(level, ref.ID)
				}
				return errNotFetched
			},
		}
		if walk(&walker); walker.Err() != nil || len(level) == 0 {
			return walker.Err()
		}
		if err := from.Fetch(ctx, level); err != nil {
			return err
		}
		for _, id := range level {
			state[id] = fetched
		}
	}
}

// FetchSnapshots verifies and stores the memory that a pull left behind. It takes the snapshots by their steps' IDs.
func FetchSnapshots(ctx context.Context, into *store.Store, snapshots map[string]*store.RemoteSnapshot, memory Distant) error {
	c := &contents{}
	for id, waiting := range snapshots {
		step, err := into.Step(id)
		if err != nil {
			return err
		}
		bare := &arrival{snapshot: &waiting.Snapshot}
		bare.ID, bare.Number = id, step.Number // the rest of the step is here already
		c.steps = append(c.steps, bare)
	}
	slices.SortFunc(c.steps, func(a, b *arrival) int { return a.Number - b.Number })
	err := gather(ctx, memory, func(w *reach.Walker) {
		for _, step := range c.steps {
			_ = w.Snapshot(*step.snapshot)
		}
	})
	if err != nil {
		return err
	}
	return c.store(ctx, into, Source{Memory: memory}, nil, func(tx *store.Tx) (err error) {
		for _, step := range c.steps {
			err = errors.Join(err, tx.ReceiveSnapshot(step.ReceivedStep))
		}
		return err
	})
}
