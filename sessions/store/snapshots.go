package store

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

// CommitSnapshot commits a memory batch as the full snapshot of a step.
func (b *Batch) CommitSnapshot(step string, snapshot sessions.Snapshot) error {
	manifest, err := codec.Encode(snapshot)
	if err != nil {
		return err
	}
	id, err := b.Put(manifest)
	if err != nil {
		return err
	}
	return b.Commit(func(tx *Tx) error {
		return tx.exec(`UPDATE steps SET snapshot = 'full', snapshot_note = '', snapshot_bytes = ?, manifest = ? WHERE id = ?`, b.Bytes(), id[:], step)
	})
}

// Snapshot returns a step's snapshot, or nil if it has no full one.
func (s *Store) Snapshot(step string) (*sessions.Snapshot, error) { return s.snapshot(s.reads, step) }

func (s *Store) snapshot(q querier, step string) (*sessions.Snapshot, error) {
	var id []byte
	err := q.QueryRow(`SELECT manifest FROM steps WHERE id = ?`, step).Scan(&id)
	if isNoRows(err) {
		return nil, noStep(step)
	}
	if err != nil || len(id) != len(object.ID{}) {
		return nil, err
	}
	manifest, err := s.memory.Get(object.ID(id))
	if err != nil {
		return nil, err
	}
	snapshot := new(sessions.Snapshot)
	return snapshot, codec.Decode(manifest, snapshot)
}

// DropSnapshot leaves a step with only its files, and says why.
func (tx *Tx) DropSnapshot(step, why string) error {
	return tx.exec(`UPDATE steps SET snapshot = 'files', snapshot_note = ?, snapshot_bytes = 0, manifest = NULL WHERE id = ?`, why, step)
}

// DropPendingSnapshots does that for every step whose snapshot is still pending.
func (tx *Tx) DropPendingSnapshots(why string) error {
	return tx.exec(`UPDATE steps SET snapshot = 'files', snapshot_note = ? WHERE snapshot = 'pending'`, why)
}

// SetResumePoint says where a session's next machine starts. Nil means at its head.
func (tx *Tx) SetResumePoint(sessionID string, point *sessions.ResumePoint) (err error) {
	var data any
	if point != nil {
		if data, err = codec.Encode(point); err != nil {
			return err
		}
	}
	return tx.exec(`UPDATE sessions SET resume = ? WHERE id = ?`, data, sessionID)
}

// ResumePoint returns a session's resume point, or nil if it starts at its head.
func (s *Store) ResumePoint(sessionID string) (*sessions.ResumePoint, error) {
	var data []byte
	if err := s.reads.QueryRow(`SELECT resume FROM sessions WHERE id = ?`, sessionID).Scan(&data); err != nil || data == nil {
		return nil, err
	}
	point := new(sessions.ResumePoint)
	return point, codec.Decode(data, point)
}
