package member

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

var (
	errDraining  = errors.New("the recorder is shutting down")
	errLeaving   = errors.New("the recorder is handing the session over")
	errAbsent    = errors.New("there is no such session")
	errUncertain = errors.New("the recorder cannot renew its lease")
)

// phase is how far a recorder has come with a session.
type phase int

const (
	// adopting fetches it, and reserved waits for it to be created here.
	adopting phase = iota
	reserved
	serving
	// leaving takes no new requests, and closed does not let even the recorder itself use it.
	leaving
	closed
)

// holding is a session that the recorder owns, or is about to.
type holding struct {
	name string
	// ready is closed once the session is here, or err says why it is not. Gone is closed once the holding is no more.
	ready, gone chan struct{}
	err         error
	// requests ends to cut off those that are running.
	requests context.Context
	cutOff   context.CancelFunc
	// wake makes its keeper look at it.
	wake chan struct{}

	// These are guarded by member.mu.
	phase   phase
	id      string
	running int
	used    time.Time
	// isNew is set until the bucket has heard of it, and moved once that has been found to be another's.
	isNew, moved bool
	// created is when it was first found in the store, if it was made here.
	created time.Time
	// changed is since when the bucket may be behind, or zero.
	changed time.Time

	// uploading guards the rest.
	uploading    sync.Mutex
	feed         *remote.Feed
	releaseLease func()
}

func (h *holding) nudge() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (m *member) addLocked(name string, phase phase) *holding {
	h := &holding{name: name, phase: phase, isNew: phase == reserved, used: time.Now(), ready: make(chan struct{}), gone: make(chan struct{}), wake: make(chan struct{}, 1)}
	h.requests, h.cutOff = context.WithCancel(context.Background())
	m.held[name] = h
	return h
}

// start ends the wait for a holding, which is either kept from then on or dropped.
func (m *member) start(h *holding, err error) {
	if h.err = err; err != nil {
		m.drop(h)
	} else {
		m.keepers.Go(func() { m.keep(h) })
	}
	close(h.ready)
}

// drop ends a holding, at most once.
func (m *member) drop(h *holding) {
	h.uploading.Lock()
	defer h.uploading.Unlock()
	m.dropUploadingLocked(h)
}

func (m *member) dropUploadingLocked(h *holding) {
	if m.holdingOf(h.name) != h {
		return
	}
	if session, err := m.copies.Store.Session(h.name); err == nil && h.feed != nil {
		m.copies.Note(session)
	}
	if h.releaseLease != nil {
		h.releaseLease()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	h.phase, h.feed = closed, nil
	delete(m.held, h.name)
	close(h.gone)
}

func (m *member) holdingOf(name string) *holding {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.held[name]
}

// enter returns a session's holding, and adopts the session if need be. The caller must call exit.
// Only the recorder's own work may enter one that is leaving.
func (m *member) enter(ctx context.Context, name string, own bool) (*holding, error) {
	m.mu.Lock()
	h := m.held[name]
	switch {
	case h == nil && m.drainingLocked():
		m.mu.Unlock()
		return nil, errDraining
	case h == nil:
		h = m.addLocked(name, adopting)
		go func() { m.start(h, m.adopt(h)) }()
	case h.phase == closed && own:
		m.mu.Unlock()
		select {
		case <-h.gone:
			return m.enter(ctx, name, own)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	case h.phase >= leaving && !own:
		m.mu.Unlock()
		return nil, errLeaving
	}
	h.running++
	m.mu.Unlock()
	var err error
	select {
	case <-h.ready:
		err = h.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		m.exit(h, false)
		return nil, err
	}
	return h, nil
}

func (m *member) exit(h *holding, byClient bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A client may send its next request at once, so a drain cannot wait for its keeper to notice the gap.
	if h.running--; h.running == 0 && h.phase == serving && m.drainingLocked() && byClient {
		h.phase = leaving
	}
	m.touchLocked(h)
}

func (m *member) touchLocked(h *holding) {
	if h.used = time.Now(); h.changed.IsZero() {
		h.changed = h.used
	}
	h.nudge()
}

// Hold implements recorder.Fleet. It allows a session that does not exist.
func (m *member) Hold(ctx context.Context, name string) error {
	h, err := m.enter(ctx, name, true)
	if errors.Is(err, errAbsent) {
		return nil
	} else if err != nil {
		return sessions.Errorf(sessions.ErrConflict, "%s cannot be changed here: %w; try again", name, err)
	}
	m.exit(h, false)
	return nil
}

// Copy implements recorder.Fleet.
func (m *member) Copy(ctx context.Context, name string) error {
	_, err := m.copies.Refresh(ctx, name, transfer.ToFork, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.held[name] != nil && m.held[name].phase != adopting
	})
	return err
}

func (m *member) owner() remote.Owner { return remote.Owner{ID: m.presence.ID, Durable: m.Durable} }

// reserveName claims the name of a session that is being created. It is called inside that transaction.
func (m *member) reserveName(name string) (err error) {
	m.mu.Lock()
	if h := m.held[name]; h != nil {
		defer m.mu.Unlock()
		if h.phase != reserved {
			return store.NameTaken(name)
		}
		h.used = time.Now()
		return nil
	}
	h := m.addLocked(name, reserved)
	m.mu.Unlock()
	defer func() { m.start(h, err) }()
	// The first look saves the claim, and the second allows for a session that was made and given up meanwhile.
	if err := m.checkUnused(name); err != nil {
		return err
	}
	if h.releaseLease, err = m.presence.Claim(m.life, name); errors.Is(err, cluster.ErrClaimed) {
		return store.NameTaken(name)
	} else if err != nil {
		return err
	}
	if err := m.checkUnused(name); err != nil {
		return err
	}
	h.uploading.Lock()
	defer h.uploading.Unlock()
	h.feed = m.NewFeed(m.copies.Store, name, m.owner())
	return nil
}

func (m *member) checkUnused(name string) error {
	taken, err := m.Taken(m.life, name)
	if taken {
		return store.NameTaken(name)
	}
	return err
}

func (m *member) adopt(h *holding) error {
	if live, err := m.Find(m.life, h.name); err != nil {
		return err
	} else if live == nil {
		return errors.Join(errAbsent, m.Copy(m.life, h.name)) // which forgets any copy
	}
	release, err := m.presence.Claim(m.life, h.name)
	if err != nil {
		return err
	}
	h.releaseLease = release
	for err = remote.ErrMoved; errors.Is(err, remote.ErrMoved); { // a recorder that was cut off may still be uploading
		err = m.copies.Take(m.life, h.name, func(live *remote.Live) error { return m.takeOver(h, live) })
	}
	return err
}

func (m *member) takeOver(h *holding, live *remote.Live) error {
	if live == nil {
		return errAbsent
	} else if !m.presence.Certain() { // its claim may have passed to another, from whom it would take the session
		return errUncertain
	}
	feed, err := m.TakeOver(m.life, m.copies.Store, live, m.owner())
	if err != nil {
		return err
	}
	if live.Owner.ID != "" { // even its own ID, from a takeover that failed before it noted the loss
		if err := m.noteLoss(live); err != nil {
			return fmt.Errorf("note what was lost: %w", err)
		}
	}
	h.uploading.Lock()
	defer h.uploading.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	h.feed, h.id, h.phase = feed, live.Session.ID, serving
	m.touchLocked(h)
	return nil
}
