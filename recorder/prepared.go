package recorder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// DefaultMaxPrepared lets a bisection ask for its next two steps before it has claimed one of its last two.
const DefaultMaxPrepared = 4

// preparedLife is how long a prepared machine waits to be used.
const preparedLife = 2 * time.Minute

// Prepare restores a step's machine and leaves it paused, so that a restore,
// branch or trial of that step starts at once. It is only a guess, so it stops
// no other machine, fetches nothing, and loads no memory that came from another store.
func (r *Recorder) Prepare(ctx context.Context, ref string) (api.Prepared, error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return api.Prepared{}, err
	}
	defer done()
	at, err := sessions.Resolve(r.store, ref)
	if err != nil || r.standby.limit <= 0 || at.Step.Snapshot == sessions.SnapshotRemote {
		return api.Prepared{}, err
	}
	release, err := r.store.Hold() // until the machine has pinned what it starts from
	if err != nil {
		return api.Prepared{}, err
	}
	defer release()
	from, _, err := r.pointAt(ctx, at, api.Revive{}, api.Listener{})
	if err != nil || from.Snapshot == nil {
		return api.Prepared{}, nil // the restore itself will say why
	}
	config := withDefaultLimits(at.Session.Config)
	config.Backend = from.Snapshot.Backend
	if err := checkConfig(config); err != nil {
		return api.Prepared{}, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, fresh := r.standby.enter(machineKey(config, from), cancel)
	if fresh {
		if p.sandbox, err = r.launch(ctx, config, from, true, api.Listener{}); errors.Is(err, errNoRoom) {
			err = nil
		}
		if close(p.loaded); p.sandbox == nil {
			r.standby.remove(p)
		}
	}
	select {
	case <-p.loaded:
		return api.Prepared{Ready: p.sandbox != nil}, err
	case <-ctx.Done():
		return api.Prepared{}, context.Cause(ctx)
	}
}

// HasPrepared reports whether any prepared machine is waiting. One that is still on its way does not count, as it may find no room.
func (r *Recorder) HasPrepared() bool {
	r.standby.mu.Lock()
	defer r.standby.mu.Unlock()
	return slices.ContainsFunc(r.standby.machines, func(p *prepared) bool {
		select {
		case <-p.loaded:
			return p.sandbox != nil
		default:
			return false
		}
	})
}

// machineKey is equal for restores that give the same machine. What it may reach is decided afterwards.
func machineKey(config sessions.Config, from sessions.ResumePoint) string {
	return fmt.Sprint(config.ImageID, config.CPUs, config.Memory, config.Disk, config.Processes, config.SecretsKey, from.Tree, from.Snapshot.Parts, from.Snapshot.Tools)
}

// standby holds the prepared machines, the least recently asked for first.
type standby struct {
	limit    int
	mu       sync.Mutex
	machines []*prepared
}

// prepared belongs to whoever removes it from the standby.
type prepared struct {
	key    string
	cancel context.CancelFunc
	expiry *time.Timer
	// loaded is closed once sandbox is set, or never will be.
	loaded  chan struct{}
	sandbox *sandbox
}

// enter finds a machine's place, or makes one that the caller must fill.
func (s *standby) enter(key string, cancel context.CancelFunc) (p *prepared, fresh bool) {
	s.mu.Lock()
	if p = s.takeLocked(func(p *prepared) bool { return p.key == key }); p == nil {
		p, fresh = &prepared{key: key, cancel: cancel, loaded: make(chan struct{})}, true
	}
	p.expiry = time.AfterFunc(preparedLife, func() { s.drop(p) })
	s.machines = append(s.machines, p)
	oldest := s.takeLocked(func(*prepared) bool { return len(s.machines) > s.limit })
	s.mu.Unlock()
	if oldest != nil {
		oldest.close()
	}
	return p, fresh
}

func (s *standby) takeLocked(match func(*prepared) bool) *prepared {
	i := slices.IndexFunc(s.machines, match)
	if i < 0 {
		return nil
	}
	p := s.machines[i]
	p.expiry.Stop()
	s.machines = slices.Delete(s.machines, i, i+1)
	return p
}

func (s *standby) remove(p *prepared) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(func(other *prepared) bool { return other == p }) != nil
}

func (s *standby) oldest() *prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.machines) == 0 {
		return nil
	}
	return s.machines[0]
}

// resume returns the machine with this key, running, or nil if a new one must be started.
func (s *standby) resume(ctx context.Context, key string) *sandbox {
	s.mu.Lock()
	p := s.takeLocked(func(p *prepared) bool { return p.key == key })
	s.mu.Unlock()
	if p == nil {
		return nil
	}
	defer context.AfterFunc(ctx, p.cancel)()
	if <-p.loaded; p.sandbox != nil && p.sandbox.Resume(ctx) == nil {
		return p.sandbox
	}
	p.close()
	return nil
}

func (s *standby) drop(p *prepared) {
	if s.remove(p) {
		p.close()
	}
}

func (s *standby) clear() {
	for p := s.oldest(); p != nil; p = s.oldest() {
		s.drop(p)
	}
}

func (p *prepared) close() {
	p.cancel()
	if <-p.loaded; p.sandbox != nil {
		if err := p.sandbox.close(); err != nil {
			slog.Error("close a prepared machine", "error", err)
		}
	}
}
