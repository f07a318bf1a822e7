package store

import (
	"bytes"
	"context"
	"database/sql"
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

// Masked implements sessions.Masker.
func (s *Store) Masked(masking sessions.Masking) sessions.Reader {
	if masking == sessions.Exact {
		return s
	}
	return &masked{store: s, all: masking == sessions.MaskAll}
}

// masked is a store as views see it. Every view is made of what Get returns, so none can forget to mask.
type masked struct {
	store *Store
	all   bool
	// Most stores have no masks. One that had none when steps were last read has none in what those reach.
	sawNone, sawSome atomic.Bool
	hid              atomic.Bool
}

// HasMasked reports whether Get has hidden anything so far.
func (m *masked) HasMasked() bool { return m.hid.Load() }

func (m *masked) Masked(masking sessions.Masking) sessions.Reader { return m.store.Masked(masking) }

func (m *masked) Get(id object.ID) ([]byte, error) {
	data, err := m.store.Get(id)
	if err != nil || m.sawNone.Load() && !m.sawSome.Load() {
		return data, err
	}
	spans, err := collect(m.store.reads, func(rows *sql.Rows) (span [2]int, err error) {
		err = rows.Scan(&span[0], &span[1])
		return span, err
	}, `SELECT DISTINCT start, stop FROM masks WHERE block = ? AND (secret OR ?)`, id[:], m.all)
	if err != nil {
		return nil, err
	}
	if len(spans) > 0 {
		data = bytes.Clone(data)
		m.hid.Store(true)
	}
	for _, span := range spans {
		end := min(max(span[1], 0), len(data))
		secret.Hide(data[min(max(span[0], 0), end):end])
	}
	return data, nil
}

// lookForMasks follows every read of steps.
func (m *masked) lookForMasks() {
	if m.sawSome.Load() {
		return
	}
	var some bool
	if err := m.store.reads.QueryRow(`SELECT EXISTS (SELECT 1 FROM masks)`).Scan(&some); err != nil || some {
		m.sawSome.Store(true) // Get reports any error that lasts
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
