package step

import (
	"context"
	"errors"
	"sync"

	"github.com/stepwind/stepwind/sessions/shared"
)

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

// Close closes the shared databases that steps have used.
func (p *Pipeline) Close() (err error) {
	for _, db := range p.database.open {
		err = errors.Join(err, db.Close())
	}
	return err
}
