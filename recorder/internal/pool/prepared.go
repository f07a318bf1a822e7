package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
)

// preparedLife is how long a prepared machine waits to be used.
const preparedLife = 2 * time.Minute

// Prepare restores a step's machine and leaves it paused, so that a restore, branch or trial of that step
// starts at once. It may never be used, so it stops no other machine, fetches nothing, and loads no memory from another store.
func (p *Pool) Prepare(ctx context.Context, ref string) (none api.Prepared, err error) {
	at, err := sessions.Resolve(p.store, ref)
	if err != nil || p.prepared.limit <= 0 || at.Step.Snapshot == sessions.SnapshotRemote {
		return none, err
	}
	allowGC, err := p.store.Hold() // until the machine has pinned what it starts from
	if err != nil {
		return none, err
	}
	defer allowGC()
	plan := machine.Plan{Paused: true, Admit: p.tryAdmit}
	if plan.From, _, err = p.PointAt(ctx, at, api.Revive{}, api.Listener{}); err != nil || plan.From.Snapshot == nil {
		return none, nil // the restore itself will say why
	}
	at.Session.Config.Backend = plan.From.Snapshot.Backend
	if plan.Config, err = machine.Complete(at.Session.Config); err != nil {
		return none, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	entry, isNew := p.prepared.add(machineKey(plan.Config, plan.From), cancel)
	if isNew {
		if entry.machine, err = p.Launch(ctx, plan, api.Listener{}); errors.Is(err, errFull) {
			err = nil
		}
		close(entry.loaded)
		if entry.machine == nil {
			p.prepared.take(entry.is)
		}
	}
	select {
	case <-entry.loaded:
		return api.Prepared{Ready: entry.machine != nil}, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// HasPrepared reports whether any prepared machine is waiting. One that is still on its way does not count, as it may find no slot.
func (p *Pool) HasPrepared() bool {
	p.prepared.mu.Lock()
	defer p.prepared.mu.Unlock()
	return slices.ContainsFunc(p.prepared.entries, func(entry *prepared) bool {
		select {
		case <-entry.loaded:
			return entry.machine != nil
		default:
			return false
		}
	})
}

// ClosePrepared closes every prepared machine.
func (p *Pool) ClosePrepared() {
	for p.prepared.closeFirst(anyMachine) {
	}
}

// machineKey is equal for restores that give the same machine. What it may reach is decided afterwards.
func machineKey(config sessions.Config, from sessions.ResumePoint) string {
	return fmt.Sprint(config.ImageID, config.CPUs, config.Memory, config.Disk, config.Processes, config.SecretsKey, from.Tree, from.Snapshot.Parts, from.Snapshot.Tools)
}

// preparedMachines lists the least recently asked for first.
type preparedMachines struct {
	limit   int
	mu      sync.Mutex
	entries []*prepared
}

// prepared belongs to whoever takes it from the list.
type prepared struct {
	key    string
	cancel context.CancelFunc
	expiry *time.Timer
	// loaded is closed once machine is set, or never will be.
	loaded  chan struct{}
	machine *machine.Machine
}

func (p *prepared) is(other *prepared) bool { return p == other }

func anyMachine(*prepared) bool { return true }

// add finds a machine's entry, or makes one that the caller must load.
func (s *preparedMachines) add(key string, cancel context.CancelFunc) (p *prepared, isNew bool) {
	defer s.closeFirst(func(*prepared) bool { return len(s.entries) > s.limit })
	s.mu.Lock()
	defer s.mu.Unlock()
	if p = s.takeLocked(func(p *prepared) bool { return p.key == key }); p == nil {
		p, isNew = &prepared{key: key, cancel: cancel, loaded: make(chan struct{})}, true
	}
	p.expiry = time.AfterFunc(preparedLife, func() { s.closeFirst(p.is) })
	s.entries = append(s.entries, p)
	return p, isNew
}

func (s *preparedMachines) take(match func(*prepared) bool) *prepared {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(match)
}

func (s *preparedMachines) takeLocked(match func(*prepared) bool) *prepared {
	i := slices.IndexFunc(s.entries, match)
	if i < 0 {
		return nil
	}
	p := s.entries[i]
	p.expiry.Stop()
	s.entries = slices.Delete(s.entries, i, i+1)
	return p
}

// resume returns the machine with this key, running, or nil if a new one must be started.
func (s *preparedMachines) resume(ctx context.Context, key string) *machine.Machine {
	p := s.take(func(p *prepared) bool { return p.key == key })
	if p == nil {
		return nil
	}
	defer context.AfterFunc(ctx, p.cancel)()
	<-p.loaded
	if p.machine != nil && p.machine.Resume(ctx) == nil {
		return p.machine
	}
	p.close()
	return nil
}

// closeFirst closes the oldest machine that matches, and reports whether there was one.
func (s *preparedMachines) closeFirst(match func(*prepared) bool) bool {
	p := s.take(match)
	if p != nil {
		p.close()
	}
	return p != nil
}

func (p *prepared) close() {
	p.cancel()
	<-p.loaded
	if err := p.machine.Close(); err != nil {
		slog.Error("close a prepared machine", "error", err)
	}
}
