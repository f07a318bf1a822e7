package e2b

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

const defaultTimeout = 300 * time.Second

// sandbox is what the recorder has in memory about one. What must last is in its session's details.
type sandbox struct {
	*Service
	name string
	// changing is held while its state changes.
	changing sync.Mutex

	mu sync.Mutex
	// life ends when it is next paused or killed.
	life    context.Context
	endLife context.CancelFunc
	expiry  *time.Timer
	// resident is its latest machine.
	resident  *session.Resident
	processes []*process
	watchers  map[string]*watcher
	samples   []sample
}

// sandboxOf returns a session's sandbox as it is by now, or nil if the session is none.
func sandboxOf(s sessions.Session) *sessions.Sandbox {
	if s.Sandbox == nil || s.Sandbox.Name != s.Name {
		return nil
	}
	now := *s.Sandbox
	if now.State == sessions.SandboxRunning && time.Now().After(now.Ends) {
		if now.State = sessions.SandboxKilled; now.AutoPause != "" {
			now.State = sessions.SandboxPaused
		}
	}
	return &now
}

// find returns a sandbox that is running or paused.
func (s *Service) find(name string) (*sandbox, sessions.Session, error) {
	found, err := s.Store.Session(name)
	if err != nil && !errors.Is(err, sessions.ErrNotFound) {
		return nil, found, err
	}
	if found.Sandbox = sandboxOf(found); found.Sandbox == nil || found.Sandbox.State == sessions.SandboxKilled || found.Name != name {
		return nil, found, notFound("the sandbox %.100q was not found: it was killed, reached its timeout or never existed", name)
	}
	known, loaded := s.sandboxes.LoadOrStore(name, &sandbox{Service: s, name: name, watchers: map[string]*watcher{}})
	sb := known.(*sandbox)
	if !loaded {
		sb.expireAt(found.Sandbox.Ends)
	}
	return sb, found, nil
}

func (sb *sandbox) lifetime() context.Context {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	if sb.life == nil {
		sb.life, sb.endLife = context.WithCancel(context.Background())
	}
	return sb.life
}

func (sb *sandbox) update(change func(*sessions.Sandbox)) (changed sessions.Session, err error) {
	err = sb.Store.Update(func(tx *store.Tx) error {
		changed, err = tx.SetDetails(sb.name, func(d *sessions.Details) { change(d.Sandbox) })
		return err
	})
	return changed, err
}

// expireAt arranges for the machine to be freed. The state needs no timer, as sandboxOf reads the clock.
func (sb *sandbox) expireAt(ends time.Time) {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	if sb.expiry != nil {
		sb.expiry.Stop()
	}
	sb.expiry = time.AfterFunc(time.Until(ends)+time.Millisecond, func() {
		err := sb.Work.Do(context.Background(), func(context.Context) error {
			sb.changing.Lock()
			defer sb.changing.Unlock()
			return sb.expireLocked()
		})
		if err != nil && !errors.Is(err, sessions.ErrNotFound) && !errors.Is(err, api.ReasonShuttingDown) {
			slog.Error("end a sandbox at its timeout", "sandbox", sb.name, "error", err)
		}
	})
}

// expireLocked carries out the timeout, if it is due.
func (sb *sandbox) expireLocked() error {
	stored, err := sb.Store.Session(sb.name)
	if now := sandboxOf(stored); now != nil && now.State != stored.Sandbox.State {
		return sb.endLocked(now.State, now.AutoPause != "files")
	}
	return err
}

// change calls do with the sandbox as it is, while nothing else changes its state.
func (sb *sandbox) change(do func(sessions.Session) error) error {
	sb.changing.Lock()
	defer sb.changing.Unlock()
	if err := sb.expireLocked(); err != nil {
		return err
	}
	_, now, err := sb.find(sb.name)
	if err != nil {
		return err
	}
	return do(now)
}

// connect resumes a paused sandbox, and lets it last at least so long.
func (sb *sandbox) connect(ctx context.Context, timeout time.Duration) (connected sessions.Session, err error) {
	err = sb.change(func(now sessions.Session) error {
		if _, err := sb.machine(ctx); err != nil {
			return err
		}
		ends := time.Now().Add(timeout)
		if connected = now; now.Sandbox.State == sessions.SandboxRunning && now.Sandbox.Ends.After(ends) {
			return nil
		}
		connected, err = sb.runUntil(ends)
		return err
	})
	return connected, err
}

func (sb *sandbox) runUntil(ends time.Time) (sessions.Session, error) {
	defer sb.expireAt(ends)
	running, err := sb.update(func(s *sessions.Sandbox) { s.State, s.Ends = sessions.SandboxRunning, ends })
	if err != nil {
		return running, err
	}
	return running, sb.Confirm(running)
}

// endLocked pauses or kills the sandbox. Either way its machine is freed, and its recording is whole.
func (sb *sandbox) endLocked(state sessions.SandboxState, keepMemory bool) error {
	ctx := context.Background()
	if _, err := sb.update(func(s *sessions.Sandbox) { s.State, s.Ends = state, time.Now() }); err != nil {
		return err
	}
	sb.lifetime()
	sb.mu.Lock()
	sb.endLife()
	sb.life = nil
	if sb.expiry != nil { // or its timer would keep the sandbox in memory, for up to a year
		sb.expiry.Stop()
	}
	busy := len(sb.processes) > 0
	sb.mu.Unlock()

	err := sb.recordAll(ctx, map[sessions.SandboxState]string{sessions.SandboxPaused: "pause", sessions.SandboxKilled: "kill"}[state])
	at, resolveErr := sessions.Resolve(sb.Store, sb.name)
	if resolveErr != nil {
		return resolveErr
	}
	if state == sessions.SandboxKilled {
		sb.sandboxes.Delete(sb.name)
		err = errors.Join(err, sb.markReward(at))
	}
	running, loadErr := at.Step.LoadRunning(sb.Store)
	switch {
	case !keepMemory:
		return errors.Join(err, sb.StopFilesOnly(ctx, sb.name))
	case state == sessions.SandboxKilled && !busy && loadErr == nil && len(running.Processes) == 0:
		return errors.Join(err, sb.Discard(ctx, sb.name))
	}
	_, stopErr := sb.Stop(ctx, sb.name)
	return cmp.Or(stopErr, err)
}

// machine returns the sandbox's machine, which it wakes if need be.
func (sb *sandbox) machine(ctx context.Context) (r *session.Resident, err error) {
	sb.mu.Lock()
	r = sb.resident
	sb.mu.Unlock()
	if r != nil && r.Alive() {
		return r, nil
	}
	err = sb.WithResident(ctx, sb.name, api.Listener{}, func(woken *session.Resident) error {
		r = woken
		return sb.adopt(ctx, r)
	})
	return r, err
}
