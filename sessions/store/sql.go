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
	sql *sql.Tx
}

// Update runs change in a transaction, and makes it durable unless change fails.
func (s *Store) Update(change func(*Tx) error) error {
	tx, err := s.writes.Begin()
	if err != nil {
		return err
	}
	if err := change(&Tx{tx}); err != nil {
		// SQLite has already rolled back after some errors, and says so with another.
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.sql.Exec(query, args...)
	return err
}

func isNoRows(err error) bool { return errors.Is(err, sql.ErrNoRows) }
