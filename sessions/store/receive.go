package store

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
)

// ReceivedStep is a step that another store recorded.
type ReceivedStep struct {
	sessions.Step
	// Manifest is the ID of its snapshot among the memory objects, or zero.
	Manifest object.ID
	// Remote is set instead if its snapshot is yet to be fetched.
	Remote *RemoteSnapshot
}

// Receive adds a session whose steps, from step 0 on, another store recorded.
// Their objects must be in this one. It returns the session under a new ID.
func (tx *Tx) Receive(session sessions.Session, steps []ReceivedStep) (sessions.Session, error) {
	id, err := tx.insertSession(session)
	if err != nil {
		return sessions.Session{}, err
	}
	for _, step := range steps {
		if _, err := tx.insertStep(id, NewStep{Record: step.Record, Snapshot: step.Snapshot, Bytes: step.Bytes}); err != nil {
			return sessions.Session{}, err
		}
	}
	if err := tx.exec(`UPDATE sessions SET created = ? WHERE id = ?`, min(session.Created.UnixNano(), now()), id); err != nil {
		return sessions.Session{}, err
	}
	if err := tx.Supplement(session.Head, steps); err != nil {
		return sessions.Session{}, err
	}
	return tx.Session(id)
}

// Supplement gives the steps on the way to head the snapshots, tags and notes
// that they lack. It never replaces what this store already has.
func (tx *Tx) Supplement(head string, steps []ReceivedStep) error {
	tags, err := tagsOf(tx.sql, head)
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, tag := range tags {
		taken[tag.Name] = true
	}
	for _, step := range steps {
		if err := tx.supplement(step, taken); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) supplement(step ReceivedStep, takenTags map[string]bool) (err error) {
	if !step.Manifest.IsZero() {
		err = tx.ReceiveSnapshot(step)
	} else if step.Remote != nil {
		err = tx.offerSnapshot(step.ID, *step.Remote)
	} else if step.SnapshotNote != "" {
		err = tx.exec(`UPDATE steps SET snapshot_note = ? WHERE id = ? AND snapshot = 'files' AND snapshot_note = ''`, step.SnapshotNote, step.ID)
	}
	if err == nil && step.Shown != nil {
		err = tx.exec(`INSERT OR IGNORE INTO shown VALUES (?, ?)`, step.ID, *step.Shown)
	}
	for _, tag := range step.Tags {
		if err == nil && !takenTags[tag] {
			err = tx.exec(`INSERT OR IGNORE INTO tags VALUES (?, ?)`, step.ID, tag)
		}
	}
	for _, note := range step.Notes {
		if err == nil {
			err = tx.exec(`INSERT INTO notes SELECT ?1, ?2, ?3 WHERE NOT EXISTS (SELECT 1 FROM notes WHERE step = ?1 AND text = ?2 AND written = ?3)`,
				step.ID, note.Text, note.Written.UnixNano())
		}
	}
	return err
}

// ReceiveSnapshot gives a step its manifest, unless it has one. The snapshot's objects must be in this store.
func (tx *Tx) ReceiveSnapshot(step ReceivedStep) error {
	return tx.exec(`UPDATE steps SET snapshot = 'full', snapshot_note = '', snapshot_bytes = ?, manifest = ? WHERE id = ? AND snapshot IN ('files', 'remote')`,
		step.SnapshotBytes, step.Manifest[:], step.ID)
}

// Holds reports whether a step is on the way to the step head.
func (tx *Tx) Holds(head, step string) (held bool, err error) {
	err = tx.sql.QueryRow(withLineage+`
		SELECT EXISTS (SELECT 1 FROM lineage JOIN steps ON steps.lane = lineage.lane AND number <= last WHERE id = ?2)`, head, step).Scan(&held)
	return held, err
}

// Sessions lists every session as the transaction has left it so far, the oldest first.
func (tx *Tx) Sessions() ([]sessions.Session, error) {
	return collect(tx.sql, scanSession, selectSessions+`ORDER BY created, sessions.rowid`)
}
