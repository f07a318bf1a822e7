package store

import (
	"database/sql"
	"iter"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
)

// withLineage defines lineage: the lanes that lead to step ?1, each with the last step number used of it.
const withLineage = `
	WITH RECURSIVE lineage(lane, last) AS (
		SELECT lane, number FROM steps WHERE id = ?1
		UNION ALL
		SELECT parent, fork FROM lineage JOIN lanes ON lanes.id = lane WHERE parent IS NOT NULL)`

const stepColumns = `
	steps.id, session, snapshot, snapshot_note, bytes, snapshot_bytes, record,
	(SELECT group_concat(name, '/') FROM tags WHERE step = steps.id),
	(SELECT text FROM shown WHERE step = steps.id),
	EXISTS (SELECT 1 FROM notes WHERE step = steps.id)`

type stepRow struct {
	sessions.Step
	hasNotes bool
}

func scanStep(rows *sql.Rows) (row stepRow, err error) {
	var record sql.RawBytes
	var tags sql.NullString
	var state string
	err = rows.Scan(&row.ID, &row.Session, &state, &row.SnapshotNote, &row.Bytes, &row.SnapshotBytes, &record, &tags, &row.Shown, &row.hasNotes)
	if err != nil {
		return row, err
	}
	row.Snapshot = sessions.SnapshotState(state)
	if tags.Valid {
		row.Tags = strings.Split(tags.String, "/")
	}
	return row, codec.Decode(record, &row.Record)
}

func querySteps(q querier, query string, args ...any) ([]sessions.Step, error) {
	rows, err := collect(q, scanStep, query, args...)
	if err != nil {
		return nil, err
	}
	steps := make([]sessions.Step, len(rows))
	for i, row := range rows {
		if steps[i] = row.Step; row.hasNotes {
			if steps[i].Notes, err = notesOf(q, row.ID); err != nil {
				return nil, err
			}
		}
	}
	return steps, nil
}

// Step implements sessions.Reader.
func (s *Store) Step(id string) (sessions.Step, error) { return findStep(s.reads, id) }

func findStep(q querier, id string) (sessions.Step, error) {
	steps, err := querySteps(q, `SELECT`+stepColumns+` FROM steps WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2`, id)
	switch {
	case err != nil:
		return sessions.Step{}, err
	case len(steps) == 0:
		return sessions.Step{}, noStep(id)
	case len(steps) > 1:
		return sessions.Step{}, sessions.Errorf(sessions.ErrInvalid, "more than one step's id starts with %q: give more of it", id)
	}
	return steps[0], nil
}

// Steps implements sessions.Reader.
func (s *Store) Steps(head string, from, to int) ([]sessions.Step, error) {
	return stepsTo(s.reads, head, from, to)
}

func stepsTo(q querier, head string, from, to int) ([]sessions.Step, error) {
	steps, err := querySteps(q, withLineage+`
		SELECT`+stepColumns+` FROM lineage CROSS JOIN steps
		ON steps.lane = lineage.lane AND number BETWEEN ?2 AND min(last, ?3)`, head, from, to)
	// Sorting here spares SQLite a temporary copy of every record.
	if !slices.IsSortedFunc(steps, byNumber) {
		slices.SortFunc(steps, byNumber)
	}
	return steps, err
}

func byNumber(a, b sessions.Step) int { return a.Number - b.Number }

func noStep(id string) error {
	return sessions.ReasonNoStep.Mark(sessions.Errorf(sessions.ErrNotFound, "no step has the id %q", id))
}

// NewStep is a step to be stored.
type NewStep struct {
	sessions.Record
	Snapshot sessions.SnapshotState
	// Bytes is what the step's data added to the packs.
	Bytes int64
}

// Append adds a step after a session's head and drops its resume point. The
// record's Parent must be that head; its Number is filled in.
func (tx *Tx) Append(sessionID string, step NewStep) (sessions.Step, error) {
	var head string
	err := tx.sql.QueryRow(`SELECT head, number + 1 FROM sessions JOIN steps ON steps.id = head WHERE sessions.id = ?`, sessionID).Scan(&head, &step.Number)
	if isNoRows(err) {
		return sessions.Step{}, sessions.ReasonNoSession.Mark(sessions.Errorf(sessions.ErrNotFound, "the session was deleted"))
	} else if err != nil {
		return sessions.Step{}, err
	}
	if head != step.Parent {
		return sessions.Step{}, sessions.Errorf(sessions.ErrConflict, "the session's head moved while the step was being recorded")
	}
	stored, err := tx.insertStep(sessionID, step)
	if err != nil {
		return sessions.Step{}, err
	}
	return stored, tx.exec(`UPDATE sessions SET head = ?, updated = ?, resume = NULL WHERE id = ?`, stored.ID, now(), sessionID)
}

