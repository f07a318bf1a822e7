package client

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Breakpoints lists the sessions that are paused, have conditions or hold a call.
func (c *Client) Breakpoints(ctx context.Context) ([]api.Breakpoints, error) {
	return api.BreakpointsRoute.Call(ctx, c, "", api.None{}, api.Listener{})
}

// LiveBreakpoints is Breakpoints for a viewer. It never starts a daemon, and with none running nothing is held.
func (c *Client) LiveBreakpoints(ctx context.Context) ([]api.Breakpoints, error) {
	all, err := api.BreakpointsRoute.Call(ctx, c.watching, "", api.None{}, api.Listener{})
	if errors.Is(err, errNoDaemon) {
		return nil, nil
	}
	return all, err
}

// Pause holds a session's calls, from the next one on.
func (c *Client) Pause(ctx context.Context, session string, request api.Pause) (api.Breakpoints, error) {
	return api.PauseRoute.Call(ctx, c, session, request, api.Listener{})
}

// Break adds a condition on which to pause a session.
func (c *Client) Break(ctx context.Context, session string, condition sessions.Condition) (api.Breakpoints, error) {
	return api.BreakRoute.Call(ctx, c, session, condition, api.Listener{})
}

// Clear deletes conditions by ID, or with no IDs all of them.
func (c *Client) Clear(ctx context.Context, session string, ids ...int) (api.Breakpoints, error) {
	return api.ClearRoute.Call(ctx, c, session, api.Clear{IDs: ids}, api.Listener{})
}

// Decide runs, edits or rejects a session's held call, or ends its pause.
func (c *Client) Decide(ctx context.Context, session string, request api.Decide) (api.Decided, error) {
	return api.DecideRoute.Call(ctx, c, session, request, api.Listener{})
}

// Try runs a session's held call on a fork that is thrown away.
func (c *Client) Try(ctx context.Context, session string, request api.Try, listener api.Listener) (jsonview.Step, error) {
	return api.TryRoute.Call(ctx, c, session, request, listener)
}

// Ask puts a call that is not a step through the breakpoints. It returns a step only if that was rejected.
func (c *Client) Ask(ctx context.Context, session string, request api.Ask, listener api.Listener) (api.Decided, error) {
	return api.AskRoute.Call(ctx, c, session, request, listener)
}

// Attach keeps an owner's pauses and conditions in force until the context
// or this process ends. The channel is closed once they no longer are.
func (c *Client) Attach(ctx context.Context, owner string) (<-chan struct{}, error) {
	response, err := c.starting.send(ctx, api.AttachRoute.Operation(), owner, nil, nil)
	if err != nil {
		return nil, err
	}
	detached := make(chan struct{})
	go func() {
		defer close(detached)
		defer response.Close()
		_, _ = io.Copy(io.Discard, response) // any end is the end
	}()
	return detached, nil
}

// WaitForHeld returns a session's breakpoints once they hold a call.
func (c *Client) WaitForHeld(ctx context.Context, session string) (api.Breakpoints, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for events := c.Events(ctx); ctx.Err() == nil; {
		found, err := c.Session(ctx, session)
		if err != nil {
			return api.Breakpoints{}, err
		}
		all, err := c.Breakpoints(ctx)
		if err != nil {
			return api.Breakpoints{}, err
		}
		if at := slices.IndexFunc(all, func(b api.Breakpoints) bool { return b.SessionID == found.ID && b.Held != nil }); at >= 0 {
			return all[at], nil
		}
		for event := range events {
			if event.Type == api.BreakpointsChanged || event.Type == api.SessionsChanged {
				break
			}
		}
	}
	return api.Breakpoints{}, ctx.Err()
}
