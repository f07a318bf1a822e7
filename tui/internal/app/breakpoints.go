package app

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// attachment ties this TUI's pauses and conditions to its connection, so that they end with it however it ends.
type attachment struct {
	sync.Mutex
	owner    string
	detached <-chan struct{}
}

// Owner attaches to the recorder if need be, and returns the name to set breakpoints under. It belongs in a Job.
func (e *Env) Owner() (string, error) {
	a := &e.attachment
	a.Lock()
	defer a.Unlock()
	select {
	case <-a.detached:
	default:
		if a.detached != nil {
			return a.owner, nil
		}
	}
	attached := make(chan error)
	e.Loop.Background(func(ctx context.Context) {
		var err error
		a.owner = rand.Text()
		a.detached, err = e.Client.Attach(ctx, a.owner)
		attached <- err
	})
	err := <-attached
	return a.owner, err
}

// Breakpoints returns those of the session with an ID.
func (c *Catalog) Breakpoints(id string) api.Breakpoints {
	for _, set := range c.breakpoints {
		if set.SessionID == id {
			return set
		}
	}
	return api.Breakpoints{}
}

// WouldHold reports whether a command of the user's own would wait at a session's breakpoints, as if it were the agent's.
func (c *Catalog) WouldHold(id, command string) bool {
	set := c.Breakpoints(id)
	return set.Held != nil || set.Pause != nil || command != "" && slices.ContainsFunc(set.Conditions, func(condition sessions.Condition) bool {
		matched, _ := regexp.MatchString("(?m)"+condition.Pattern, command) // a glob need not compile
		return condition.On == sessions.OnCommand && matched
	})
}

func (c *Catalog) askBreakpoints(ctx context.Context) []api.Breakpoints {
	if c.env.Client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	all, _ := c.env.Client.LiveBreakpoints(ctx) // a daemon that does not answer holds nothing that we could release
	return all
}

// setBreakpoints tells the user of a session that has begun to hold calls, whatever screen they are on.
func (c *Catalog) setBreakpoints(all []api.Breakpoints) {
	for _, set := range all {
		if was := c.Breakpoints(set.SessionID); set.Held != nil && was.Held == nil && was.Pause == nil {
			c.env.Say(fmt.Sprintf("%s is held at a breakpoint: %s on it shows the call", set.Session, keys.Breakpoints))
		}
	}
	c.breakpoints = all
}

// Holding names the sessions whose held call will run if this TUI closes.
func (c *Catalog) Holding() (names []string) {
	for _, set := range c.breakpoints {
		if set.Held != nil && set.Pause != nil && set.Pause.Owner != "" {
			names = append(names, set.Session)
		}
	}
	return names
}

// LeftPaused names the sessions that stay paused after this TUI closes.
func (c *Catalog) LeftPaused() (names []string) {
	for _, set := range c.breakpoints {
		if set.Pause != nil && set.Pause.Owner == "" {
			names = append(names, set.Session)
		}
	}
	return names
}
