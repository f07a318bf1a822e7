// Package copies keeps a pod's store as a cache of the fleet's sessions.
package copies

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Cache knows which of a store's sessions are copies, and how fresh. It is safe for concurrent use.
type Cache struct {
	Store  *store.Store
	bucket *remote.Fleet

	mu     sync.Mutex
	copies map[string]*copied // by name
}

type copied struct {
	// turn is held by whoever fetches or forgets it, and guards id and version. They are empty if the store has no copy.
	turn        chan struct{}
	id, version string
	// These are guarded by Cache.mu.
	users int
	used  time.Time
}

// OpenBucket opens the fleet's bucket, and logs its troubles.
func OpenBucket(ctx context.Context, settings fleet.Settings) (*remote.Fleet, error) {
	return remote.OpenFleet(ctx, settings.Remote, settings.Key, remote.Listener{Notice: func(notice string) { slog.Warn(notice) }, Progress: func(string) {}})
}

// Open opens a pod's store, and takes what is in it for stale copies.
func Open(dir string, bucket *remote.Fleet) (*Cache, error) {
	s, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{Store: s, bucket: bucket, copies: map[string]*copied{}}
	all, err := s.Sessions()
	marker := filepath.Join(s.Dir(), "fleet")
	if _, unmarked := os.Stat(marker); err == nil && unmarked != nil && len(all) > 0 {
		err = fmt.Errorf("%s has sessions of its own, and a fleet's pod deletes from its store as from a cache: name an empty directory with --store", s.Dir())
	}
	if err == nil {
		err = os.WriteFile(marker, nil, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	for _, session := range all {
		c.Note(session)
	}
	return c, nil
}

// Note takes a session of the store's for a stale copy.
func (c *Cache) Note(session sessions.Session) {
	_ = c.inTurn(context.Background(), session.Name, func(entry *copied) error { // which fails only with its context
		entry.id, entry.version = session.ID, ""
		return nil
	})
}

// Keep stops a name's copy from being evicted, until release is called.
func (c *Cache) Keep(name string) (release func()) {
	_, release = c.keep(name)
	return release
}

func (c *Cache) keep(name string) (entry *copied, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry = c.copies[name]; entry == nil {
		entry = &copied{turn: make(chan struct{}, 1)}
		c.copies[name] = entry
	}
	entry.users++
	return entry, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if entry.users, entry.used = entry.users-1, time.Now(); entry.users == 0 && entry.id == "" {
			delete(c.copies, name)
		}
	}
}

func (c *Cache) inTurn(ctx context.Context, name string, do func(*copied) error) error {
	entry, release := c.keep(name)
	defer release()
	select {
	case entry.turn <- struct{}{}:
		defer func() { <-entry.turn }()
		return do(entry)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Refresh makes the store's copy what the bucket has, and reports whether there is such a session.
// It leaves the store alone if unless returns true once its turn has come.
func (c *Cache) Refresh(ctx context.Context, name string, purpose transfer.Purpose, unless func() bool) (found bool, err error) {
	err = c.inTurn(ctx, name, func(entry *copied) error {
		if found = unless != nil && unless(); found {
			return nil
		}
		live, err := c.fetch(ctx, name, purpose, entry)
		found = live != nil
		return err
	})
	return found, err
}

// Take fetches a session to go on with, and calls own while no other fetch can come between. If that succeeds,
// the session is no longer a copy. With no such session, own gets nil.
func (c *Cache) Take(ctx context.Context, name string, own func(*remote.Live) error) error {
	return c.inTurn(ctx, name, func(entry *copied) error {
		entry.version = ""
		live, err := c.fetch(ctx, name, transfer.ToContinue, entry)
		if err == nil {
			err = own(live)
		}
		if err == nil {
			entry.id, entry.version = "", ""
		}
		return err
	})
}

func (c *Cache) fetch(ctx context.Context, name string, purpose transfer.Purpose, entry *copied) (*remote.Live, error) {
	live, err := c.bucket.Find(ctx, name)
	switch {
	case err != nil:
	case live == nil:
		err = c.forget(entry)
	case live.Version != entry.version:
		if err = c.bucket.Fetch(ctx, c.Store, live, purpose); err == nil {
			entry.id, entry.version = live.Session.ID, live.Version
		}
	}
	if err != nil {
		return nil, fmt.Errorf("fetch %s from the fleet's bucket: %w", name, err)
	}
	return live, nil
}

func (c *Cache) forget(entry *copied) error {
	if entry.id == "" {
		return nil
	}
	err := c.Store.UpdateToFree(func(tx *store.Tx) error { return tx.Forget(entry.id) })
	if err != nil && !errors.Is(err, sessions.ErrNotFound) {
		return err
	}
	entry.id, entry.version = "", ""
	return nil
}

// Version returns that of a name's copy, which is empty if there is none.
func (c *Cache) Version(ctx context.Context, name string) (version string) {
	_ = c.inTurn(ctx, name, func(entry *copied) error { // with no turn, it counts as absent
		version = entry.version
		return nil
	})
	return version
}

// Evict forgets the copies that nobody is using and that match, and returns their number. A gc then frees their space.
func (c *Cache) Evict(ctx context.Context, matches func(name string, unused time.Duration) bool) (count int, err error) {
	var names []string
	c.mu.Lock()
	for name, entry := range c.copies {
		if entry.users == 0 && matches(name, time.Since(entry.used)) {
			names = append(names, name)
		}
	}
	c.mu.Unlock()
	for i := 0; err == nil && i < len(names); i++ {
		err = c.inTurn(ctx, names[i], func(entry *copied) error {
			c.mu.Lock()
			wanted := entry.users > 1
			c.mu.Unlock()
			if wanted {
				return nil
			}
			count++
			return c.forget(entry)
		})
	}
	return count, err
}