// AppendAll is Append for a long run of steps. It holds up other writers for far less time.
func (tx *Tx) AppendAll(sessionID string, steps iter.Seq[NewStep]) error {
	insert, err := tx.sql.Prepare(insertStep)
	if err != nil {
		return err
	}
	defer insert.Close()
	var head sessions.Step
	var lane int64
	for step := range steps {
		if lane == 0 {
			// Once a step ends its lane and no lane leaves it, none of those after it can be stored already.
			if head, err = tx.Append(sessionID, step); err == nil {
				err = tx.sql.QueryRow(`
					SELECT iif(number = (SELECT max(number) FROM steps later WHERE later.lane = steps.lane)
						AND NOT EXISTS (SELECT 1 FROM lanes WHERE parent = steps.lane AND fork = number), lane, 0)
					FROM steps WHERE id = ?`, head.ID).Scan(&lane)
			}
		} else if step.Parent != head.ID {
			err = sessions.Errorf(sessions.ErrInvalid, "step %d does not follow the one before it", head.Number+1)
		} else {
			var record []byte
			head.Number++
			step.Number = head.Number
			if head.ID, record, err = step.Encode(); err == nil {
				_, err = insert.Exec(head.ID, lane, step.Number, sessionID, step.ExitCode, step.Bytes, string(step.Snapshot), record)
			}
			if err == nil {
				err = tx.insertMasks(head.ID, step.Masks)
			}
		}
		if err != nil {
			return err
		}
	}
	if lane == 0 {
		return nil
	}
	return tx.exec(`UPDATE sessions SET head = ? WHERE id = ?`, head.ID, sessionID)
}

const insertStep = `INSERT INTO steps (id, lane, number, session, exit_code, bytes, snapshot, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?)`

// insertStep stores a step, unless the very same one is there already.
func (tx *Tx) insertStep(sessionID string, step NewStep) (sessions.Step, error) {
	id, record, err := step.Encode()
	if err != nil {
		return sessions.Step{}, err
	}
	existing, err := querySteps(tx.sql, `SELECT`+stepColumns+` FROM steps WHERE id = ?`, id)
	if err != nil {
		return sessions.Step{}, err
	}
	if len(existing) > 0 {
		return existing[0], nil
	}
	lane, err := tx.laneAfter(step.Parent)
	if err != nil {
		return sessions.Step{}, err
	}
	err = tx.exec(insertStep, id, lane, step.Number, sessionID, step.ExitCode, step.Bytes, string(step.Snapshot), record)
	if err == nil {
		err = tx.insertMasks(id, step.Masks)
	}
	return sessions.Step{ID: id, Record: step.Record, Session: sessionID, Snapshot: step.Snapshot, Bytes: step.Bytes}, err
}

// laneAfter returns the parent's lane if the parent ends it, and otherwise starts a new one.
func (tx *Tx) laneAfter(parent string) (lane int64, err error) {
	var parentLane sql.NullInt64
	fork := -1
	if parent != "" {
		var taken bool
		err := tx.sql.QueryRow(`
			SELECT lane, number, EXISTS (SELECT 1 FROM steps next WHERE next.lane = steps.lane AND next.number = steps.number + 1)
			FROM steps WHERE id = ?`, parent).Scan(&parentLane, &fork, &taken)
		if err != nil || !taken {
			return parentLane.Int64, err
		}
	}
	err = tx.sql.QueryRow(`INSERT INTO lanes (parent, fork) VALUES (?, ?) RETURNING id`, parentLane, fork).Scan(&lane)
	return lane, err
}

// holders returns the IDs of the sessions that hold a step, oldest first.
func (tx *Tx) holders(step string) ([]string, error) {
	return collect(tx.sql, scanString, `
		WITH RECURSIVE later(lane, first) AS (
			SELECT lane, number FROM steps WHERE id = ?
			UNION ALL
			SELECT lanes.id, 0 FROM later JOIN lanes ON parent = lane AND fork >= first)
		SELECT sessions.id FROM sessions CROSS JOIN steps ON steps.id = head
		JOIN later ON later.lane = steps.lane AND number >= first ORDER BY created`, step)
}

func scanString(rows *sql.Rows) (value string, err error) {
	err = rows.Scan(&value)
	return value, err
}
