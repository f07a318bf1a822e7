// Package recorder runs steps in sandboxes and records them, and brings any
// step's machine back.
//
// One Recorder owns a store's live machines. It normally lives in the daemon
// (recorder/daemon), and front ends reach it through recorder/client. This
// package only wires together the parts under internal/, and passes requests to them.
package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/agent"
	"github.com/stepwind/stepwind/recorder/internal/breakpoint"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/e2b"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/metrics"
	"github.com/stepwind/stepwind/recorder/internal/pool"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/upkeep"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
)

// ErrBusy means that another recorder has the store.
var ErrBusy = errors.New("another recorder is using the store")

const (
	// DefaultIdleTimeout is how long a machine runs unused before it is stopped.
	DefaultIdleTimeout = 10 * time.Minute
	// DefaultMaxMachines is how many machines may be live at once.
	DefaultMaxMachines = 16
	// DefaultMaxPrepared lets a bisection ask for its next two steps before it has claimed one of its last two.
	DefaultMaxPrepared = 4
	// MaxUpload bounds one upload, in bytes.
	MaxUpload = uploads.MaxSize
)

// Options configure a Recorder. The zero value is the usual set-up.
type Options struct {
	// Backends are tried in order by "auto". Nil means Backends.
	Backends    []vmm.Backend
	IdleTimeout time.Duration
	// MaxMachines caps the live machines, forks included.
	MaxMachines int
	// MaxPrepared caps those of them that are restored ahead of need. Below zero it means none.
	MaxPrepared int
	// Fleet is nil for a recorder that is alone.
	Fleet Fleet
}

// Recorder is safe for concurrent use. Changes to one session are made in the order they arrive.
type Recorder struct {
	parts    session.Parts
	sessions *session.Manager
	agents   *agent.Manager
	e2b      *e2b.Service
	upkeep   *upkeep.Keeper
	lock     *flock.Flock
}

// Open takes charge of a store's machines, and tidies up after any recorder that died.
func Open(s *store.Store, options Options) (*Recorder, error) {
	r := &Recorder{lock: flock.New(filepath.Join(s.Dir(), "recorder.lock"))}
	if locked, err := r.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrBusy
	}
	if err := recoverStore(s); err != nil {
		return nil, errors.Join(fmt.Errorf("recover the store: %w", err), r.lock.Close())
	}
	if options.Backends == nil {
		options.Backends = Backends(s.Dir())
	}

	p, shelf := &r.parts, toolsOf(s)
	p.Store, p.Work, p.Events, p.Keyring = s, lifetime.New(), &events.Broker{}, keyring.New(s)
	p.IdleTimeout = cmp.Or(options.IdleTimeout, DefaultIdleTimeout)
	p.Uploads = &uploads.Dir{Path: storedir.Run(s.Dir(), "uploads")}
	p.Metrics = metrics.New()
	if p.Fleet, p.Catalog = options.Fleet, catalog.In(s.Dir()); p.Fleet != nil {
		p.Catalog.Shared = p.Fleet
		p.Uploads.Fetch = func(id string, to io.Writer) error { return p.Fleet.CopyUpload(p.Work.Context, id, to) }
	}
	p.Saver = &snapshot.Saver{Store: s, Work: p.Work, Events: p.Events, Metrics: p.Metrics}
	p.Pipeline = &step.Pipeline{Store: s, Saver: p.Saver, Keyring: p.Keyring, Metrics: p.Metrics}
	p.Breakpoints = breakpoint.NewTable(s, p.Keyring, p.Events)
	p.Pool = pool.New(machine.NewLauncher(options.Backends, shelf, p.Keyring, p.Saver), p.Saver,
		cmp.Or(options.MaxMachines, DefaultMaxMachines), cmp.Or(options.MaxPrepared, DefaultMaxPrepared),
		func(ctx context.Context, busyToo bool) { r.sessions.Evict(ctx, busyToo) })
	r.sessions = session.NewManager(r.parts)
	r.agents = agent.NewManager(r.sessions)
	r.e2b = e2b.New(r.sessions)
	r.upkeep = &upkeep.Keeper{
		Store: s, Events: p.Events, Keyring: p.Keyring, Uploads: p.Uploads, Tools: shelf, Saver: p.Saver, Pool: p.Pool,
		Sessions: r.sessions, Backends: options.Backends, Collecting: semaphore.NewWeighted(1),
	}
	p.Metrics.Watch(metrics.Levels{Machines: p.Pool.Live, MaxMachines: p.Pool.Size, PendingSnapshots: p.Saver.Pending, StoreBytes: r.upkeep.StoreBytes})
	p.Work.Go(func() { r.upkeep.Run(p.Work.Context) })
	return r, nil
}

// CheckBackends fails as the request for a new session would, if no backend can run it.
func (r *Recorder) CheckBackends(ctx context.Context, request api.NewSession) error {
	_, err := r.parts.Pool.RequestedBackend(ctx, request, api.Listener{})
	return err
}

func recoverStore(s *store.Store) (err error) {
	for _, name := range []string{"machines", "uploads"} {
		err = errors.Join(err, os.RemoveAll(storedir.Run(s.Dir(), name)))
	}
	for _, name := range []string{"live", "machines", "uploads"} {
		err = errors.Join(err, os.MkdirAll(storedir.Run(s.Dir(), name), 0o700))
	}
	return errors.Join(err, s.UpdateToFree(func(tx *store.Tx) error {
		return tx.DropPendingSnapshots("the recorder ended before this step's memory was stored")
	}), s.Recover(), s.DropUnusedSecrets())
}

// Close interrupts running steps and stops every machine, each with a resume point.
func (r *Recorder) Close() error {
	r.parts.Work.End()
	r.parts.Pool.ClosePrepared()
	err := r.sessions.StopAll()
	r.parts.Work.Wait()
	return errors.Join(err, os.RemoveAll(r.parts.Uploads.Path), r.parts.Pipeline.Close(), r.lock.Close())
}

// Store returns the store that the recorder writes.
func (r *Recorder) Store() *store.Store { return r.parts.Store }

// Machines lists the sessions that have a live machine.
func (r *Recorder) Machines() []api.Machine { return r.sessions.Machines() }

// Events returns what happens from now on. The channel is closed when the
// context ends or the reader falls behind, so that no viewer can slow a step.
func (r *Recorder) Events(ctx context.Context) <-chan api.Event { return r.parts.Events.Subscribe(ctx) }

// Redacting returns a writer for a log. It takes every secret that the recorder knows out of each write.
func (r *Recorder) Redacting(w io.Writer) io.Writer {
	return keyring.Log{Writer: w, Keyring: r.parts.Keyring}
}

// serve passes on a request about a session or a ref, which Close must cancel and wait for.
func serve[Request, Reply any](ctx context.Context, r *Recorder, do func(context.Context, string, Request, api.Listener) (Reply, error), target string, request Request, listener api.Listener) (Reply, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (Reply, error) { return do(ctx, target, request, listener) })
}

// serveOne is serve for a request that is a single value.
func serveOne[Request, Reply any](ctx context.Context, r *Recorder, do func(context.Context, Request) (Reply, error), request Request) (Reply, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (Reply, error) { return do(ctx, request) })
}
