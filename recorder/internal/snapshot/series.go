package snapshot

import (
	"cmp"
	"context"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

// saveLimit bounds a runtime's checkpoint, which follows the memory in use.
const saveLimit = 10 * time.Minute

// Source is the machine that a series is of.
type Source struct {
	vmm.Machine
	Info  vmm.Info
	Image *image.Image
	// Tools has the hashes of the binaries that the machine runs on.
	Tools map[string]string
	// Images keeps the image files that snapshots use, and PinImageFile saves one from gc while the machine lives.
	Images       *image.Cache
	PinImageFile func(image.FileVersion)
}

// Series is one machine's snapshots. Each stores only the pages that the one before it lacks. Its calls must not overlap.
type Series struct {
	saver  *Saver
	source Source
	// onStored hears of each point that has become the latest.
	onStored func(sessions.ResumePoint)
	pinned   map[image.FileVersion]bool

	// storedBefore is what stored was for the snapshot before the latest.
	storedBefore chan struct{}
	// stored is closed once the latest snapshot is stored or has failed. Until
	// then, the fields below belong to the goroutine that is storing it.
	stored chan struct{}
	maps   map[string]*blockmap.Map
	latest sessions.ResumePoint
}

// NewSeries starts the series of a machine that began at from. Parts is nil if it was booted afresh.
func (s *Saver) NewSeries(source Source, from sessions.ResumePoint, parts *Parts, onStored func(sessions.ResumePoint)) (series *Series, err error) {
	none := make(chan struct{})
	close(none)
	series = &Series{saver: s, source: source, onStored: onStored, pinned: map[image.FileVersion]bool{}, storedBefore: none, stored: none, latest: from}
	if parts != nil {
		series.maps, err = parts.loadAll()
	}
	return series, err
}

// Latest waits for the snapshot that is being stored, and returns where to go on from if the machine dies.
func (s *Series) Latest() sessions.ResumePoint {
	<-s.stored
	return s.latest
}

// SaveStep snapshots a captured machine as a step's, and returns once the machine runs
// again. The snapshot is stored in the background. Open lists the files that the machine has open.
func (s *Series) SaveStep(step sessions.Step, open []string) {
	s.save(step.Tree, open, func(memory *store.Batch, snapshot *sessions.Snapshot) error {
		return memory.CommitSnapshot(step.ID, *snapshot)
	}, func(err error) {
		if err != nil {
			s.saver.noteLost(step.ID, "its memory could not be saved: "+err.Error())
		}
		s.saver.Settle(step.ID)
		s.saver.Events.Publish(api.Event{Type: api.SnapshotStored, SessionID: step.Session, StepID: step.ID})
	})
}

// SaveResumePoint snapshots a captured machine as the place where its session goes on, and waits until that is stored.
func (s *Series) SaveResumePoint(sessionID string, point sessions.ResumePoint, open []string) error {
	saved := make(chan error, 1)
	s.save(point.Tree, open, func(memory *store.Batch, snapshot *sessions.Snapshot) error {
		point.Snapshot = snapshot
		return memory.Commit(func(tx *store.Tx) error { return tx.SetResumePoint(sessionID, &point) })
	}, func(err error) { saved <- err })
	return <-saved
}

// save takes a snapshot and starts to store it. Then commit records it, and finish hears how it all went.
func (s *Series) save(files object.ID, open []string, commit func(*store.Batch, *sessions.Snapshot) error, finish func(error)) {
	// Whether the snapshot may be relative depends on the last one having been
	// stored. One that is whole anyway is taken while that goes on.
	last, whole := s.stored, s.source.Info.WholeSnapshots
	<-s.storedBefore
	if !whole {
		<-last
		whole = s.maps == nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()
	taken, err := s.source.Save(ctx, whole)
	var used imageFiles
	if err == nil {
		if used, err = s.openImageFiles(open); err != nil {
			taken.Release()
		}
	}

	stored := make(chan struct{})
	s.storedBefore, s.stored = last, stored
	s.saver.Work.Go(func() {
		defer close(stored)
		defer used.close()
		<-last
		s.latest = sessions.ResumePoint{Tree: files}
		if err == nil {
			err = s.store(taken, used, commit)
			taken.Release()
		}
		if err != nil {
			s.maps = nil
		}
		finish(err)
	})
}

func (s *Series) store(taken *vmm.Snapshot, used imageFiles, commit func(*store.Batch, *sessions.Snapshot) error) (err error) {
	snapshot := &sessions.Snapshot{Parts: map[string]blob.Blob{}, Backend: s.source.Info.Name, Tools: s.source.Tools, CPU: hostCPU()}
	if snapshot.ImageFiles, err = used.keep(s.source.Images, tree.Open(s.saver.Store, s.latest.Tree)); err != nil {
		return err
	}
	batch := s.saver.Store.MemoryBatch()
	defer batch.Close()
	maps := map[string]*blockmap.Map{}
	for _, part := range taken.Parts {
		source := blockmap.Source{Size: part.Size, Data: part.Data, Relative: part.Relative, Stream: part.Stream}
		for _, extent := range part.Extents {
			source.Extents = append(source.Extents, blockmap.Extent(extent))
		}
		if maps[part.Name], err = cmp.Or(s.maps[part.Name], &blockmap.Map{}).Next(context.Background(), batch, source); err != nil {
			return err
		}
		snapshot.Parts[part.Name] = maps[part.Name].Blob
	}
	if err := commit(batch, snapshot); err != nil {
		return err
	}
	s.maps, s.latest.Snapshot = maps, snapshot
	s.onStored(s.latest)
	return nil
}
