package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm"
)

// saveLimit bounds a runtime's checkpoint, which follows the memory in use.
const saveLimit = 10 * time.Minute

// saveStep snapshots a captured machine as a step's, and returns once the
// machine runs again. The snapshot is stored in the background.
func (r *Recorder) saveStep(b *sandbox, c captured, step sessions.Step) {
	r.save(b, c, func(batch *store.Batch, snapshot *sessions.Snapshot) error {
		return batch.CommitSnapshot(step.ID, *snapshot)
	}, func(err error) {
		if err != nil {
			r.noteLostSnapshot(step.ID, "its memory could not be saved: "+err.Error())
		}
		r.settle(step.ID)
		r.events.publish(api.Event{Type: api.SnapshotStored, SessionID: step.Session, StepID: step.ID})
	})
}

// noteLostSnapshot keeps trying, since what lost the snapshot may have been a
// full disk. Meanwhile the step is listed as pending, and has no snapshot either way.
func (r *Recorder) noteLostSnapshot(stepID, why string) {
	note := func() error { return r.store.Update(func(tx *store.Tx) error { return tx.DropSnapshot(stepID, why) }) }
	err := note()
	if err == nil {
		return
	}
	slog.Error("mark a snapshot as lost", "step", stepID, "error", err)
	r.work.Go(func() {
		for err != nil {
			select {
			case <-time.After(time.Second):
				err = note()
			case <-r.life.Done():
				return
			}
		}
	})
}

// save takes a snapshot and starts to store it. Then commit records it, and
// finish hears how it all went.
func (r *Recorder) save(b *sandbox, c captured, commit func(*store.Batch, *sessions.Snapshot) error, finish func(error)) {
	// Whether the snapshot may be relative depends on the last one having been
	// stored. One that is whole anyway is taken while that goes on.
	last, whole := b.stored, b.info.WholeSnapshots
	if <-b.storedBefore; !whole {
		<-last
		whole = b.maps == nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()
	taken, err := b.Save(ctx, whole)

	stored := make(chan struct{})
	b.storedBefore, b.stored = last, stored
	r.work.Go(func() {
		defer close(stored)
		<-last
		b.fallback = sessions.ResumePoint{Tree: c.tree}
		if err == nil {
			err = r.storeSnapshot(b, c, taken, commit)
			taken.Release()
		}
		if err != nil {
			b.maps = nil
		}
		finish(err)
	})
}

func (r *Recorder) storeSnapshot(b *sandbox, c captured, taken *vmm.Snapshot, commit func(*store.Batch, *sessions.Snapshot) error) (err error) {
	snapshot := &sessions.Snapshot{Parts: map[string]blob.Blob{}, Backend: b.info.Name, Tools: b.tools, CPU: hostCPU()}
	if b.image.Drifts && !b.info.CopiesImage {
		if snapshot.ImageFiles, err = imageFilesInUse(b.image, tree.Open(r.store, c.tree), c.State.Open); err != nil {
			return err
		}
	}
	batch := r.store.MemoryBatch()
	defer batch.Close()
	maps := map[string]*blockmap.Map{}
	for _, part := range taken.Parts {
		source := blockmap.Source{Size: part.Size, Data: part.Data, Relative: part.Relative, Stream: part.Stream}
		for _, extent := range part.Extents {
			source.Extents = append(source.Extents, blockmap.Extent(extent))
		}
		previous := b.maps[part.Name]
		if previous == nil {
			previous = &blockmap.Map{}
		}
		if maps[part.Name], err = previous.Next(context.Background(), batch, source); err != nil {
			return err
		}
		snapshot.Parts[part.Name] = maps[part.Name].Blob
	}
	if err := commit(batch, snapshot); err != nil {
		return err
	}
	b.maps, b.fallback.Snapshot = maps, snapshot
	b.pins.change(b, func(p *pin) { p.point = b.fallback })
	return nil
}

// expect notes that a step's snapshot is coming. Settle must follow.
func (r *Recorder) expect(stepID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.storing[stepID] = make(chan struct{})
}

func (r *Recorder) settle(stepID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if waiting := r.storing[stepID]; waiting != nil {
		close(waiting)
		delete(r.storing, stepID)
	}
}

// Settled returns a step once its snapshot is no longer pending.
func (r *Recorder) Settled(ctx context.Context, stepID string) (sessions.Step, error) {
	r.mu.Lock()
	waiting := r.storing[stepID]
	r.mu.Unlock()
	if waiting != nil {
		select {
		case <-waiting:
		case <-ctx.Done():
			return sessions.Step{}, context.Cause(ctx)
		}
	}
	return r.store.Step(stepID)
}

// storedParts is a stored snapshot as a backend reads it.
type storedParts struct {
	objects object.BulkGetter
	blobs   map[string]blob.Blob
	maps    map[string]func() (*blockmap.Map, error)
}

func newStoredParts(objects object.BulkGetter, snapshot sessions.Snapshot) *storedParts {
	p := &storedParts{objects: objects, blobs: snapshot.Parts, maps: map[string]func() (*blockmap.Map, error){}}
	for name, part := range snapshot.Parts {
		p.maps[name] = sync.OnceValues(func() (*blockmap.Map, error) { return blockmap.Load(objects, part) })
	}
	return p
}

func (p *storedParts) Stat(name string) (int64, string, error) {
	part, ok := p.blobs[name]
	if !ok {
		return 0, "", fmt.Errorf("the snapshot has no part %q", name)
	}
	return part.Size, fmt.Sprintf("%s-%d", part.Root, part.Size), nil
}

func (p *storedParts) Copy(ctx context.Context, name string, dst io.WriterAt) error {
	if _, _, err := p.Stat(name); err != nil {
		return err
	}
	m, err := p.maps[name]()
	if err != nil {
		return err
	}
	return m.CopyTo(ctx, p.objects, dst)
}

func (p *storedParts) loadAll() (maps map[string]*blockmap.Map, err error) {
	maps = map[string]*blockmap.Map{}
	for name, load := range p.maps {
		m, loadErr := load()
		maps[name], err = m, errors.Join(err, loadErr)
	}
	return maps, err
}
