package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/sessions"
)

// Whatever the database does not list counts as garbage, which is true only of the database that
// the packs were written with. So each commit is counted twice: in the database, and then in a file
// beside the packs. A crash can leave the file behind, but only an older or another database is behind the file.

// stamp identifies a database and says how far it has come. The zero stamp stands for no file.
type stamp struct{ id, commits int64 }

// stampFormat is of a fixed length, so that a stamp can be overwritten in place.
const stampFormat = "%020d %020d\n"

func (s *Store) stampPath() string { return filepath.Join(s.dir, "packs", "stamp") }

// covers reports whether a database with this stamp has seen every commit that the packs have.
func (d stamp) covers(packs stamp) bool {
	return packs == stamp{} || d.id == packs.id && d.commits >= packs.commits
}

// stamps reads the file first, so that a commit in between cannot make the database look old.
func (s *Store) stamps(q querier) (database, packs stamp, err error) {
	file, err := os.Open(s.stampPath())
	if err == nil {
		defer file.Close()
		packs, err = readStamp(file, unix.LOCK_SH)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = q.QueryRow(`SELECT id, commits FROM upkeep`).Scan(&database.id, &database.commits)
	}
	return database, packs, err
}

// readStamp locks the file until it is closed.
func readStamp(file *os.File, lock int) (found stamp, err error) {
	if err := unix.Flock(int(file.Fd()), lock); err != nil {
		return found, err
	}
	text, err := io.ReadAll(file)
	if _, unreadable := fmt.Sscanf(string(text), "%d %d", &found.id, &found.commits); unreadable != nil {
		found = stamp{} // a crash came before it reached the disk
	}
	return found, err
}

// raiseStamp never lowers the file's count, since processes may get here out of order.
func (s *Store) raiseStamp(to stamp) error {
	file, err := os.OpenFile(s.stampPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	current, err := readStamp(file, unix.LOCK_EX)
	if err == nil && current.commits < to.commits {
		_, err = file.WriteAt(fmt.Appendf(nil, stampFormat, to.id, to.commits), 0)
	}
	return errors.Join(err, file.Close())
}

// countCommit makes the transaction one that an earlier copy of the database is known to lack.
func (s *Store) countCommit(tx *Tx) error {
	database, packs, err := s.stamps(tx.sql)
	if err != nil {
		return err
	}
	if !database.covers(packs) {
		// The wrong database must never catch up, and the right one now lacks a commit too.
		tx.stamp = stamp{packs.id, packs.commits + 1}
		return nil
	}
	tx.stamp = stamp{database.id, database.commits + 1}
	return tx.exec(`UPDATE upkeep SET commits = commits + 1`)
}

// errWrongDatabase is the class of the error from checkStamp.
var errWrongDatabase = fmt.Errorf("wrong database: %w", sessions.ErrConflict)

// checkStamp says why the absence of a record proves nothing, if it does not.
func (s *Store) checkStamp(q querier) error {
	database, packs, err := s.stamps(q)
	if err != nil || database.covers(packs) {
		return err
	}
	what := "is older than the packs beside it"
	if database.id != packs.id {
		what = "is not the database that the packs beside it were written with"
	}
	return sessions.Errorf(errWrongDatabase, "%s %s, so nothing is deleted: put the latest one back, with its -wal file; or, to give up all that it does not list, delete %s",
		s.databasePath(), what, s.stampPath())
}

// holdsRecordings reports whether the store has files that only a database can account for.
func (s *Store) holdsRecordings() bool {
	for _, dir := range []string{s.data.dir, s.memory.dir, s.secretsDir(), filepath.Join(s.dir, "tools")} {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 { // a new store has none of these
			return true
		}
	}
	return false
}

// checkDatabaseExists comes before SQLite opens the file, which would create it and discard its log.
// It looks at the database last, since another process may be creating the store.
func (s *Store) checkDatabaseExists() error {
	if (s.holdsRecordings() || hasContents(s.databasePath()+"-wal")) && !hasContents(s.databasePath()) {
		return s.missingDatabase()
	}
	return nil
}

func hasContents(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

func (s *Store) missingDatabase() error {
	return fmt.Errorf("its database, %s, is missing or empty, although the store holds recordings: put the database back, or finish copying the store; to start afresh, move the whole directory aside",
		filepath.Base(s.databasePath()))
}

// stampUnlistedPacks covers a store from before stamps, whose database an earlier build may have made afresh beside the packs.
func (s *Store) stampUnlistedPacks(tx *Tx) error {
	var unused bool
	err := tx.sql.QueryRow(`SELECT era = 0 AND NOT EXISTS (SELECT 1 FROM objects) AND NOT EXISTS (SELECT 1 FROM steps) FROM upkeep`).Scan(&unused)
	if packs, _ := os.ReadDir(s.data.dir); err != nil || !unused || len(packs) == 0 {
		return err
	}
	return s.raiseStamp(stamp{commits: 1}) // no database has the id 0
}
