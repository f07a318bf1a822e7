package store

import (
	"database/sql"
	"errors"

	"github.com/stepwind/stepwind/sessions/internal/sqlrows"
)

// querier is a database or a transaction.
type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// collect runs a query and scans each of its rows.
func collect[T any](q querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.Query(query, args...)
	if err != nil {
		return nil, err
	}
	return sqlrows.Append(nil, rows, scan)
}

// Tx is a set of changes to the records, applied whole or not at all.
type Tx struct {
	sql   *sql.Tx
	store *Store
	// stamp, unless it is zero, goes beside the packs once the changes are durable.
	stamp stamp
}

// Update runs change in a transaction, and makes it durable unless change fails.
func (s *Store) Update(change func(*Tx) error) error {
	begun, err := s.writes.Begin()
	if err != nil {
		return err
	}
	tx := &Tx{sql: begun, store: s}
	if err := change(tx); err != nil {
		// SQLite has already rolled back after some errors, and says so with another.
		_ = begun.Rollback()
		return err
	}
	if err := begun.Commit(); err != nil {
		return err
	}
	if tx.stamp != (stamp{}) {
		_ = s.raiseStamp(tx.stamp) // a stamp that lags does no harm
	}
	return nil
}

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.sql.Exec(query, args...)
	return err
}

func isNoRows(err error) bool { return errors.Is(err, sql.ErrNoRows) }
