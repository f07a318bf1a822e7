// Package session gives each session one owner, through whose queue every change to it goes.
package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/breakpoint"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/metrics"
	"github.com/stepwind/stepwind/recorder/internal/pool"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Parts are what a Manager works with.
type Parts struct {
	Store       *store.Store
	Work        *lifetime.Group
	Events      *events.Broker
	Keyring     *keyring.Keyring
	Uploads     *uploads.Dir
	Saver       *snapshot.Saver
	Pool        *pool.Pool
	Pipeline    *step.Pipeline
	Breakpoints *breakpoint.Table
	Metrics     *metrics.Set
	Catalog     catalog.Catalog
	// Fleet is nil for a recorder that is alone.
	Fleet Fleet
	// IdleTimeout is how long a machine runs unused before it is stopped.
	IdleTimeout time.Duration
}

// Manager holds the owners of the sessions that are in use. It is safe for concurrent use.
type Manager struct {
	Parts
	mu     sync.Mutex
	owners map[string]*owner // by session ID
	// lost says why a session's machine ended with no resume point.
	lost map[string]string
}

// NewManager returns a manager with no machines. It remembers which sessions a recorder that died had running.
func NewManager(parts Parts) *Manager {
	m := &Manager{Parts: parts, owners: map[string]*owner{}, lost: map[string]string{}}
	if m.Fleet != nil {
		return m // the fleet tells of a crash, and the sessions may have gone on elsewhere since
	}
	markers, _ := os.ReadDir(storedir.Run(m.Store.Dir(), "live")) // none on first use
	for _, marker := range markers {
		m.lost[marker.Name()] = "the recorder had died"
	}
	return m
}

// owner is a session that has a machine or a request. The queue has its own
// lock. The rest is guarded by Manager.mu, and only a turn changes the machine.
type owner struct {
	id       string
	queue    queue
	requests int

	machine *machine.Machine
	// terminalOn is the machine that has an interactive shell open, which keeps it from being idle.
	terminalOn *machine.Machine
	// kept counts the resident agents that need the machine between their steps.
	kept      int
	running   *runningStep
	used      time.Time
	idleTimer *time.Timer
}

func (o *owner) idle() bool {
	return o.machine != nil && o.machine != o.terminalOn && o.kept == 0 && o.queue.idle()
}

// turn is a request in a session's queue. While it is served, it may use the session's machine and move its head.
type turn struct {
	*Manager
	*owner
	ticket *ticket
	// ctx also ends if the request is withdrawn or interrupted.
	ctx     context.Context
	session sessions.Session
	// save takes the snapshot of the step that the turn last recorded.
	save func()
}

// join puts a request in a session's queue. The caller must end the turn, even if it never comes.
func (m *Manager) join(ctx context.Context, sessionID string, priority priority, listener api.Listener) *turn {
	t := &turn{Manager: m, owner: m.addRequest(sessionID), ticket: &ticket{priority: priority, listener: listener}}
	t.ctx, t.ticket.cancel = context.WithCancelCause(ctx)
	t.queue.join(t.ticket)
	return t
}

// addRequest returns a session's owner, which lasts at least until noteUse takes the request off its count.
func (m *Manager) addRequest(sessionID string) *owner {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.owners[sessionID] == nil {
		m.owners[sessionID] = &owner{id: sessionID}
	}
	m.owners[sessionID].requests++
	return m.owners[sessionID]
}

// claim waits for a turn however long it takes. That of a session which is not yet visible comes at once.
func (m *Manager) claim(sessionID string) *turn {
	t := m.join(context.Background(), sessionID, passesHeld, api.Listener{})
	<-t.ticket.granted
	return t
}

// slowWait is how long stop, restore and rm wait for a step before they say so.
const slowWait = 2 * time.Second

