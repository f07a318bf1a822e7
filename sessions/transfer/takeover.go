package transfer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// Purpose is why a store takes in a session that a Sender sent.
type Purpose int

// The purposes.
const (
	// ToRead leaves the session's secrets behind. Memory is listed as the sender has it, although the store cannot load it.
	ToRead Purpose = iota
	// ToFork lets machines start from its steps.
	ToFork
	// ToContinue also takes its resume point and its breakpoints.
	ToContinue
)

// Take makes a store's session what a Sender sent. Its steps' memory stays where it is, and is trusted as the sender trusted it.
// Memory is called only for a resume point.
func Take(ctx context.Context, into *store.Store, part Incoming, handover Handover, purpose Purpose, data Distant, memory func() (Distant, error)) error {
	c, err := part.read(ctx, data)
	if err != nil {
		return fmt.Errorf("%s: %w", part.Name, err)
	}
	release, err := into.Hold()
	if err != nil {
		return err
	}
	defer release()
	whole := store.Whole{Session: handover.Session, Keys: map[string][]store.Key{}}
	if purpose == ToContinue {
		whole.Resume, whole.Breakpoints = handover.Resume, handover.Breakpoints
	}
	var known object.ID // the files of the last step that is here already
	var unknown []*arrival
	for _, step := range c.steps {
		whole.Keys[step.ID], step.Bytes = step.listed.Keys, step.listed.Bytes
		step.describeMemory(part, purpose)
		if _, err := into.Step(step.ID); err == nil {
			known = step.Tree
		} else {
			unknown = append(unknown, step)
		}
	}

	batch := into.Batch()
	defer batch.Close()
	err = copyReached(ctx, batch, data, func(w *reach.Walker) {
		skipTree(w, into, known)
		for _, step := range unknown {
			_ = w.Step(step.Record)
		}
		if whole.Resume != nil {
			_ = w.ResumePoint(sessions.ResumePoint{Tree: whole.Resume.Tree})
		}
	})
	if err == nil && whole.Resume != nil && whole.Resume.Snapshot != nil {
		err = takeMemory(ctx, into, *whole.Resume.Snapshot, memory)
	}
	var files [][]byte
	for i := 0; err == nil && purpose != ToRead && i < len(handover.Files); i++ {
		files = append(files, nil)
		files[i], err = blob.Read(verified{data}, handover.Files[i], reach.MaxValue)
	}
	if err != nil {
		return err
	}
	return batch.Commit(func(tx *store.Tx) error { return tx.Place(whole, c.lineage(part.Head), files) })
}

func (step *arrival) describeMemory(part Incoming, purpose Purpose) {
	switch {
	case step.snapshot != nil && purpose == ToRead:
		step.Snapshot, step.SnapshotNote = sessions.SnapshotFull, ""
	case step.snapshot != nil:
		step.Remote = &store.RemoteSnapshot{Snapshot: *step.snapshot, Remote: part.Remote, Entry: part.Entry}
	case step.listed.Pending && purpose == ToRead:
		step.Snapshot, step.SnapshotNote = sessions.SnapshotPending, ""
	case step.listed.Pending:
		step.SnapshotNote = "its memory had not reached the bucket"
	case step.HasFiles:
		step.SnapshotNote = step.listed.Lost
	}
}

// skipTree makes a walk pass over all that is in a tree of the store's own.
func skipTree(w *reach.Walker, local object.Getter, tree object.ID) {
	visit, objects := w.Visit, w.Objects
	w.Visit, w.Objects = func(reach.Ref) error { return nil }, [2]object.Getter{local}
	_ = w.ResumePoint(sessions.ResumePoint{Tree: tree}) // the walker keeps the error
	w.Visit, w.Objects = visit, objects
}

func takeMemory(ctx context.Context, into *store.Store, snapshot sessions.Snapshot, open func() (Distant, error)) error {
	memory, err := open()
	if err != nil {
		return err
	}
	batch := into.MemoryBatch()
	defer batch.Close()
	if err := copyReached(ctx, batch, memory, func(w *reach.Walker) { _ = w.Snapshot(snapshot) }); err != nil {
		return err
	}
	return batch.Commit(func(*store.Tx) error { return nil })
}

// copyReached puts all that a walk reaches in a batch. The walk keeps to one class of objects.
func copyReached(ctx context.Context, to *store.Batch, from Distant, walk func(*reach.Walker)) error {
	if err := gather(ctx, from, walk); err != nil {
		return err
	}
	var ids []object.ID
	seen := map[object.ID]bool{}
	walker := reach.Walker{Objects: [2]object.Getter{verified{from}, verified{from}}, Visit: func(ref reach.Ref) error {
		if !seen[ref.ID] {
			seen[ref.ID], ids = true, append(ids, ref.ID)
		}
		return nil
	}}
	walk(&walker)
	_, err := copyObjects(ctx, to, verified{from}, ids)
	return cmp.Or(walker.Err(), err)
}
