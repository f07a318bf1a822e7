package store

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
)

// Key ties a step to the request that made it, so that the request can be sent again.
type Key struct {
	Session string `cbor:"Session,omitzero"`
	Name    string `cbor:"Name"`
	// Digest identifies what the request asked for.
	Digest string `cbor:"Digest"`
}

// SetKey notes that a key made a step.
func (tx *Tx) SetKey(key Key, step string) error {
	return tx.exec(`INSERT INTO keys VALUES (?, ?, ?, ?)`, key.Session, key.Name, key.Digest, step)
}

// StepByKey returns the step that a key made, or nil if it is new.
func (s *Store) StepByKey(key Key) (*sessions.Step, error) {
	var digest, id string
	switch err := s.reads.QueryRow(`SELECT digest, step FROM keys WHERE session = ? AND name = ?`, key.Session, key.Name).Scan(&digest, &id); {
	case isNoRows(err):
		return nil, nil
	case err != nil:
		return nil, err
	case digest != key.Digest:
		return nil, sessions.ReasonKeyReused.Mark(sessions.Errorf(sessions.ErrConflict, "the idempotency key %q was used for a different request, which made step %s: give each step a key of its own", key.Name, id))
	}
	step, err := s.Step(id)
	return &step, err
}

// Breakpoints returns a session's breakpoints.
func (s *Store) Breakpoints(sessionID string) (set sessions.Breakpoints, err error) {
	var data []byte
	if err := s.reads.QueryRow(`SELECT value FROM breakpoints WHERE session = ?`, sessionID).Scan(&data); isNoRows(err) {
		return set, nil
	} else if err != nil {
		return set, err
	}
	err = codec.Decode(data, &set)
	return set, err
}

// SessionsWithBreakpoints returns the IDs of the sessions that have any.
func (s *Store) SessionsWithBreakpoints() ([]string, error) {
	return collect(s.reads, scanString, `SELECT session FROM breakpoints`)
}

// SetBreakpoints replaces a session's breakpoints.
func (tx *Tx) SetBreakpoints(sessionID string, set sessions.Breakpoints) error {
	if set.Pause == nil && len(set.Conditions) == 0 {
		return tx.exec(`DELETE FROM breakpoints WHERE session = ?`, sessionID)
	}
	data, err := codec.Encode(set)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT OR REPLACE INTO breakpoints VALUES (?, ?)`, sessionID, data)
}
