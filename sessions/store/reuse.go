package store

import "github.com/stepwind/stepwind/sessions"

// Children returns the steps that follow a step directly, in any session, newest first.
func (s *Store) Children(step string) ([]sessions.Step, error) {
	ids, err := collect(s.reads, scanString, `
		SELECT child.id FROM steps parent JOIN steps child ON child.number = parent.number + 1 AND child.lane IN (
			SELECT parent.lane UNION SELECT id FROM lanes WHERE lanes.parent = parent.lane AND fork = parent.number)
		WHERE parent.id = ? ORDER BY child.rowid DESC`, step)
	children := make([]sessions.Step, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		children[i], err = s.Step(ids[i])
	}
	return children, err
}

// Reuse moves a session's head on to a child of it that another session recorded.
func (tx *Tx) Reuse(sessionID, stepID string) error {
	session, err := tx.Session(sessionID)
	if err != nil {
		return err
	}
	step, err := findStep(tx.sql, stepID)
	if err != nil {
		return err
	}
	if step.Parent != session.Head {
		return sessions.Errorf(sessions.ErrConflict, "step %s does not follow the head of %s", step.ID, session.Name)
	}
	var descends bool
	if err := tx.sql.QueryRow(`
		WITH RECURSIVE line(id) AS (SELECT ?1 UNION SELECT parent FROM sessions JOIN line USING (id))
		SELECT EXISTS (SELECT 1 FROM line WHERE id = ?2)`, step.Session, session.ID).Scan(&descends); err != nil {
		return err
	}
	// The session becomes a branch of the step's own, unless that descends from it. Then it takes the step over.
	statements := []string{`UPDATE sessions SET parent = ?2, fork = ?3 WHERE id = ?1`}
	if descends {
		statements = []string{
			`UPDATE steps SET session = ?1 WHERE session = ?2 AND number = ?3`,
			`UPDATE sessions SET parent = ?1 WHERE parent = ?2 AND fork = ?3`,
			`UPDATE sessions SET parent = ?1, fork = ?3 WHERE id = ?2`,
		}
	}
	for _, statement := range statements {
		if err := tx.exec(statement, session.ID, step.Session, step.Number); err != nil {
			return err
		}
	}
	return tx.exec(`UPDATE sessions SET head = ?, updated = ?, resume = NULL WHERE id = ?`, step.ID, now(), session.ID)
}
