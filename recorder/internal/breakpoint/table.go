// Package breakpoint pauses sessions, and holds their calls until a person decides on them.
package breakpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// Table holds a store's breakpoints and the calls that wait at them. It is safe for concurrent use.
type Table struct {
	store   *store.Store
	keyring *keyring.Keyring
	events  *events.Broker

	// mu also covers the breakpoints in the store. Unexported methods need it locked.
	mu   sync.Mutex
	held []*HeldCall // the oldest first
	// attached counts each debugger's connections.
	attached map[string]int
}

// NewTable returns a table in which no call is held.
func NewTable(s *store.Store, keys *keyring.Keyring, broker *events.Broker) *Table {
	return &Table{store: s, keyring: keys, events: broker, attached: map[string]int{}}
}

func (t *Table) gone(owner string) bool { return owner != "" && t.attached[owner] == 0 }

// breakpointsOf leaves out what belonged to a debugger that has gone.
func (t *Table) breakpointsOf(sessionID string) (sessions.Breakpoints, error) {
	set, err := t.store.Breakpoints(sessionID)
	if set.Pause != nil && t.gone(set.Pause.Owner) {
		set.Pause = nil
	}
	set.Conditions = jsonview.List(slices.DeleteFunc(set.Conditions, func(c sessions.Condition) bool { return t.gone(c.Owner) }))
	return set, err
}

// change edits a session's breakpoints.
func (t *Table) change(sessionID string, change func(*sessions.Breakpoints) error) error {
	set, err := t.breakpointsOf(sessionID)
	if err == nil {
		err = change(&set)
	}
	if err != nil {
		return err
	}
	defer t.changed(sessionID)
	return t.store.Update(func(tx *store.Tx) error { return tx.SetBreakpoints(sessionID, set) })
}

func (t *Table) setPause(sessionID string, pause *sessions.Pause) error {
	return t.change(sessionID, func(set *sessions.Breakpoints) error {
		set.Pause = pause
		return nil
	})
}

func (t *Table) changed(sessionID string) {
	t.events.Publish(api.Event{Type: api.BreakpointsChanged, SessionID: sessionID})
}

func (t *Table) describe(session sessions.Session) (view api.Breakpoints, err error) {
	view = api.Breakpoints{Session: session.Name, SessionID: session.ID}
	if held := t.heldBy(session.ID); len(held) > 0 {
		view.Held = &held[0].shown
	}
	view.Breakpoints, err = t.breakpointsOf(session.ID)
	return view, err
}

// List lists the sessions that are paused, have conditions or hold a call, by name.
func (t *Table) List() ([]api.Breakpoints, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ids, err := t.store.SessionsWithBreakpoints()
	if err != nil {
		return nil, err
	}
	for _, h := range t.held {
		ids = append(ids, h.watched[0].ID)
	}
	views := []api.Breakpoints{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		session, err := t.store.Session(id)
		if err != nil {
			continue // it has just been deleted
		}
		view, err := t.describe(session)
		if err != nil {
			return nil, err
		}
		if view.Pause != nil || view.Held != nil || len(view.Conditions) > 0 {
			views = append(views, view)
		}
	}
	slices.SortFunc(views, func(a, b api.Breakpoints) int { return strings.Compare(a.Session, b.Session) })
	return views, nil
}

func (t *Table) edit(name, owner string, change func(*sessions.Breakpoints) error) (api.Breakpoints, error) {
	session, err := sessions.Find(t.store, name)
	if err != nil {
		return api.Breakpoints{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone(owner) {
		return api.Breakpoints{}, sessions.Errorf(sessions.ErrConflict, "no debugger is attached as %q", owner)
	}
	if err := t.change(session.ID, change); err != nil {
		return api.Breakpoints{}, err
	}
	return t.describe(session)
}

// Pause holds a session's calls, from the next one on. A step that is running is not disturbed.
func (t *Table) Pause(name string, request api.Pause) (api.Breakpoints, error) {
	return t.edit(name, request.Owner, func(set *sessions.Breakpoints) error {
		switch {
		case set.Pause == nil:
			set.Pause = &sessions.Pause{Reason: "paused", Owner: request.Owner}
		case request.Owner == "":
			set.Pause.Owner = "" // it now outlasts its debugger
		}
		return nil
	})
}

// Break adds a condition on which to pause a session.
func (t *Table) Break(name string, condition sessions.Condition) (api.Breakpoints, error) {
	session, err := sessions.Find(t.store, name)
	if err != nil {
		return api.Breakpoints{}, err
	}
	if err := cmp.Or(keyring.Refuse(t.keyring.Of(session), "the pattern", condition.Pattern), checkCondition(condition)); err != nil {
		return api.Breakpoints{}, err
	}
	return t.edit(name, condition.Owner, func(set *sessions.Breakpoints) error {
		if len(set.Conditions) >= maxConditions {
			return sessions.Errorf(sessions.ErrInvalid, "%s has %d conditions, which is the limit", name, maxConditions)
		}
		condition.ID = 1
		for _, other := range set.Conditions {
			if other.On == condition.On && other.Pattern == condition.Pattern && other.Owner == condition.Owner {
				return nil
			}
			condition.ID = other.ID + 1
		}
		set.Conditions = append(set.Conditions, condition)
		return nil
	})
}

// Clear deletes conditions. A pause that one of them caused stays.
func (t *Table) Clear(name string, request api.Clear) (api.Breakpoints, error) {
	return t.edit(name, "", func(set *sessions.Breakpoints) error {
		for _, id := range request.IDs {
			if !slices.ContainsFunc(set.Conditions, func(c sessions.Condition) bool { return c.ID == id }) {
				return sessions.Errorf(sessions.ErrNotFound, "%s has no condition %d: `stepwind break %[1]s` lists them", name, id)
			}
		}
		set.Conditions = slices.DeleteFunc(set.Conditions, func(c sessions.Condition) bool {
			return len(request.IDs) == 0 || slices.Contains(request.IDs, c.ID)
		})
		return nil
	})
}

// Attach keeps an owner's pauses and conditions in force until the context
// ends, and then lets the calls that only they held run.
func (t *Table) Attach(ctx context.Context, owner string, attached func()) error {
	t.mu.Lock()
	t.attached[owner]++
	t.mu.Unlock()
	attached()
	<-ctx.Done()
	if err := context.Cause(ctx); errors.Is(err, api.ReasonShuttingDown) {
		return err // held calls fail, and do not run
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.attached[owner]--
	if t.attached[owner] == 0 {
		delete(t.attached, owner)
	}
	t.releaseUnpaused(slices.Clone(t.held), sessions.Detach)
	t.changed("")
	return nil
}
