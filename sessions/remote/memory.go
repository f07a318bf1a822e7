package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// fetchAll fetches the snapshots that a pull left on their remotes, of those steps of a session that have one. It returns the bytes fetched.
func fetchAll(ctx context.Context, into *store.Store, name string, steps []sessions.Step, listener Listener) (bytes int64, err error) {
	type origin struct{ remote, entry string }
	waiting := map[origin]map[string]*store.RemoteSnapshot{}
	for _, step := range steps {
		snapshot, err := into.RemoteSnapshot(step.ID)
		if err != nil {
			return 0, err
		}
		if snapshot == nil {
			continue
		}
		from := origin{snapshot.Remote, snapshot.Entry}
		if waiting[from] == nil {
			waiting[from] = map[string]*store.RemoteSnapshot{}
		}
		waiting[from][step.ID] = snapshot
	}
	for from, snapshots := range waiting {
		r, err := Open(from.remote, listener)
		if err == nil {
			progress := r.newMeter("fetched")
			err = r.fetchMemory(ctx, into, name, from.entry, snapshots, progress)
			bytes += progress.bytes
		}
		if err != nil {
			return bytes, fmt.Errorf("fetch memory from %s: %w", from.remote, err)
		}
	}
	return bytes, nil
}

func (r *Remote) fetchMemory(ctx context.Context, into *store.Store, name, key string, snapshots map[string]*store.RemoteSnapshot, progress *meter) (err error) {
	if err := r.checkFormat(ctx); err != nil {
		return err
	}
	// The step may have come with a session that has been pruned since, and live on in this one.
	var packs []string
	e, err := r.readEntry(ctx, key)
	if err == nil {
		packs = e.Memory
	} else if errors.As(err, new(deleted)) {
		tips, _ := r.tips(ctx, name) // without any, the first error stands
		for _, tip := range tips {
			packs, err = append(packs, tip.Memory...), nil
		}
	}
	if err != nil {
		return err
	}
	_, shelf := r.shelves(into)
	memory, err := shelf.source(ctx, "memory "+key, packs, progress)
	if err != nil {
		return err
	}
	defer func() { memory.finish(err) }()
	return transfer.FetchSnapshots(ctx, into, snapshots, memory)
}

// ErrForeign is the error for memory that came from another store, and that nobody has vouched for.
var ErrForeign = errors.New("it came from another store, and is input to the runtime on this machine: if you trust its sender, restore it with --trust")

// FetchMemory makes sure that a step's memory, if it is on a remote, is in the store. It fetches none that is not trusted.
func FetchMemory(ctx context.Context, into *store.Store, at sessions.Position, trust bool, listener Listener) error {
	waiting, err := into.RemoteSnapshot(at.Step.ID)
	if waiting == nil || err != nil {
		return err
	}
	if waiting.Foreign && !trust {
		return ErrForeign
	}
	if listener.Notice != nil {
		listener.Notice(fmt.Sprintf("fetching the memory of %s from %s", at, waiting.Remote))
	}
	_, err = fetchAll(ctx, into, at.Session.Name, []sessions.Step{at.Step}, listener)
	return err
}
