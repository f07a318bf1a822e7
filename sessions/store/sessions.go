package store

import (
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
)

const selectSessions = `
	SELECT sessions.id, name, head, number, exit_code, parent, fork, sessions.bytes, created, updated, details
	FROM sessions CROSS JOIN steps ON steps.id = head `

func scanSession(rows *sql.Rows) (s sessions.Session, err error) {
	var created, updated int64
	var details sql.RawBytes
	if err := rows.Scan(&s.ID, &s.Name, &s.Head, &s.Steps, &s.LastExit, &s.Parent, &s.Fork, &s.Bytes, &created, &updated, &details); err != nil {
		return s, err
	}
	s.Created, s.Updated = unixNano(created), unixNano(updated)
	return s, codec.Decode(details, &s.Details)
}

// Sessions implements sessions.Reader.
func (s *Store) Sessions() ([]sessions.Session, error) { return allSessions(s.reads) }

func allSessions(q querier) ([]sessions.Session, error) {
	return collect(q, scanSession, selectSessions+`ORDER BY updated DESC`)
}

// Session implements sessions.Reader.
func (s *Store) Session(name string) (sessions.Session, error) { return findSession(s.reads, name) }

// Session finds a session as the transaction has left it so far.
func (tx *Tx) Session(name string) (sessions.Session, error) { return findSession(tx.sql, name) }

func findSession(q querier, name string) (sessions.Session, error) {
	found, err := collect(q, scanSession, selectSessions+`WHERE name = ?1 OR sessions.id = ?1 ORDER BY name = ?1 DESC`, name)
	if err != nil {
		return sessions.Session{}, err
	}
	if len(found) == 0 {
		return sessions.Session{}, sessions.ReasonNoSession.Mark(sessions.Errorf(sessions.ErrNotFound, "no session is named %q", name))
	}
	return found[0], nil
}

// Create starts a session whose step 0 is start.
func (tx *Tx) Create(name string, details sessions.Details, start NewStep) (sessions.Session, error) {
	start.Parent, start.Number, start.Kind = "", 0, sessions.KindStart
	head, _, err := start.Encode()
	if err != nil {
		return sessions.Session{}, err
	}
	id, err := tx.insertSession(sessions.Session{Name: name, Head: head, Details: details})
	if err != nil {
		return sessions.Session{}, err
	}
	if _, err := tx.insertStep(id, start); err != nil {
		return sessions.Session{}, err
	}
	return tx.Session(id)
}

// Branch starts a session at a step of another, with that session's details but not its verdict.
func (tx *Tx) Branch(from sessions.Position, name string) (sessions.Session, error) {
	details := from.Session.Details
	details.Verdict, details.PulledAs, details.Loss, details.Labels = nil, "", "", details.InheritedLabels()
	id, err := tx.insertSession(sessions.Session{Name: name, Head: from.Step.ID, Parent: from.Session.ID, Fork: from.Step.Number, Details: details})
	if err != nil {
		return sessions.Session{}, err
	}
	branch, err := tx.Session(id)
	if err != nil {
		return sessions.Session{}, fmt.Errorf("%s was deleted: %w", from, err)
	}
	return branch, nil
}

func (tx *Tx) insertSession(s sessions.Session) (id string, err error) {
	if err := checkFree(tx.sql, s.Name); err != nil {
		return "", err
	}
	if err := tx.reserve(s.Name); err != nil {
		return "", err
	}
	details, err := codec.Encode(s.Details)
	if err != nil {
		return "", err
	}
	var random [8]byte
	_, _ = rand.Read(random[:]) // documented never to fail
	id = hex.EncodeToString(random[:])
	return id, tx.exec(`INSERT INTO sessions (id, name, head, parent, fork, created, updated, details) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)`,
		id, s.Name, s.Head, s.Parent, s.Fork, now(), details)
}

// SetDetails changes a session's details.
func (tx *Tx) SetDetails(sessionID string, change func(*sessions.Details)) (sessions.Session, error) {
	session, err := tx.Session(sessionID)
	if err != nil {
		return sessions.Session{}, err
	}
	change(&session.Details)
	details, err := codec.Encode(session.Details)
	if err != nil {
		return sessions.Session{}, err
	}
	return session, tx.exec(`UPDATE sessions SET details = ? WHERE id = ?`, details, session.ID)
}

func now() int64 { return time.Now().UnixNano() }

func unixNano(stored int64) time.Time { return time.Unix(0, stored) }
