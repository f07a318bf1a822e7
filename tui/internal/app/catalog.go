package app

import (
	"context"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Catalog is the list of sessions and what their machines are doing.
type Catalog struct {
	// All is newest first. It leaves out the Samples, which are found only by name or ID.
	All, Samples []sessions.Session
	// Changed is called after every refresh.
	Changed func()

	env         *Env
	byID        map[string]*sessions.Session
	branches    map[string][]int
	live        map[string]bool
	running     map[string]*Running
	breakpoints []api.Breakpoints

	task    ui.Task
	waiting []func()
	again   bool
	failing bool
}

// NewCatalog returns a catalogue that starts from a list of sessions.
func NewCatalog(env *Env, all []sessions.Session) *Catalog {
	c := &Catalog{env: env, running: map[string]*Running{}}
	c.set(all)
	return c
}

func (c *Catalog) set(all []sessions.Session) {
	c.All, c.Samples, c.byID, c.branches = make([]sessions.Session, 0, len(all)), nil, make(map[string]*sessions.Session, len(all)), map[string][]int{}
	for i := range all {
		if c.byID[all[i].ID] = &all[i]; all[i].IsSample() {
			c.Samples = append(c.Samples, all[i])
			continue
		}
		if parent := all[i].Parent; parent != "" {
			c.branches[parent] = append(c.branches[parent], len(c.All))
		}
		c.All = append(c.All, all[i])
	}
}

// Session finds a session by its ID.
func (c *Catalog) Session(id string) (sessions.Session, bool) {
	session, ok := c.byID[id]
	if !ok {
		return sessions.Session{}, false
	}
	return *session, true
}

// Named finds a session by its name.
func (c *Catalog) Named(name string) (sessions.Session, bool) {
	for _, session := range c.byID {
		if session.Name == name {
			return *session, true
		}
	}
	return sessions.Session{}, false
}

func (c *Catalog) taken(name string) bool {
	_, taken := c.Named(name)
	return taken
}

// CheckFree says why a new session cannot take a name, if it cannot.
func (c *Catalog) CheckFree(name string) error {
	if c.taken(name) {
		return sessions.Errorf(sessions.ErrConflict, "a session named %q already exists", name)
	}
	return sessions.CheckName(name)
}

// Branches returns the sessions that left the one with an ID, in the order they were made.
func (c *Catalog) Branches(id string) []sessions.Session {
	branches := make([]sessions.Session, len(c.branches[id]))
	for n, i := range c.branches[id] {
		branches[n] = c.All[i]
	}
	slices.SortFunc(branches, func(a, b sessions.Session) int { return a.Created.Compare(b.Created) })
	return branches
}

// Live reports whether the session with an ID has a machine.
func (c *Catalog) Live(id string) bool { return c.live[id] || c.running[id] != nil }

// Running returns the step that the session with an ID is running, or nil.
func (c *Catalog) Running(id string) *Running { return c.running[id] }

// AnyRunning reports whether any session is running a step.
func (c *Catalog) AnyRunning() bool { return len(c.running) > 0 }

// Refresh reads the store again, and then calls done if it is set.
func (c *Catalog) Refresh(done func()) {
	if done != nil {
		c.waiting = append(c.waiting, done)
	}
	if c.again = c.task.Busy(); c.again {
		return // the read under way may have missed what prompted this one
	}
	waiting := c.waiting
	c.waiting = nil
	asked := time.Now()
	var machines []api.Machine
	var breakpoints []api.Breakpoints
	ui.Start(c.env.Loop, &c.task, "", func(ctx context.Context) ([]sessions.Session, error) {
		// Machines come first, so that a step that has just ended is in one answer or the other.
		machines, breakpoints = c.machines(ctx), c.askBreakpoints(ctx)
		return c.env.Reader.Sessions()
	}, func(all []sessions.Session, err error) {
		if err == nil {
			c.set(all)
			c.setMachines(machines, asked)
			c.setBreakpoints(breakpoints)
			c.env.dropLostMarks()
			c.Changed()
		} else if !c.failing {
			c.env.Fail(err)
		}
		c.failing = err != nil
		for _, done := range waiting {
			done()
		}
		if c.again {
			c.Refresh(nil)
		}
	})
}
