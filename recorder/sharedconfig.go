package recorder

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/vmm/guest"
)

// This file has what a store and a session say of shared paths: the database, and where its spaces appear.

// sharedDatabase is the store's. No request can choose it, and the user may change it at any time.
type sharedDatabase struct {
	mu   sync.Mutex
	open map[string]*shared.DB
}

func (d *sharedDatabase) get(ctx context.Context, store string) (*shared.DB, error) {
	location, err := shared.Location(store)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	db := d.open[location]
	d.mu.Unlock()
	if db != nil {
		return db, nil
	}
	// Not under the lock, or steps would queue for a database that does not answer.
	if db, err = shared.Open(ctx, store, location); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if first := d.open[location]; first != nil {
		return first, db.Close()
	} else if d.open == nil {
		d.open = map[string]*shared.DB{}
	}
	d.open[location] = db
	return db, nil
}

func (d *sharedDatabase) close() (err error) {
	for _, db := range d.open {
		err = errors.Join(err, db.Close())
	}
	return err
}

// overrideShared adds a request's shared paths to a new session's.
func overrideShared(config *sessions.Config, others []sessions.SharedPath) error {
	if slices.ContainsFunc(others, func(p sessions.SharedPath) bool { return p.Path == "" }) {
		return sessions.Errorf(sessions.ErrInvalid, "a shared path needs a directory")
	}
	config.Shared = sessions.OverrideShared(config.Shared, config.WorkDir, others)
	return checkShared(*config)
}

func checkShared(config sessions.Config) error {
	invalid := func(format string, args ...any) error { return sessions.Errorf(sessions.ErrInvalid, format, args...) }
	within := func(dir, name string) bool {
		_, inside := sessions.Below(dir, name)
		return inside
	}
	if len(config.Shared) > sessions.MaxSharedPaths {
		return invalid("a session has up to %d shared paths, not %d", sessions.MaxSharedPaths, len(config.Shared))
	}
	for i, p := range config.Shared {
		switch {
		case !slices.Contains([]string{"", sessions.SharedReadOnly, sessions.SharedPrivate}, p.Mode):
			return invalid("a shared path has no mode %q: choose ro or private, or none to read and write", p.Mode)
		case strings.Contains(p.Path, "\x00") || len(p.Path) > guest.MaxTextLength,
			slices.ContainsFunc([]string{guest.Dir, "/proc", "/sys", "/dev"}, func(dir string) bool { return within(dir, p.Path) }):
			return invalid("%.100q cannot be a shared path", p.Path)
		case within(p.Path, config.WorkDir):
			return invalid("the shared path %s would make the whole workspace read-only: choose a directory in it, or beside it", p.Path)
		case slices.ContainsFunc(config.Shared[:i], func(q sessions.SharedPath) bool { return within(p.Path, q.Path) || within(q.Path, p.Path) }):
			return invalid("the shared path %s overlaps another", p.Path)
		}
		if err := shared.CheckName(p.Space); err != nil {
			return err
		}
	}
	return nil
}
