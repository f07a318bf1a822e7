package store

import "database/sql"

// Remove deletes a session and the steps that no other session holds. Their
// objects stay in the packs.
func (tx *Tx) Remove(sessionID string) error { return tx.remove(sessionID, true) }

func (tx *Tx) remove(sessionID string, moveBranches bool) error {
	session, err := tx.Session(sessionID)
	if err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM sessions WHERE id = ?`, session.ID); err != nil {
		return err
	}
	if err := tx.exec(`UPDATE sessions SET parent = ?, fork = min(fork, ?) WHERE parent = ? AND ?`, session.Parent, session.Fork, session.ID, moveBranches); err != nil {
		return err
	}
	if err := tx.prune(session.Head); err != nil {
		return err
	}

	// Whoever holds the last of its surviving steps holds them all.
	var last string
	err = tx.sql.QueryRow(`SELECT id FROM steps WHERE session = ? ORDER BY number DESC LIMIT 1`, session.ID).Scan(&last)
	if isNoRows(err) {
		return nil
	} else if err != nil {
		return err
	}
	heirs, err := tx.holders(last)
	if err != nil || len(heirs) == 0 {
		return err
	}
	return tx.exec(`UPDATE steps SET session = ? WHERE session = ?`, heirs[0], session.ID)
}

// prune deletes steps from head backwards, as far as a head or a fork that is still in use.
func (tx *Tx) prune(head string) error {
	var lane sql.NullInt64
	if err := tx.sql.QueryRow(`SELECT lane FROM steps WHERE id = ?`, head).Scan(&lane); err != nil {
		return err
	}
	for lane.Valid {
		var needed sql.NullInt64
		err := tx.sql.QueryRow(`
			SELECT max(number) FROM (
				SELECT number FROM sessions CROSS JOIN steps ON steps.id = head WHERE lane = ?1
				UNION ALL
				SELECT fork FROM lanes WHERE parent = ?1)`, lane).Scan(&needed)
		if err != nil {
			return err
		}
		if err := tx.exec(`DELETE FROM steps WHERE lane = ? AND number > coalesce(?, -1)`, lane, needed); err != nil || needed.Valid {
			return err
		}
		if err := tx.sql.QueryRow(`DELETE FROM lanes WHERE id = ? RETURNING parent`, lane).Scan(&lane); err != nil {
			return err
		}
	}
	return nil
}
