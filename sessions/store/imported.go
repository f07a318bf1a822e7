package store

import "time"

// SetCreated dates a session from when its run began elsewhere. A time yet to come counts as now.
func (tx *Tx) SetCreated(sessionID string, at time.Time) error {
	created := now()
	if at.Before(time.Now()) {
		created = at.UnixNano()
	}
	return tx.exec(`UPDATE sessions SET created = ? WHERE id = ?`, created, sessionID)
}

// SetFork says where a session leaves another. They must share their steps up to there.
func (tx *Tx) SetFork(sessionID, parentID string, step int) error {
	return tx.exec(`UPDATE sessions SET parent = ?, fork = ? WHERE id = ?`, parentID, step, sessionID)
}
