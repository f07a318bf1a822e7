package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions/internal/pack"
)

// Writers never wait for a collection, in any process. Instead a collection
// condemns the packs that it means to delete, which starts a new era, and waits
// for the writers of the era before. Later writers count on nothing in a
// condemned pack: they store it again.

const lockPoll = 5 * time.Millisecond

// era is what a writer must know of collections.
type era struct {
	number    int64
	condemned map[pack.Name]bool
}

func (e era) collecting() bool { return len(e.condemned) > 0 }

func (s *Store) era() (e era, err error) {
	e.condemned = map[pack.Name]bool{}
	_, err = collect(s.reads, func(rows *sql.Rows) (struct{}, error) {
		var name sql.NullInt64
		err := rows.Scan(&e.number, &name)
		if name.Valid {
			e.condemned[pack.Name(name.Int64)] = true
		}
		return struct{}{}, err
	}, `SELECT era, pack FROM upkeep LEFT JOIN condemned`)
	return e, err
}

// writersLock is shared by an era's writers. At most two eras have any, so two files serve.
func (s *Store) writersLock(era int64) *flock.Flock {
	return flock.New(filepath.Join(s.dir, fmt.Sprintf("writers.%d.lock", era%2)))
}

// lease is a writer's place in an era. Even a crash gives it up.
type lease struct {
	era
	lock *flock.Flock
}

func (s *Store) lease() (*lease, error) {
	for {
		guess := s.lastEra.Load()
		l := &lease{lock: s.writersLock(guess)}
		err := l.lock.RLock()
		if err == nil {
			l.era, err = s.era()
		}
		if err == nil && l.number == guess {
			s.data.index.enter(l.era)
			s.memory.index.enter(l.era)
			return l, nil
		}
		if l.release(); err != nil {
			return nil, err
		}
		s.lastEra.Store(l.number)
	}
}

func (l *lease) release() { _ = l.lock.Close() } // nothing was written to the file

// Hold makes any collection that starts from now on wait for release before it
// frees anything. It covers the time between reading a reference and telling
// CollectOptions.InUse of it. A Batch has a hold of its own until it is closed.
func (s *Store) Hold() (release func(), err error) {
	l, err := s.lease()
	if err != nil {
		return nil, err
	}
	return l.release, nil
}

// condemn starts an era in which these packs are condemned, and returns once no earlier writer is left.
func (s *Store) condemn(ctx context.Context, packs []pack.Name, notify func(string)) error {
	current, err := s.era()
	if err != nil {
		return err
	}
	// A collection that was killed may have left writers on the lock that the new era will use.
	if err := waitFor(ctx, s.writersLock(current.number+1), notify); err != nil {
		return err
	}
	err = s.UpdateToFree(func(tx *Tx) error {
		err := errors.Join(s.countCommit(tx), tx.exec(`DELETE FROM condemned; UPDATE upkeep SET era = era + 1`))
		for i := 0; err == nil && i < len(packs); i++ {
			err = tx.exec(`INSERT OR IGNORE INTO condemned VALUES (?)`, int64(packs[i]))
		}
		return err
	})
	if err != nil {
		return err
	}
	return waitFor(ctx, s.writersLock(current.number), notify)
}

// pardon lets writers use whatever is left of the condemned packs.
func (s *Store) pardon() error {
	if current, err := s.era(); err != nil || !current.collecting() {
		return err
	}
	return s.UpdateToFree(func(tx *Tx) error { return tx.exec(`DELETE FROM condemned`) })
}

func waitFor(ctx context.Context, writers *flock.Flock, notify func(string)) error {
	defer writers.Close()
	return acquire(ctx, writers.TryLock, notify, "waiting for a step or an import that is being written")
}

// acquire tries for a lock until it has it, and says why if that takes a while.
func acquire(ctx context.Context, try func() (bool, error), notify func(string), why string) error {
	for patience := time.After(2 * time.Second); ; {
		if locked, err := try(); locked || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-patience:
			if notify != nil {
				notify(why)
			}
		case <-time.After(lockPoll):
		}
	}
}

// upkeepLock is held alone by a collection, and shared by whatever needs the packs to stay as they are.
func (s *Store) upkeepLock() *flock.Flock { return flock.New(filepath.Join(s.dir, "gc.lock")) }

// BetweenCollections runs work while no collection does.
func (s *Store) BetweenCollections(ctx context.Context, notify func(string), work func() error) error {
	lock := s.upkeepLock()
	defer lock.Close()
	if err := acquire(ctx, lock.TryRLock, notify, "waiting for gc to finish"); err != nil {
		return err
	}
	return work()
}
