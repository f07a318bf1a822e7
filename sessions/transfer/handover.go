package transfer

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// Handover is what a Part leaves behind, and a store needs in order to go on with the session: its ID,
// its grants and secrets, and its resume point. It may pass only between stores that trust each other.
type Handover struct {
	Session     sessions.Session      `cbor:"Session"`
	Breakpoints sessions.Breakpoints  `cbor:"Breakpoints"`
	Resume      *sessions.ResumePoint `cbor:"Resume,omitzero"`
	// Files has the contents of Store.FilesOf, among the data objects.
	Files []blob.Blob `cbor:"Files,omitzero"`
}

// Sender works out what must travel, again and again, for a carrier to keep up with a session as it is recorded.
type Sender struct {
	Store *store.Store
	// Has reports whether the carrier has an object, and so all that the object refers to.
	Has func(memory bool, id object.ID) bool
	// sent has the steps whose data has travelled, each with its snapshot if that has too.
	sent map[string]listedStep
}

// Update is a session as it is now, and what a carrier lacks of it.
type Update struct {
	*Outgoing
	Handover Handover
	// StepIDs runs from step 0.
	StepIDs []string
	// Data and Memory list objects. Extra has those of Data that are not in the store.
	Data, Memory []object.ID
	Extra        object.Map
	// Waiting is set if memory was left out, as it was not asked for or is not stored yet.
	Waiting bool
}

var errSentAlready = errors.New("the carrier has it")

// Prepare returns the next update. The caller should hold the store until that is sent, and then call Sent.
func (s *Sender) Prepare(ctx context.Context, sessionID string, withMemory bool) (*Update, error) {
	whole, steps, err := s.Store.Whole(sessionID)
	if err != nil {
		return nil, err
	}
	session := whole.Session
	u := &Update{Handover: Handover{Session: session, Breakpoints: whole.Breakpoints}, Extra: object.Map{}, Outgoing: &Outgoing{
		Part: Part{Name: session.Name, Head: session.Head, Steps: session.Steps}, Session: session,
		listed: listedSession{ID: session.ID, Name: session.Name, Head: session.Head, Created: session.Created, Details: portable(session.Details)},
	}}
	if parent, err := s.Store.Session(session.Parent); err == nil {
		u.Parent, u.Fork = parent.Name, min(session.Fork, session.Steps)
	}
	seen, lists := map[reach.Ref]bool{}, [...]*[]object.ID{reach.Data: &u.Data, reach.Memory: &u.Memory}
	walker := reach.Walker{
		Objects:  [2]object.Getter{s.Store, s.Store.Memory()},
		Tolerate: func(err error) bool { return errors.Is(err, errSentAlready) },
		Visit: func(ref reach.Ref) error {
			if ref.Size = 0; s.Has(ref.Class == reach.Memory, ref.ID) {
				return errSentAlready
			} else if !seen[ref] {
				seen[ref], *lists[ref.Class] = true, append(*lists[ref.Class], ref.ID)
			}
			return ctx.Err()
		},
	}
	for _, step := range steps {
		listed, err := s.list(u, &walker, step, withMemory)
		if err = cmp.Or(err, walker.Err()); err != nil {
			return nil, err
		}
		listed.Keys = whole.Keys[step.ID]
		u.StepIDs, u.steps = append(u.StepIDs, step.ID), append(u.steps, listed)
	}
	if point := whole.Resume; point != nil && (withMemory || point.Snapshot == nil || s.hasMemory(*point.Snapshot)) {
		u.Handover.Resume, _ = point, walker.ResumePoint(*point)
	} else if point != nil {
		u.Waiting = true
	}
	if err := cmp.Or(walker.Err(), u.addFiles(s.Store.FilesOf(session.Config)), u.storeCatalog(u.Extra)); err != nil {
		return nil, err
	}
	for id := range u.Extra {
		if !s.Has(false, id) && !seen[reach.Ref{ID: id}] {
			u.Data = append(u.Data, id)
		}
	}
	return u, nil
}

func (s *Sender) hasMemory(snapshot sessions.Snapshot) bool {
	for _, part := range snapshot.Parts {
		if !part.Root.IsZero() && !s.Has(true, part.Root) {
			return false
		}
	}
	return true
}

// list walks what has not travelled of a step. The walker keeps its own errors.
func (s *Sender) list(u *Update, walker *reach.Walker, step sessions.Step, withMemory bool) (listed listedStep, err error) {
	earlier, sent := s.sent[step.ID]
	listed = listedStep{Record: earlier.Record, Tags: step.Tags, Notes: step.Notes, Shown: step.Shown, Lost: step.SnapshotNote, Bytes: step.Bytes}
	if !sent {
		if _, listed.Record, err = step.Encode(); err != nil {
			return listed, err
		}
		_ = walker.Step(step.Record)
	}
	if step.Snapshot == sessions.SnapshotFiles || step.Snapshot == sessions.SnapshotNone {
		return listed, nil
	} else if listed.Snapshot = earlier.Snapshot; listed.Snapshot != nil {
		return listed, nil
	}
	distant, err := s.Store.RemoteSnapshot(step.ID)
	if distant != nil && err == nil {
		listed.Snapshot = &distant.Snapshot
		return listed, nil
	}
	if err == nil {
		listed.Snapshot, err = s.Store.Snapshot(step.ID)
	}
	if listed.Snapshot != nil && (withMemory || s.hasMemory(*listed.Snapshot)) {
		_ = walker.Snapshot(*listed.Snapshot)
	} else {
		listed.Snapshot, listed.Pending, u.Waiting = nil, true, true
	}
	return listed, err
}

func (u *Update) addFiles(paths []string) error {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		stored, err := blob.Store(u.Extra, data)
		if err != nil {
			return err
		}
		u.Handover.Files = append(u.Handover.Files, stored)
	}
	return nil
}

// DropUnreachable follows the sending of an update's objects. It leaves out the snapshots that neither the
// store nor the carrier has, and lists what must be sent besides.
func (s *Sender) DropUnreachable(u *Update) error {
	changed := false
	for i, listed := range u.steps {
		if listed.Snapshot != nil && !s.hasMemory(*listed.Snapshot) {
			u.steps[i].Snapshot, u.steps[i].Lost, changed = nil, "its memory went with the session that it was recorded in", true
		}
	}
	if u.Data, u.Memory = nil, nil; !changed {
		return nil
	}
	err := u.storeCatalog(u.Extra)
	for id := range u.Extra {
		if !s.Has(false, id) {
			u.Data = append(u.Data, id)
		}
	}
	return err
}

// Sent notes that the carrier has all of an update.
func (s *Sender) Sent(u *Update) {
	s.sent = make(map[string]listedStep, len(u.steps))
	for i, listed := range u.steps {
		s.sent[u.StepIDs[i]] = listed
	}
}
