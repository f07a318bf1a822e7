package store

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
)

// AppendAside is Append for a step that left the machine alone. The step has
// its parent's snapshot, which must not be pending, and the resume point stays.
func (tx *Tx) AppendAside(sessionID string, step NewStep) (sessions.Step, error) {
	var resume []byte
	var point sessions.ResumePoint
	err := tx.sql.QueryRow(`SELECT (SELECT resume FROM sessions WHERE id = ?)`, sessionID).Scan(&resume)
	if err == nil && resume != nil {
		err = codec.Decode(resume, &point)
	}
	if err != nil {
		return sessions.Step{}, err
	}
	step.Snapshot = sessions.SnapshotFiles
	stored, err := tx.Append(sessionID, step)
	if err == nil && resume != nil {
		err = tx.exec(`UPDATE sessions SET resume = ? WHERE id = ?`, resume, sessionID)
	}
	switch {
	case err != nil:
	case resume != nil && point.Snapshot == nil:
		err = tx.DropSnapshot(stored.ID, "its machine was a fresh one, and had yet to run a step")
	default:
		err = tx.ShareSnapshot(stored.ID, step.Parent)
	}
	if err != nil {
		return sessions.Step{}, err
	}
	steps, err := querySteps(tx.sql, `SELECT`+stepColumns+` FROM steps WHERE id = ?`, stored.ID)
	if err != nil {
		return sessions.Step{}, err
	}
	return steps[0], nil
}

// ShareSnapshot gives a step its parent's snapshot, which must have been stored or lost by now.
func (tx *Tx) ShareSnapshot(step, parent string) error {
	// A parent is still listed as pending if the loss of its snapshot could not be noted.
	err := tx.exec(`UPDATE steps SET (snapshot, snapshot_note, manifest) =
		(SELECT iif(snapshot = 'pending', 'files', snapshot), snapshot_note, manifest FROM steps WHERE id = ?) WHERE id = ?`, parent, step)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT OR IGNORE INTO remote_snapshots SELECT ?, remote, entry, manifest, trusted FROM remote_snapshots WHERE step = ?`, step, parent)
}
