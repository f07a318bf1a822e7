// Package pool starts machines at points in a session's history. It keeps their
// number under a cap, and can prepare one before it is asked for.
package pool

import (
	"context"
	"errors"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Pool is safe for concurrent use.
type Pool struct {
	*machine.Launcher
	*slots
	store    *store.Store
	saver    *snapshot.Saver
	prepared preparedMachines
	evict    Evict
}

// New returns a pool of at most maxMachines, of which maxPrepared may be prepared ones.
func New(launcher *machine.Launcher, saver *snapshot.Saver, maxMachines, maxPrepared int, evict Evict) *Pool {
	return &Pool{Launcher: launcher, slots: newSlots(maxMachines), store: saver.Store, saver: saver, prepared: preparedMachines{limit: maxPrepared}, evict: evict}
}

// Start boots or restores a machine, unless one has been prepared. It waits for a slot if need be.
func (p *Pool) Start(ctx context.Context, config sessions.Config, from sessions.ResumePoint, listener api.Listener) (m *machine.Machine, err error) {
	if config, err = machine.Complete(config); err != nil {
		return nil, err
	}
	began, waited := time.Now(), time.Duration(0)
	if from.Snapshot != nil {
		m = p.prepared.resume(ctx, machineKey(config, from))
	}
	if m == nil {
		admit := func() (func(), error) {
			defer func(since time.Time) { waited = time.Since(since) }(time.Now())
			return p.admit(ctx, p.makeWay, listener)
		}
		if m, err = p.Launch(ctx, machine.Plan{Config: config, From: from, Admit: admit}, listener); err != nil {
			return nil, err
		}
	}
	m.Assign(config, from, listener)
	if from.Snapshot != nil && config.Revised {
		if err := p.Revise(m); err != nil {
			return nil, errors.Join(err, m.Close())
		}
	}
	p.saver.Metrics.Started(from.Snapshot != nil, time.Since(began), waited)
	return m, nil
}

// makeWay closes a prepared machine before it stops any session's.
func (p *Pool) makeWay(ctx context.Context, busyToo bool) {
	if !p.prepared.closeFirst(anyMachine) {
		p.evict(ctx, busyToo)
	}
}
