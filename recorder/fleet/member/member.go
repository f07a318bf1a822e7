// Package member runs a recorder as one of a fleet. It owns the sessions that gateways send to it,
// keeps the bucket up to date with them, and gives each up once it is idle.
package member

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/recorder/fleet/internal/copies"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/server/tcp"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/vmm"
)

// copyLife is how long a session that the recorder does not own stays in its store, unused.
const copyLife = 10 * time.Minute

// member implements recorder.Fleet.
type member struct {
	*remote.Fleet
	fleet.Recorder
	// life ends when the process is about to.
	life     context.Context
	copies   *copies.Cache
	recorder *recorder.Recorder
	presence *cluster.Presence
	metrics  metrics
	keepers  sync.WaitGroup

	mu   sync.Mutex
	held map[string]*holding // by name
	// tickets has when each reservation of room runs out.
	tickets map[string]time.Time
	// starting counts the requests that start a machine and are of no session here.
	starting int
	// drainBy is set once the recorder is leaving. It is when requests are cut off.
	drainBy time.Time
}

// Run serves until the context ends, and then hands its sessions over. Backends is as in recorder.Options.
func Run(ctx context.Context, settings fleet.Settings, backends []vmm.Backend) (err error) {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	m := &member{Recorder: *settings.Recorder, life: life, held: map[string]*holding{}, tickets: map[string]time.Time{}}
	m.MaxMachines = cmp.Or(m.MaxMachines, recorder.DefaultMaxMachines)
	leases, err := cluster.Connect(settings.Name)
	if err != nil {
		return err
	}
	if m.Fleet, err = copies.OpenBucket(ctx, settings); err != nil {
		return err
	}
	if m.copies, err = copies.Open(settings.Store, m.Fleet); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.copies.Store.Close()) }()
	if err := m.useSharedDatabase(ctx); err != nil {
		return err
	}
	m.copies.Store.ShareNames(m.reserveName)
	m.recorder, err = recorder.Open(m.copies.Store, recorder.Options{Backends: backends, IdleTimeout: m.IdleTimeout, MaxMachines: m.MaxMachines, MaxPrepared: m.MaxPrepared, Fleet: m})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.recorder.Close()) }()
	// A recorder that could start no machine would always have the most room, and so get every new session.
	if err := m.recorder.CheckBackends(ctx, settings.E2B.Sandbox); err != nil {
		return err
	}
	defer log.SetOutput(log.Writer())
	log.SetOutput(m.recorder.Redacting(log.Writer()))
	m.metrics = m.newMetrics()

	handler, err := m.handler(settings)
	if err != nil {
		return err
	}
	listener, err := m.listen(settings.Key)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return life }}
	defer server.Close()
	defer listener.Close()
	if m.presence, err = leases.Join(ctx, m.Name, m.LeaseTime, m.status); err != nil {
		return err
	}
	go func() { _ = server.Serve(listener) }() // ends when it is closed
	if settings.MetricsAddress != "" {
		if _, err := tcp.ServeMetrics(life, settings.MetricsAddress, promhttp.HandlerFor(m.recorder.Metrics(), promhttp.HandlerOpts{}), m.ready); err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	go m.followEvents()
	go m.evictCopies()
	slog.Info("serving", "recorder", m.Name, "address", m.Advertise, "machines", m.MaxMachines)
	err = m.stayUntil(ctx)
	end(lifetime.ErrClosing)
	m.keepers.Wait()
	return err
}

func (m *member) useSharedDatabase(ctx context.Context) error {
	if m.SharedDatabase == "" || m.SharedDatabase == shared.SQLite {
		return shared.Disable(m.copies.Store.Dir())
	}
	db, err := shared.Use(ctx, m.copies.Store.Dir(), m.SharedDatabase)
	if err != nil {
		return err
	}
	return db.Close()
}

func (m *member) listen(key string) (net.Listener, error) {
	secure, err := protocol.TLS(key)
	if err != nil {
		return nil, err
	}
	listener, err := tcp.Bind(m.Address)
	if err != nil {
		return nil, err
	}
	if m.Advertise == "" && listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		return nil, errors.Join(errors.New("--advertise must say where gateways can reach a recorder that listens on every address"), listener.Close())
	}
	m.Advertise = cmp.Or(m.Advertise, listener.Addr().String())
	return tls.NewListener(listener, secure), nil
}

// stayUntil keeps the recorder in the fleet until the context ends and it has drained.
// One that the fleet has gone on without drains too, since some of its sessions may still be waiting for it.
func (m *member) stayUntil(ctx context.Context) error {
	present, leave := context.WithCancel(m.life)
	defer leave()
	left := make(chan error, 1)
	go func() { left <- m.presence.Run(present) }()
	select {
	case <-ctx.Done():
		err := m.drain(m.DrainTime)
		leave()
		return errors.Join(err, <-left)
	case err := <-left:
		return errors.Join(err, m.drain(0))
	}
}

func (m *member) status() cluster.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cluster.Status{Address: m.Advertise, Machines: m.loadLocked(), Capacity: m.MaxMachines, Draining: m.drainingLocked()}
}

func (m *member) drainingLocked() bool { return !m.drainBy.IsZero() }

func (m *member) ready() error {
	if m.status().Draining {
		return errDraining
	} else if !m.presence.Certain() {
		return errUncertain
	}
	return nil
}

func (m *member) evictCopies() {
	for {
		select {
		case <-m.life.Done():
			return
		case <-time.After(copyLife):
		}
		// Even with nothing evicted, there are deleted sessions and old resume points to free.
		_, err := m.copies.Evict(m.life, func(_ string, unused time.Duration) bool { return unused > copyLife })
		if err == nil {
			_, err = m.recorder.GC(m.life, api.GC{}, api.Listener{})
		}
		if err != nil && m.life.Err() == nil {
			slog.Error("free the store's space", "error", err)
		}
	}
}
