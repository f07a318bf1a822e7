// Package shared keeps the files that outlive sandboxes, such as an agent's
// skills and memories. They are in named spaces, in SQLite or PostgreSQL,
// which run the same statements.
package shared

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the database driver

	"github.com/stepwind/stepwind/sessions"
)

// SchemaVersion is the version of the tables that this build uses.
const SchemaVersion = 1

// SQLite is the location of the database that a store has of its own.
const SQLite = "sqlite"

const (
	locationFile   = "shared.url"
	connectTimeout = 5 * time.Second
	maxConnections = 8
)

//go:embed schema.sql
var schema string

// DB is a database of spaces. It is safe for concurrent use.
type DB struct {
	sql  *sql.DB
	name string
	// begin comes first in each transaction that writes.
	begin string
}

// Location returns the database that the store in dir uses. It may hold a password, and is not for showing.
func Location(dir string) (string, error) {
	location, err := os.ReadFile(filepath.Join(dir, locationFile))
	if errors.Is(err, fs.ErrNotExist) {
		return SQLite, nil
	}
	return strings.TrimSpace(string(location)), err
}

// Use opens a database and, if that works, makes it the one of the store in dir.
func Use(ctx context.Context, dir, location string) (*DB, error) {
	db, err := Open(ctx, dir, location)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, locationFile) // readable by its owner alone
	if err == nil {
		_, err = file.WriteString(location + "\n")
		if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
			err = os.Rename(file.Name(), filepath.Join(dir, locationFile))
		}
		_ = os.Remove(file.Name()) // gone already, unless something failed
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// none is the location of a store that must not have spaces of its own.
const none = "none"

// Disable leaves the store in dir with no database. It is for a fleet's recorder, whose own SQLite no other would see.
func Disable(dir string) error {
	return os.WriteFile(filepath.Join(dir, locationFile), []byte(none+"\n"), 0o600)
}

// Open connects to a PostgreSQL URL, or to the SQLite of the store in dir, and makes the tables if need be.
func Open(ctx context.Context, dir, location string) (*DB, error) {
	switch location {
	case SQLite:
		return openSQLite(ctx, dir)
	case none:
		return nil, sessions.Errorf(sessions.ErrInvalid, "a fleet's shared paths need PostgreSQL: give its recorders a URL in STEPWIND_SHARED_DATABASE")
	}
	config, err := pgx.ParseConfig(location)
	if scheme, _, _ := strings.Cut(location, "://"); err != nil || scheme != "postgres" && scheme != "postgresql" {
		// The parser's own error quotes the URL, and can miss a password in one that is malformed.
		return nil, sessions.Errorf(sessions.ErrInvalid, "the shared database must be %s, or a valid URL such as postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=require", SQLite)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	db := &DB{
		sql: stdlib.OpenDB(*config), name: fmt.Sprintf("postgres://%s@%s/%s", config.User, net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), config.Database),
		// A writer that vanishes must not keep its space locked.
		begin: `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'`,
	}
	db.sql.SetMaxOpenConns(maxConnections)
	db.sql.SetMaxIdleConns(maxConnections)
	// The lock's number is arbitrary. Without it, creators that race collide in spite of IF NOT EXISTS.
	return db.prepare(ctx, `SELECT pg_advisory_xact_lock(7337);`+schema)
}

func openSQLite(ctx context.Context, dir string) (*DB, error) {
	// Switching to WAL does not wait for other connections, so those who open take turns.
	lock := flock.New(filepath.Join(dir, "shared.lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	location := url.URL{Scheme: "file", Path: filepath.Join(dir, "shared.db"), RawQuery: "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"}
	handle, err := sql.Open("sqlite", location.String())
	if err != nil {
		return nil, err
	}
	handle.SetMaxOpenConns(1) // queueing is fairer and quicker than SQLite's sleep-and-retry
	db := &DB{sql: handle, name: location.Path}
	return db.prepare(ctx, strings.NewReplacer(` COLLATE "C"`, "", "BYTEA", "BLOB").Replace(schema))
}

// prepare looks before it creates, so that a member of a team needs no right to make tables.
func (db *DB) prepare(ctx context.Context, create string) (*DB, error) {
	var version int
	err := db.sql.PingContext(ctx)
	if err == nil && db.sql.QueryRowContext(ctx, `SELECT max(version) FROM stepwind_schema`).Scan(&version) != nil {
		err = db.transact(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, create)
			return err
		})
	}
	if version > SchemaVersion {
		err = fmt.Errorf("it has schema %d, and this build uses up to %d: upgrade Stepwind", version, SchemaVersion)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the shared database %s: %w", db, err), db.Close())
	}
	return db, nil
}

func (db *DB) transact(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := db.sql.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin a write to the shared database %s: %w", db, err)
	}
	defer tx.Rollback() //nolint:errcheck // it has nothing to add to the error that led to it
	if db.begin != "" {
		if _, err := tx.ExecContext(ctx, db.begin); err != nil {
			return err
		}
	}
	if err := change(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("the database did not confirm the write, so it may or may not have been made: %w", err)
	}
	return nil
}

// String names the database, without any password.
func (db *DB) String() string { return db.name }

// Close waits for the statements under way.
func (db *DB) Close() error { return db.sql.Close() }