// enter waits for a client's turn. If it succeeds, the caller must end it.
func (m *Manager) enter(ctx context.Context, name string, priority priority, listener api.Listener) (*turn, error) {
	session, err := sessions.Find(m.Store, name)
	if err != nil {
		return nil, err
	}
	t, peer := m.join(ctx, session.ID, priority, listener), api.PeerOf(ctx)
	t.session = session
	stopWatching := context.AfterFunc(peer.Connection, func() {
		if !errors.Is(context.Cause(peer.Connection), lifetime.ErrClosing) { // closing cancels the request itself, and says why
			t.queue.abandon(t.ticket)
		}
	})
	context.AfterFunc(t.ctx, func() { stopWatching() })
	if priority == endsAbandoned {
		defer time.AfterFunc(slowWait, func() {
			if running := m.runningIn(session.ID); running != nil {
				peer.Say(fmt.Sprintf("waiting for step %d to end; `stepwind interrupt %s` ends it now", running.Number, session.Name))
			}
		}).Stop()
	}
	if err = m.Hold(ctx, session.Name); err == nil { // now that the session is in use, it will not be given up
		err = t.wait()
	}
	if err != nil {
		t.end()
		return nil, err
	}
	return t, nil
}

// wait returns when the turn has come, with the session as it is by then.
func (t *turn) wait() error {
	if err := t.ticket.wait(t.ctx); err != nil {
		return err
	}
	return t.reload()
}

func (t *turn) reload() error {
	session, err := t.Store.Session(t.id)
	if errors.Is(err, sessions.ErrNotFound) {
		return api.ReasonNoSession.Mark(sessions.Errorf(sessions.ErrNotFound, "%s was deleted while this request was waiting for it", t.session.Name))
	} else if err == nil {
		t.session = session
	}
	return err
}

// saveNow takes any snapshot that is due, and so lets the machine run again.
func (t *turn) saveNow() {
	if t.save != nil {
		t.save()
		t.save = nil
	}
}

// end lets the next request go on. A snapshot that is due is taken first, but the caller does not wait for it. It may be called on nil.
func (t *turn) end() {
	switch {
	case t == nil:
	case t.save != nil:
		t.Work.Go(func() {
			t.saveNow()
			t.end()
		})
	default:
		t.ticket.cancel(nil)
		t.queue.leave(t.ticket)
		t.noteUse(-1)
	}
}

// noteUse follows every change after which the owner may be idle. It adds to the count of requests.
func (t *turn) noteUse(requests int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	used := time.Now()
	t.used, t.requests = used, t.requests+requests
	if t.idleTimer != nil {
		t.idleTimer.Stop()
	}
	if t.idle() {
		t.idleTimer = time.AfterFunc(t.IdleTimeout, func() { t.stopIdle(t.id, used) })
		t.Pool.WakeWaiter()
	} else if t.machine == nil && t.requests == 0 {
		delete(t.owners, t.id)
	}
}

// setMachine gives the session a machine, or none, and returns the one that it had.
func (t *turn) setMachine(m *machine.Machine) (previous *machine.Machine) {
	t.mu.Lock()
	previous, t.machine = t.machine, m
	delete(t.lost, t.id)
	t.mu.Unlock()
	t.Pool.WakeWaiter()

	// The marker only lets a later recorder tell of a crash, so its errors do not matter.
	marker := filepath.Join(storedir.Run(t.Store.Dir(), "live"), t.id)
	if m == nil {
		_ = os.Remove(marker)
	} else {
		_ = os.WriteFile(marker, nil, 0o600)
	}
	t.Events.SessionsChanged(t.id)
	return previous
}

// Machines lists the sessions that have a live machine.
func (m *Manager) Machines() []api.Machine {
	m.mu.Lock()
	defer m.mu.Unlock()
	machines := []api.Machine{}
	for id, o := range m.owners {
		if o.machine != nil && o.running != nil {
			machines = append(machines, api.Machine{SessionID: id, Running: &o.running.RunningStep})
		} else if o.machine != nil {
			machines = append(machines, api.Machine{SessionID: id})
		}
	}
	return machines
}
