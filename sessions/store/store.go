// Package store keeps sessions on disk: records in SQLite, and contents in
// packs. Several processes may read and write one store at once.
//
// Writes go through a Batch, which makes the packs durable before the
// database refers to them. A crash can leave spare data, never a dangling reference.
package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"

	_ "modernc.org/sqlite" // the database driver

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// Store is an open store directory. It is safe for concurrent use.
type Store struct {
	dir string
	// SQLite takes one writer at a time. Queueing on a single connection is
	// fairer and quicker than its own sleep-and-retry.
	reads, writes *sql.DB
	data, memory  *objects
	lastEra       atomic.Int64
	// A pointer, because a func field would make Store incomparable, which is a change to its API.
	reserveName *func(string) error
}

var _ sessions.Reader = (*Store)(nil)

// DefaultDir returns $STEPWIND_HOME, or else stepwind in the user's data directory.
func DefaultDir() (string, error) {
	if dir := os.Getenv("STEPWIND_HOME"); dir != "" {
		return dir, nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "stepwind"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no place for the store (%w): set STEPWIND_HOME or pass --store", err)
	}
	return filepath.Join(home, ".local", "share", "stepwind"), nil
}

// Open opens the store in dir, and creates it if need be.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir}
	if err := s.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) open() (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.writes, err = s.connect("_txlock=immediate&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_pragma=secure_delete(fast)&_pragma=journal_size_limit(4194304)"); err != nil {
		return err
	}
	s.writes.SetMaxOpenConns(1)
	// Later connections must not create the database, should it be moved meanwhile.
	if s.reads, err = s.connect("mode=rw&_pragma=query_only(1)&_pragma=mmap_size(268435456)"); err != nil {
		return err
	}
	s.reads.SetMaxIdleConns(8)
	s.data = newObjects(s.reads, reach.Data, filepath.Join(s.dir, "packs", "data"))
	s.memory = newObjects(s.reads, reach.Memory, filepath.Join(s.dir, "packs", "memory"))
	if err := s.checkDatabaseExists(); err != nil {
		return err
	}
	version, err := s.version()
	if isFull(err) && s.spendReserve() { // even reading needs a little room
		version, err = s.version()
	}
	if err == nil && version < FormatVersion {
		err = s.migrate()
	}
	if err == nil {
		s.keepPrivate()
	}
	return withAdvice(err)
}

// keepPrivate closes a store that was copied without its modes to other users again, since memory can hold secrets.
func (s *Store) keepPrivate() {
	if info, err := os.Stat(s.dir); err == nil && info.Mode().Perm()&0o077 != 0 {
		_ = os.Chmod(s.dir, info.Mode().Perm()&0o700) // it may be another user's, or read-only
	}
}

func (s *Store) databasePath() string { return filepath.Join(s.dir, "stepwind.db") }

func (s *Store) connect(options string) (*sql.DB, error) {
	location := url.URL{Scheme: "file", Path: s.databasePath(), RawQuery: "_pragma=busy_timeout(60000)&" + options}
	return sql.Open("sqlite", location.String())
}

// Dir returns the store's absolute path.
func (s *Store) Dir() string { return s.dir }

// Get implements sessions.Reader.
func (s *Store) Get(id object.ID) ([]byte, error) { return s.data.Get(id) }

// GetAll implements object.BulkGetter.
func (s *Store) GetAll(ids []object.ID, use func(int, []byte) error) error {
	return s.data.GetAll(ids, use)
}

// Memory reads the objects that snapshots are made of.
func (s *Store) Memory() object.BulkGetter { return s.memory }

// Close releases the store. Every Batch must be closed first.
func (s *Store) Close() (err error) {
	if s.data != nil {
		err = errors.Join(s.data.close(), s.memory.close())
	}
	for _, db := range []*sql.DB{s.reads, s.writes} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}
