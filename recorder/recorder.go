// Package recorder runs steps in sandboxes and records them, and brings any
// step's machine back.
//
// One Recorder owns a store's live machines. It normally lives in the daemon
// (recorder/daemon), and front ends reach it through recorder/client.
package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/tools"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

// ErrBusy means that another recorder has the store.
var ErrBusy = errors.New("another recorder is using the store")

var errClosing = errors.New("the recorder is shutting down; try again")

// DefaultIdleTimeout is how long a machine runs unused before it is stopped.
const DefaultIdleTimeout = 10 * time.Minute

// Options configure a Recorder. The zero value is the usual set-up.
type Options struct {
	// Backends are tried in order by "auto". Nil means Backends.
	Backends    []vmm.Backend
	IdleTimeout time.Duration
	// MaxMachines caps the live machines, forks included.
	MaxMachines int
	// MaxPrepared caps those of them that are restored ahead of need. Below zero it means none.
	MaxPrepared int
}

// Recorder is safe for concurrent use. Steps of one session run in the order they arrive.
type Recorder struct {
	store    *store.Store
	images   *image.Cache
	tools    *tools.Shelf
	backends *backendSet
	uploads  uploads
	events   broker
	lines    lines
	desk     desk
	room     room
	standby  standby
	upkeep   upkeep
	keyring  keyring
	database sharedDatabase
	options  Options
	lock     *flock.Flock

	// life ends when Close begins. Work counts what Close must wait for.
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu    sync.Mutex
	seats map[string]*seat // by session ID
	// storing has a channel for each step whose snapshot is on its way to the store.
	storing map[string]chan struct{}
	// lost says why a session's machine ended with no resume point.
	lost map[string]string
}

// Images returns the image cache of the store in dir.
func Images(dir string) *image.Cache { return storedir.Images(dir) }

// RemoveImage removes an image from the store in dir, with the disks and booted snapshots that were made from it.
func RemoveImage(ctx context.Context, dir, id string) error {
	return storedir.RemoveImage(ctx, dir, id)
}

func cacheDir(store string) string { return storedir.Cache(store) }

// Open takes charge of a store's machines, and tidies up after any recorder that died.
func Open(s *store.Store, options Options) (*Recorder, error) {
	if options.Backends == nil {
		options.Backends = Backends(s.Dir())
	}
	if options.IdleTimeout == 0 {
		options.IdleTimeout = DefaultIdleTimeout
	}
	r := &Recorder{
		store: s, images: Images(s.Dir()), tools: toolsOf(s), upkeep: upkeep{turn: make(chan struct{}, 1)},
		backends: newBackendSet(options.Backends), options: options, lock: flock.New(filepath.Join(s.Dir(), "recorder.lock")),
		seats: map[string]*seat{}, storing: map[string]chan struct{}{}, lost: map[string]string{},
		desk: desk{attached: map[string]int{}}, room: newRoom(cmp.Or(options.MaxMachines, DefaultMaxMachines)),
	}
	r.uploads.dir, r.standby.limit = r.runDir("uploads"), cmp.Or(options.MaxPrepared, DefaultMaxPrepared)
	if locked, err := r.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrBusy
	}
	if err := r.recover(); err != nil {
		return nil, errors.Join(fmt.Errorf("recover the store: %w", err), r.lock.Close())
	}
	r.life, r.end = context.WithCancel(context.Background())
	r.work.Go(r.keepToBudget)
	return r, nil
}

// runDir holds what lasts only as long as this recorder.
func (r *Recorder) runDir(name string) string { return filepath.Join(r.store.Dir(), "run", name) }

func (r *Recorder) recover() error {
	left, _ := os.ReadDir(r.runDir("live")) // none on first use
	for _, marker := range left {
		r.lost[marker.Name()] = "the recorder had died"
	}
	for _, name := range []string{"machines", "uploads"} {
		if err := os.RemoveAll(r.runDir(name)); err != nil {
			return err
		}
	}
	for _, name := range []string{"live", "machines", "uploads"} {
		if err := os.MkdirAll(r.runDir(name), 0o700); err != nil {
			return err
		}
	}
	err := r.store.UpdateToFree(func(tx *store.Tx) error {
		return tx.DropPendingSnapshots("the recorder ended before this step's memory was stored")
	})
	return errors.Join(err, r.store.Recover(), r.store.DropUnusedSecrets())
}

// Store returns the store that the recorder writes.
func (r *Recorder) Store() *store.Store { return r.store }

// begin admits a request. Its context also ends when the recorder closes.
func (r *Recorder) begin(ctx context.Context) (_ context.Context, done func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, nil, errClosing
	}
	r.work.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(r.life, func() { cancel(errClosing) })
	return ctx, func() {
		stop()
		cancel(nil)
		r.work.Done()
	}, nil
}

// Close interrupts running steps and stops every machine, each with a resume point.
func (r *Recorder) Close() (err error) {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.work.Wait()
	r.standby.clear()
	for _, machine := range r.Machines() {
		s, _ := r.take(context.Background(), machine.SessionID) // fails only if its context ends
		err = errors.Join(err, r.suspend(s))
		r.release(s)
	}
	r.work.Wait()
	return errors.Join(err, os.RemoveAll(r.uploads.dir), r.database.close(), r.lock.Close())
}
