package store

import (
	"database/sql"
	"errors"
)

// smallDatabase is the size up to which rebuilding the database holds writers up for only a moment.
const smallDatabase = 8 << 20

// shrinkDatabase gives the database's free pages, and its log, back to the file system.
func (s *Store) shrinkDatabase() error {
	if err := s.mergeSearchIndex(); err != nil {
		return err
	}
	var free, used, pageSize int
	err := s.reads.QueryRow(`SELECT freelist_count, page_count - freelist_count, page_size FROM pragma_freelist_count, pragma_page_count, pragma_page_size`).Scan(&free, &used, &pageSize)
	if err != nil {
		return err
	}
	if free > 0 && used*pageSize <= smallDatabase {
		// This also packs half-empty pages. It needs room for a copy, and there is another way if it has none.
		if _, err := s.writes.Exec(`VACUUM`); err == nil {
			free = 0
		}
	}
	for ; free > 0; free -= 256 {
		err := s.takeTurn(func(tx *Tx) error {
			// It frees a page for each row that is read.
			_, err := collect(tx.sql, func(*sql.Rows) (struct{}, error) { return struct{}{}, nil }, `PRAGMA incremental_vacuum(256)`)
			return err
		})
		if err != nil {
			return err
		}
	}
	// Writers wait while a checkpoint waits for readers, so this one, on a connection of its own, does not.
	db, err := s.connect("mode=rw&_pragma=synchronous(FULL)")
	if err != nil {
		return err
	}
	_, err = db.Exec(`PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)`)
	return errors.Join(err, db.Close())
}

// mergeSearchIndex rewrites the index a little at a time, since until then it keeps the terms of deleted steps.
func (s *Store) mergeSearchIndex() (err error) {
	// A negative count starts a merge of everything, and a positive one goes on with it.
	for pages, changes := -64, 2; err == nil && changes > 1; pages = 64 {
		err = s.takeTurn(func(tx *Tx) error {
			var before int
			if err := tx.sql.QueryRow(`SELECT total_changes()`).Scan(&before); err != nil {
				return err
			}
			if err := tx.exec(`INSERT INTO search (search, rank) VALUES ('merge', ?)`, pages); err != nil {
				return err
			}
			return tx.sql.QueryRow(`SELECT total_changes() - ?`, before).Scan(&changes)
		})
	}
	return err
}
