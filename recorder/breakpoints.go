package recorder

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// desk is where calls are held. Its lock also covers the breakpoints in the store.
type desk struct {
	sync.Mutex
	holds []*hold // the oldest first
	// attached counts each debugger's connections.
	attached map[string]int
}

func (d *desk) gone(owner string) bool { return owner != "" && d.attached[owner] == 0 }

// breakpointsOf leaves out what belonged to a debugger that has gone. The caller has locked the desk.
func (r *Recorder) breakpointsOf(sessionID string) (sessions.Breakpoints, error) {
	set, err := r.store.Breakpoints(sessionID)
	if set.Pause != nil && r.desk.gone(set.Pause.Owner) {
		set.Pause = nil
	}
	set.Conditions = jsonview.List(slices.DeleteFunc(set.Conditions, func(c sessions.Condition) bool { return r.desk.gone(c.Owner) }))
	return set, err
}

// changeBreakpoints edits a session's breakpoints. The caller has locked the desk.
func (r *Recorder) changeBreakpoints(sessionID string, change func(*sessions.Breakpoints) error) error {
	set, err := r.breakpointsOf(sessionID)
	if err == nil {
		err = change(&set)
	}
	if err != nil {
		return err
	}
	defer r.breakpointsChanged(sessionID)
	return r.store.Update(func(tx *store.Tx) error { return tx.SetBreakpoints(sessionID, set) })
}

func (r *Recorder) setPause(sessionID string, pause *sessions.Pause) error {
	return r.changeBreakpoints(sessionID, func(set *sessions.Breakpoints) error {
		set.Pause = pause
		return nil
	})
}

func (r *Recorder) breakpointsChanged(sessionID string) {
	r.events.publish(api.Event{Type: api.BreakpointsChanged, SessionID: sessionID})
}

func (r *Recorder) describeBreakpoints(session sessions.Session) (view api.Breakpoints, err error) {
	view = api.Breakpoints{Session: session.Name, SessionID: session.ID}
	if held := r.desk.heldBy(session.ID); len(held) > 0 {
		view.Held = &held[0].Held
	}
	view.Breakpoints, err = r.breakpointsOf(session.ID)
	return view, err
}

// Breakpoints lists the sessions that are paused, have conditions or hold a call, by name.
func (r *Recorder) Breakpoints() ([]api.Breakpoints, error) {
	r.desk.Lock()
	defer r.desk.Unlock()
	ids, err := r.store.SessionsWithBreakpoints()
	if err != nil {
		return nil, err
	}
	for _, h := range r.desk.holds {
		ids = append(ids, h.governors[0].ID)
	}
	views := []api.Breakpoints{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		session, err := r.store.Session(id)
		if err != nil {
			continue // it has just been deleted
		}
		view, err := r.describeBreakpoints(session)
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

func (r *Recorder) editBreakpoints(name, owner string, change func(*sessions.Breakpoints) error) (api.Breakpoints, error) {
	session, err := sessions.Find(r.store, name)
	if err != nil {
		return api.Breakpoints{}, err
	}
	r.desk.Lock()
	defer r.desk.Unlock()
	if r.desk.gone(owner) {
		return api.Breakpoints{}, sessions.Errorf(sessions.ErrConflict, "no debugger is attached as %q", owner)
	}
	if err := r.changeBreakpoints(session.ID, change); err != nil {
		return api.Breakpoints{}, err
	}
	return r.describeBreakpoints(session)
}

// Pause holds a session's calls, from the next one on. A step that is running is not disturbed.
func (r *Recorder) Pause(name string, request api.Pause) (api.Breakpoints, error) {
	return r.editBreakpoints(name, request.Owner, func(set *sessions.Breakpoints) error {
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
func (r *Recorder) Break(name string, condition sessions.Condition) (api.Breakpoints, error) {
	session, err := sessions.Find(r.store, name)
	if err != nil {
		return api.Breakpoints{}, err
	}
	if err := cmp.Or(refuseSecret("the pattern", condition.Pattern, r.redactorOf(session)), checkCondition(condition)); err != nil {
		return api.Breakpoints{}, err
	}
	return r.editBreakpoints(name, condition.Owner, func(set *sessions.Breakpoints) error {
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
func (r *Recorder) Clear(name string, request api.Clear) (api.Breakpoints, error) {
	return r.editBreakpoints(name, "", func(set *sessions.Breakpoints) error {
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
func (r *Recorder) Attach(ctx context.Context, owner string, attached func()) error {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	r.desk.Lock()
	r.desk.attached[owner]++
	r.desk.Unlock()
	attached()
	<-ctx.Done()

	r.desk.Lock()
	defer r.desk.Unlock()
	if r.life.Err() != nil {
		return errClosing // held calls fail, and do not run
	}
	if r.desk.attached[owner]--; r.desk.attached[owner] == 0 {
		delete(r.desk.attached, owner)
	}
	for _, h := range slices.Clone(r.desk.holds) {
		if reason, err := r.reasonToHold(h.governors, h.call); err != nil {
			slog.Error("release a held call", "session", h.Session, "error", err)
		} else if reason == "" {
			r.settleHold(h, h.call, sessions.Decision{Action: sessions.Detach})
		}
	}
	r.breakpointsChanged("")
	return nil
}
