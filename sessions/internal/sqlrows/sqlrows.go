// Package sqlrows reads the results of queries, for the store and the shared database alike.
package sqlrows

import "database/sql"

// Append scans each row onto the end of values, and closes the rows.
func Append[T any](values []T, rows *sql.Rows, scan func(*sql.Rows) (T, error)) ([]T, error) {
	defer rows.Close()
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
