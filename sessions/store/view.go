package store

import (
	"context"
	"database/sql"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
)

// View is a store as it was at one moment. Until it is closed no collection
// runs, so all that its records reach can be read. To read for longer, Pin that.
type View struct {
	store *Store
	tx    *sql.Tx
	// unlock lets collections run again.
	unlock func()
}

var _ sessions.Reader = (*View)(nil)

// View waits for any collection to finish. The caller must close the view.
func (s *Store) View(ctx context.Context) (*View, error) {
	lock := s.upkeepLock()
	v := &View{store: s, unlock: func() { _ = lock.Close() }} // nothing was written to the file
	err := acquire(ctx, lock.TryRLock, nil, "")
	if err == nil {
		v.tx, err = s.reads.Begin()
	}
	if err != nil {
		v.unlock()
		return nil, err
	}
	return v, nil
}

// Close ends the view.
func (v *View) Close() {
	_ = v.tx.Rollback() // only read from
	v.unlock()
}

// Get implements sessions.Reader.
func (v *View) Get(id object.ID) ([]byte, error) { return v.store.Get(id) }

// Sessions implements sessions.Reader.
func (v *View) Sessions() ([]sessions.Session, error) { return allSessions(v.tx) }

// Session implements sessions.Reader.
func (v *View) Session(name string) (sessions.Session, error) { return findSession(v.tx, name) }

// Step implements sessions.Reader.
func (v *View) Step(id string) (sessions.Step, error) { return findStep(v.tx, id) }

// Steps implements sessions.Reader.
func (v *View) Steps(head string, from, to int) ([]sessions.Step, error) {
	return stepsTo(v.tx, head, from, to)
}

// Tags implements sessions.Reader.
func (v *View) Tags(head string) ([]sessions.Tag, error) { return tagsOf(v.tx, head) }

// Snapshot is Store.Snapshot.
func (v *View) Snapshot(step string) (*sessions.Snapshot, error) { return v.store.snapshot(v.tx, step) }
