package store

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

// RemoteSnapshot is a snapshot whose pages have not been fetched. It refers to no object of this store.
type RemoteSnapshot struct {
	sessions.Snapshot
	// Remote is the remote's address, and Entry the file there that lists the packs.
	Remote, Entry string
}

// RemoteSnapshot returns where a step's memory is, or nil if it is not waiting on a remote.
func (s *Store) RemoteSnapshot(step string) (*RemoteSnapshot, error) {
	var found RemoteSnapshot
	var manifest []byte
	var trusted bool
	err := s.reads.QueryRow(`SELECT remote, entry, manifest, trusted FROM remote_snapshots WHERE step = ?`, step).Scan(&found.Remote, &found.Entry, &manifest, &trusted)
	if isNoRows(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = codec.Decode(manifest, &found.Snapshot)
	found.Foreign = !trusted
	return &found, err
}

// offerSnapshot notes where the memory of a step that has none can be fetched. Trust stays with the very same snapshot.
func (tx *Tx) offerSnapshot(step string, offer RemoteSnapshot) error {
	trusted := !offer.Foreign
	offer.Foreign = false
	manifest, err := codec.Encode(offer.Snapshot)
	if err == nil {
		err = tx.exec(`UPDATE steps SET snapshot = 'remote', snapshot_note = '' WHERE id = ? AND snapshot = 'files'`, step)
	}
	if err != nil {
		return err
	}
	return tx.exec(`
		INSERT INTO remote_snapshots SELECT id, ?2, ?3, ?4, ?5 FROM steps WHERE id = ?1 AND snapshot = 'remote'
		ON CONFLICT DO UPDATE SET remote = ?2, entry = ?3, manifest = ?4, trusted = ?5 OR trusted AND manifest = ?4`,
		step, offer.Remote, offer.Entry, manifest, trusted)
}

// Advance moves a session on through steps that another store recorded, and drops its resume point.
// The steps run from step 0 and must pass through its head, and their objects must be in this store.
func (tx *Tx) Advance(session sessions.Session, steps []ReceivedStep) error {
	if session.Steps >= len(steps) || steps[session.Steps].ID != session.Head {
		return sessions.Errorf(sessions.ErrConflict, "the steps do not follow from the head of %s", session.Name)
	}
	for _, step := range steps[session.Steps+1:] {
		if _, err := tx.Append(session.ID, NewStep{Record: step.Record, Snapshot: step.Snapshot, Bytes: step.Bytes}); err != nil {
			return err
		}
	}
	return tx.Supplement(steps[len(steps)-1].ID, steps)
}

// Lacks returns those of the data objects that the store does not have.
func (s *Store) Lacks(ids []object.ID) ([]object.ID, error) { return s.data.lacks(ids) }

// LacksMemory is Lacks for the objects of snapshots.
func (s *Store) LacksMemory(ids []object.ID) ([]object.ID, error) { return s.memory.lacks(ids) }

func (o *objects) lacks(ids []object.ID) (lacking []object.ID, err error) {
	locations, err := o.index.locate(ids)
	for i, at := range locations {
		if at.Length == 0 {
			lacking = append(lacking, ids[i])
		}
	}
	return lacking, err
}
