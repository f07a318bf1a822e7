package store

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
)

// Whole is all the records of one session, as another store needs them in order to go on with it.
type Whole struct {
	Session     sessions.Session
	Breakpoints sessions.Breakpoints
	Resume      *sessions.ResumePoint
	// Keys has the session's idempotency keys, by the IDs of the steps that they made.
	Keys map[string][]Key
}

// Whole reads a session and its steps as they are at one moment.
func (s *Store) Whole(sessionID string) (w Whole, steps []sessions.Step, err error) {
	tx, err := s.reads.Begin()
	if err != nil {
		return w, nil, err
	}
	defer func() { _ = tx.Rollback() }() // only read from
	if w.Session, err = findSession(tx, sessionID); err != nil {
		return w, nil, err
	}
	var resume, breakpoints []byte
	err = tx.QueryRow(`SELECT resume, value FROM sessions LEFT JOIN breakpoints ON session = id WHERE id = ?`, w.Session.ID).Scan(&resume, &breakpoints)
	if err == nil && resume != nil {
		err = codec.Decode(resume, &w.Resume)
	}
	if err == nil && breakpoints != nil {
		err = codec.Decode(breakpoints, &w.Breakpoints)
	}
	if err != nil {
		return w, nil, err
	}
	w.Keys = map[string][]Key{}
	_, err = collect(tx, func(rows *sql.Rows) (step string, err error) {
		var key Key
		err = rows.Scan(&step, &key.Name, &key.Digest)
		w.Keys[step] = append(w.Keys[step], key)
		return step, err
	}, `SELECT step, name, digest FROM keys WHERE session = ? ORDER BY name`, w.Session.ID)
	if err == nil {
		steps, err = stepsTo(tx, w.Session.Head, 0, w.Session.Steps)
	}
	return w, steps, err
}

// SetupFilesPath returns where the files that Config.SetupFiles identifies are kept.
func (s *Store) SetupFilesPath(id string) string {
	return filepath.Join(s.dir, "setup", filepath.Base(id)+".json")
}

// FilesOf returns the paths of the files in the store's directory that a config refers to.
func (s *Store) FilesOf(config sessions.Config) (paths []string) {
	if config.SecretsKey != "" {
		paths = append(paths, filepath.Join(s.secretsDir(), secretsName(config.SecretsKey)))
	}
	if config.SetupFiles != "" {
		paths = append(paths, s.SetupFilesPath(config.SetupFiles))
	}
	return paths
}

// Place makes a session what it is in another store, with the same ID. Unlike Receive, it trusts that store,
// and replaces what this one has under the name. The steps run from step 0, and their objects must be here.
// Files has the contents for FilesOf. A step may arrive as pending or full with no memory, in a store that is only read.
func (tx *Tx) Place(w Whole, steps []ReceivedStep, files [][]byte) error {
	session := w.Session
	old, err := tx.Session(session.Name)
	if err == nil && old.ID != session.ID {
		err, old = tx.Remove(old.ID), sessions.Session{}
	}
	if err != nil && !errors.Is(err, sessions.ErrNotFound) {
		return err
	}
	for _, step := range steps {
		if err := tx.placeStep(session, step); err != nil {
			return err
		}
	}
	details, err := codec.Encode(session.Details)
	if err != nil {
		return err
	}
	err = tx.exec(`
		INSERT INTO sessions (id, name, head, parent, fork, bytes, created, updated, details) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
		ON CONFLICT (id) DO UPDATE SET head = ?3, parent = ?4, fork = ?5, bytes = ?6, updated = ?8, details = ?9`,
		session.ID, session.Name, session.Head, session.Parent, session.Fork, session.Bytes, session.Created.UnixNano(), session.Updated.UnixNano(), details)
	if err == nil && old.Head != "" && old.Head != session.Head {
		err = tx.prune(old.Head)
	}
	for i := 0; err == nil && i < len(steps); i++ {
		for _, key := range w.Keys[steps[i].ID] {
			err = errors.Join(err, tx.exec(`INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)`, session.ID, key.Name, key.Digest, steps[i].ID))
		}
	}
	for i, path := range tx.store.FilesOf(session.Config) {
		if err == nil && i < len(files) {
			err = writeIfAbsent(path, files[i])
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(tx.Supplement(session.Head, steps), tx.SetResumePoint(session.ID, w.Resume), tx.SetBreakpoints(session.ID, w.Breakpoints))
}

func (tx *Tx) placeStep(session sessions.Session, step ReceivedStep) error {
	stored, err := tx.insertStep(session.ID, NewStep{Record: step.Record, Snapshot: step.Snapshot, Bytes: step.Bytes})
	// A step that came with a branch belongs to the parent, once that is here too.
	if own := session.Parent == "" || step.Number > session.Fork; err == nil && own && stored.Session != session.ID {
		err = tx.exec(`UPDATE steps SET session = ? WHERE id = ?`, session.ID, step.ID)
	}
	// Another session's step may be pending here and now. Supplement offers remote memory.
	outdated := step.Snapshot != stored.Snapshot && (step.Remote == nil || stored.Snapshot != sessions.SnapshotRemote)
	if err == nil && outdated && (stored.Session == session.ID || step.Snapshot == sessions.SnapshotFull) {
		err = tx.exec(`UPDATE steps SET snapshot = ?, snapshot_note = ? WHERE id = ? AND manifest IS NULL`, string(step.Snapshot), step.SnapshotNote, step.ID)
	}
	for _, tag := range step.Tags { // it may have moved here from another step
		if err == nil {
			err = tx.exec(`DELETE FROM tags WHERE name = ?1 AND step <> ?2 AND step IN (SELECT id FROM steps WHERE session = ?3)`, tag, step.ID, session.ID)
		}
	}
	return err
}

// writeIfAbsent is for a file whose name follows from its contents.
func writeIfAbsent(path string, data []byte) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Forget is Remove for a session that goes on in another store. Its branches still name it as their parent.
func (tx *Tx) Forget(sessionID string) error { return tx.remove(sessionID, false) }
