package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
)

// pendingPoll is how often an upload looks again for memory that is still being stored.
const pendingPoll = 50 * time.Millisecond

// Confirm implements recorder.Fleet. Without a certain lease, only the bucket can tell whether the session is still this recorder's.
func (m *member) Confirm(ctx context.Context, name string) error {
	m.mu.Lock()
	h := m.held[name]
	lost := h == nil || h.moved
	m.mu.Unlock()
	if m.Durable || lost || !m.presence.Certain() {
		return m.Upload(ctx, name, false)
	}
	return nil
}

// Upload implements recorder.Fleet.
func (m *member) Upload(ctx context.Context, name string, withMemory bool) (err error) {
	if h := m.holdingOf(name); h != nil {
		_, err = m.upload(ctx, h, remote.UploadOptions{WithMemory: withMemory})
	} else if session, absent := m.copies.Store.Session(name); absent == nil {
		m.copies.Note(session) // what was changed in it counts for nothing
		err = remote.ErrMoved
	}
	if errors.Is(err, remote.ErrMoved) {
		return fmt.Errorf("this change to %s does not count: %w", name, err)
	} else if err != nil {
		return fmt.Errorf("%s has changed on its recorder, which has not managed to upload that, and keeps trying: %w", name, err)
	}
	return nil
}

// uploadWhole also waits for the memory that is still being stored.
func (m *member) uploadWhole(ctx context.Context, h *holding) error {
	for last := -1; ; {
		session, err := m.copies.Store.Session(h.name)
		if err != nil {
			return nil // it has been deleted
		} else if last < 0 {
			last = session.Steps
		}
		steps, err := m.copies.Store.Steps(session.Head, last-1, last)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(steps, func(step sessions.Step) bool { return step.Snapshot == sessions.SnapshotPending }) {
			_, err = m.upload(ctx, h, remote.UploadOptions{WithMemory: true})
			return err
		}
		select {
		case <-time.After(pendingPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// upload brings the bucket up to date with a holding. If its session has been deleted or is released, that ends it.
func (m *member) upload(ctx context.Context, h *holding, options remote.UploadOptions) (sent remote.Sent, err error) {
	h.uploading.Lock()
	defer h.uploading.Unlock()
	if h.feed == nil {
		return sent, nil
	}
	m.mu.Lock()
	changed, moved := h.changed, h.moved
	h.changed = time.Time{}
	m.mu.Unlock()
	if moved {
		return sent, remote.ErrMoved
	}
	options.BeforeRewind = func() error { return m.uploadNew(ctx) }
	session, err := m.copies.Store.Session(h.name)
	switch absent := errors.Is(err, sessions.ErrNotFound); {
	case absent && h.feed.Started():
		if err = m.remove(ctx, h); err == nil {
			m.dropUploadingLocked(h)
		}
	case absent:
		return sent, nil // it has yet to be created
	case err == nil:
		m.noteCreated(h, session)
		started := time.Now()
		if sent, err = h.feed.Upload(ctx, options); sent.Bytes > 0 {
			m.metrics.uploaded(sent.Bytes, time.Since(started))
		}
		if err == nil && options.Release { // another upload would name an owner again, which the next would take for lost
			m.dropUploadingLocked(h)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.metrics.failures.Inc()
	} else {
		h.isNew = false
	}
	if h.moved = errors.Is(err, remote.ErrMoved); err != nil || sent.Waiting {
		if changed.IsZero() {
			changed = time.Now()
		}
		h.changed = changed
		h.nudge()
	}
	return sent, err
}

func (m *member) noteCreated(h *holding, session sessions.Session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if h.id == "" {
		h.id, h.phase, h.created = session.ID, max(h.phase, serving), time.Now()
	}
}

func (m *member) remove(ctx context.Context, h *holding) error {
	if err := h.feed.Remove(ctx); err != nil {
		return err
	}
	// A later session of the same name must not be taken for the one that these were made from.
	named := func(e catalog.Entry) bool { return e.Session == h.name }
	entries, err := m.recorder.Catalog().All()
	if slices.ContainsFunc(entries, named) {
		_, err = m.recorder.Catalog().Remove(named)
	}
	return err
}

// uploadNew uploads the sessions that the bucket has not heard of.
func (m *member) uploadNew(ctx context.Context) (err error) {
	for _, h := range m.holdings() {
		m.mu.Lock()
		isNew := h.isNew
		m.mu.Unlock()
		if isNew && err == nil {
			_, err = m.upload(ctx, h, remote.UploadOptions{})
		}
	}
	return err
}

func (m *member) holdings() []*holding {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.held))
}

// followEvents notes the changes that no request brings, such as a resident agent's steps.
func (m *member) followEvents() {
	for m.life.Err() == nil {
		for event := range m.recorder.Events(m.life) {
			if event.Type == api.StepOutput || event.Type == api.StepStarted {
				continue
			}
			m.mu.Lock()
			for _, h := range m.held {
				if h.id == event.SessionID || h.id == "" || event.SessionID == "" {
					m.touchLocked(h)
				}
			}
			m.mu.Unlock()
		}
	}
}
