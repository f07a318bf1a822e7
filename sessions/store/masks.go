package store

import (
	"bytes"
	"context"
	"database/sql"
	"slices"
	"sync/atomic"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

func (tx *Tx) insertMasks(step string, masks []sessions.Mask) error {
	for _, mask := range masks {
		if err := tx.exec(`INSERT INTO masks VALUES (?, ?, ?, ?, ?)`, mask.Block[:], mask.Start, mask.End, mask.Secret, step); err != nil {
			return err
		}
	}
	return nil
}

// Maskable is a Reader of exact recordings that knows what to hide in them.
type Maskable interface {
	sessions.Reader
	sessions.Searcher
	// Masks lists the spans to hide in an object that has been read.
	Masks(object.ID) ([]sessions.Mask, error)
	// HasMasks is false only if no object has any.
	HasMasks() bool
}

// Masks implements Maskable.
func (s *Store) Masks(id object.ID) ([]sessions.Mask, error) {
	return collect(s.reads, func(rows *sql.Rows) (sessions.Mask, error) {
		mask := sessions.Mask{Block: id}
		err := rows.Scan(&mask.Start, &mask.End, &mask.Secret)
		return mask, err
	}, `SELECT DISTINCT start, stop, secret FROM masks WHERE block = ?`, id[:])
}

// HasMasks implements Maskable.
func (s *Store) HasMasks() (some bool) {
	err := s.reads.QueryRow(`SELECT EXISTS (SELECT 1 FROM masks)`).Scan(&some)
	return some || err != nil // Masks reports any error that lasts
}

// Masked implements sessions.Masker.
func (s *Store) Masked(masking sessions.Masking) sessions.Reader { return Mask(s, masking) }

// Mask returns the view of a store, here or on another host, that hides as much as is asked.
func Mask(s Maskable, masking sessions.Masking) sessions.Reader {
	if masking == sessions.Exact {
		return s
	}
	return &masked{store: s, all: masking == sessions.MaskAll}
}

// masked is a store as views see it. Every view is made of what Get returns, so none can forget to mask.
type masked struct {
	store Maskable
	all   bool
	// Most stores have no masks. One that had none when steps were last read has none in what those reach.
	sawNone, sawSome atomic.Bool
	hid              atomic.Bool
}

// HasMasked reports whether Get has hidden anything so far.
func (m *masked) HasMasked() bool { return m.hid.Load() }

func (m *masked) Masked(masking sessions.Masking) sessions.Reader { return Mask(m.store, masking) }

func (m *masked) Get(id object.ID) ([]byte, error) {
	data, err := m.store.Get(id)
	if err != nil || m.sawNone.Load() && !m.sawSome.Load() {
		return data, err
	}
	masks, err := m.store.Masks(id)
	if err != nil {
		return nil, err
	}
	masks = slices.DeleteFunc(masks, func(mask sessions.Mask) bool { return !mask.Secret && !m.all })
	if len(masks) > 0 {
		data = bytes.Clone(data)
		m.hid.Store(true)
	}
	for _, mask := range masks {
		end := min(max(mask.End, 0), len(data))
		secret.Hide(data[min(max(mask.Start, 0), end):end])
	}
	return data, nil
}

// lookForMasks follows every read of steps.
func (m *masked) lookForMasks() {
	if m.sawSome.Load() {
		return
	}
	if m.store.HasMasks() {
		m.sawSome.Store(true)
	} else {
		m.sawNone.Store(true)
	}
}

func (m *masked) Step(id string) (sessions.Step, error) {
	step, err := m.store.Step(id)
	if m.lookForMasks(); m.all {
		step.MaskText()
	}
	return step, err
}

func (m *masked) Steps(head string, from, to int) ([]sessions.Step, error) {
	steps, err := m.store.Steps(head, from, to)
	m.lookForMasks()
	for i := 0; m.all && i < len(steps); i++ {
		steps[i].MaskText()
	}
	return steps, err
}

func (m *masked) Session(name string) (sessions.Session, error) {
	session, err := m.store.Session(name)
	if m.all {
		session.MaskText()
	}
	return session, err
}

func (m *masked) Sessions() ([]sessions.Session, error) {
	all, err := m.store.Sessions()
	for i := 0; m.all && i < len(all); i++ {
		all[i].MaskText()
	}
	return all, err
}

func (m *masked) Tags(head string) ([]sessions.Tag, error) { return m.store.Tags(head) }

func (m *masked) Search(ctx context.Context, query sessions.Query) (sessions.Found, error) {
	return m.store.Search(ctx, query)
}
