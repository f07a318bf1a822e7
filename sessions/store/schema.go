package store

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions/internal/pack"
)

// FormatVersion is the version of the stores that this build writes.
const FormatVersion = 3

// schema.sql makes format 1, and the files migrations/N-*.sql lead from the format before to N.
// A new store goes the same way as an old one, so the two cannot differ.
//
//go:embed schema.sql migrations
var scripts embed.FS

func (s *Store) version() (version int, err error) {
	if err := s.writes.QueryRow(`PRAGMA user_version`).Scan(&version); err != nil {
		return 0, err
	}
	if version > FormatVersion {
		return 0, fmt.Errorf("it has format %d, and this build reads up to %d: upgrade Stepwind", version, FormatVersion)
	}
	return version, nil
}

// migrate brings an empty or older store to the current format, in one transaction.
func (s *Store) migrate() error {
	// Switching to WAL does not wait for other connections, so creators take turns.
	lock := flock.New(filepath.Join(s.dir, "create.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	version, err := s.version()
	if err == nil && version == 0 {
		err = s.create()
	}
	if err != nil || version == FormatVersion {
		return err
	}
	return s.Update(func(tx *Tx) error {
		for next := version + 1; next <= FormatVersion; next++ {
			if err := tx.upgradeTo(next); err != nil {
				return fmt.Errorf("upgrade to format %d: %w", next, err)
			}
		}
		return s.stampUnlistedPacks(tx)
	})
}

func (tx *Tx) upgradeTo(version int) error {
	pattern := fmt.Sprintf("migrations/%d-*.sql", version)
	if version == 1 {
		pattern = "schema.sql"
	}
	names, err := fs.Glob(scripts, pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		script, err := scripts.ReadFile(name)
		if err != nil {
			return err
		}
		if err := tx.exec(string(script)); err != nil {
			return err
		}
	}
	return tx.exec(fmt.Sprintf("PRAGMA user_version = %d", version))
}

func (s *Store) create() error {
	if s.holdsRecordings() {
		return s.missingDatabase()
	}
	_ = os.Remove(s.stampPath()) // there is one only if the packs and the database were deleted by hand
	if err := errors.Join(os.Chmod(s.dir, 0o700), os.MkdirAll(s.data.dir, 0o700), os.MkdirAll(s.memory.dir, 0o700)); err != nil {
		return err
	}
	// A pack's name is durable only if its directory's is.
	if err := errors.Join(pack.SyncDir(filepath.Dir(s.data.dir)), pack.SyncDir(s.dir)); err != nil {
		return err
	}
	_, err := s.writes.Exec(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL`)
	return err
}
