package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
)

const (
	// uploadDelay lets a step and its memory go up together.
	uploadDelay = 250 * time.Millisecond
	// retryDelay follows a failed upload.
	retryDelay = time.Second
	// linger is how long a session with no machine stays after its last use.
	linger = 10 * time.Second
	// reservedLife is how long a name waits for the transaction that creates its session.
	reservedLife = 5 * time.Minute
	// handoverLimit is how long a drain goes on trying to upload, once its requests have been cut off.
	handoverLimit = 5 * time.Minute
)

// keep uploads a session as it changes, and in the end gives it up.
func (m *member) keep(h *holding) {
	for pause := time.Duration(0); m.holdingOf(h.name) == h; {
		select {
		case <-m.life.Done():
			return
		case <-h.wake:
		case <-time.After(pause):
		}
		var err error
		if pause, err = m.tend(h); err != nil && !errors.Is(err, remote.ErrMoved) && m.life.Err() == nil {
			slog.Error("upload a session", "session", h.name, "error", err)
			time.Sleep(retryDelay)
		}
	}
}

// tend does what is due, and says when to look again.
func (m *member) tend(h *holding) (pause time.Duration, err error) {
	m.mu.Lock()
	idle := h.running == 0 && time.Since(h.used) > linger && !m.recorder.InUse(h.id) && (h.phase != reserved || time.Since(h.used) > reservedLife)
	beingMade := h.phase == reserved || m.starting > 0 && time.Since(h.created) < linger
	drained := m.drainingLocked() && (h.running == 0 && !beingMade || time.Now().After(m.drainBy))
	if idle || drained || h.moved {
		h.phase = max(h.phase, leaving)
	}
	due, isLeaving, behind := time.Until(h.changed.Add(uploadDelay)), h.phase >= leaving, !h.changed.IsZero()
	m.mu.Unlock()
	switch {
	case isLeaving:
		return pendingPoll, m.handOver(h)
	case behind && due > 0:
		return due, nil
	case behind:
		sent, err := m.upload(m.life, h, remote.UploadOptions{WithMemory: true})
		if sent.Waiting {
			time.Sleep(uploadDelay)
		}
		return 0, err
	}
	return time.Second, nil
}

// handOver stops a session's machine, uploads all that is left, and gives the session up. It does nothing while the session is still in use.
func (m *member) handOver(h *holding) error {
	m.mu.Lock()
	phase, moved := h.phase, h.moved
	m.mu.Unlock()
	if h.cutOff(); phase == leaving {
		// A failure leaves the session with no machine, and its next step tells of it.
		if err := m.recorder.Vacate(m.life, h.name); err != nil && !errors.Is(err, sessions.ErrNotFound) && !errors.Is(err, remote.ErrMoved) {
			slog.Error("stop a session's machine", "session", h.name, "error", err)
		}
		m.mu.Lock()
		inUse := h.running > 0 || m.recorder.InUse(h.id)
		if !inUse {
			h.phase = closed
		}
		m.mu.Unlock()
		if inUse {
			time.Sleep(pendingPoll)
			return nil
		}
	}
	if moved {
		slog.Warn("a session has gone on elsewhere, without what had not been uploaded", "session", h.name)
	} else if _, err := m.upload(m.life, h, remote.UploadOptions{WithMemory: true, Release: true}); err != nil {
		return err
	}
	m.drop(h)
	return nil
}

// drain hands every session over. Each goes as soon as it has no request, or else when the time is up.
func (m *member) drain(limit time.Duration) error {
	m.mu.Lock()
	m.drainBy = time.Now().Add(limit)
	m.mu.Unlock()
	m.presence.Announce()
	slog.Info("handing over", "sessions", len(m.holdings()))
	ctx, cancel := context.WithTimeout(m.life, limit+handoverLimit)
	defer cancel()
	for {
		left := m.holdings()
		m.mu.Lock()
		busy := m.starting > 0 && time.Now().Before(m.drainBy)
		m.mu.Unlock()
		if len(left) == 0 && !busy {
			return nil
		}
		var names []string
		for _, h := range left {
			h.nudge()
			names = append(names, h.name)
		}
		select {
		case <-time.After(pendingPoll):
		case <-ctx.Done():
			return fmt.Errorf("these sessions could not be handed over, and go on from what had been uploaded: %s", strings.Join(names, ", "))
		}
	}
}
