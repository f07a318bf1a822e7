package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Exec runs code as a session's next step. A failing command is not an error.
func (c *Client) Exec(ctx context.Context, session string, request api.Exec, listener api.Listener) (jsonview.Step, error) {
	return api.ExecRoute.Call(ctx, c, session, request, listener)
}

// Put copies an upload into a session's sandbox, as its next step.
func (c *Client) Put(ctx context.Context, session string, request api.Put, listener api.Listener) (jsonview.Step, error) {
	return api.PutRoute.Call(ctx, c, session, request, listener)
}

// Read reads a file as a session's next step, whose stdout is the contents.
// As with the other file steps, a refusal by the sandbox is exit code 1 and not an error.
func (c *Client) Read(ctx context.Context, session string, request api.Read, listener api.Listener) (jsonview.Step, error) {
	return api.ReadRoute.Call(ctx, c, session, request, listener)
}

// Write creates or replaces a file, as a session's next step.
func (c *Client) Write(ctx context.Context, session string, request api.Write, listener api.Listener) (jsonview.Step, error) {
	return api.WriteRoute.Call(ctx, c, session, request, listener)
}

// Edit replaces text in a file, as a session's next step.
func (c *Client) Edit(ctx context.Context, session string, request api.Edit, listener api.Listener) (jsonview.Step, error) {
	return api.EditRoute.Call(ctx, c, session, request, listener)
}

// List lists a directory, as a session's next step.
func (c *Client) List(ctx context.Context, session string, request api.List, listener api.Listener) (jsonview.Step, error) {
	return api.ListRoute.Call(ctx, c, session, request, listener)
}

// Repeat does a stored step again, as a session's next one. Package rerun works out the request.
func (c *Client) Repeat(ctx context.Context, session string, request api.Repeat, listener api.Listener) (jsonview.Step, error) {
	return api.RepeatRoute.Call(ctx, c, session, request, listener)
}

// RunOnce runs code in a new session, and stops its machine. The recording is
// kept, by default as run.1, run.2 and so on.
func (c *Client) RunOnce(ctx context.Context, local Local, request api.NewSession, code api.Exec, listener api.Listener) (jsonview.Step, error) {
	if err := code.Check(); err != nil {
		return jsonview.Step{}, err
	}
	request.NamePrefix = cmp.Or(request.NamePrefix, "run")
	session, err := c.NewFrom(ctx, local, request, listener)
	if err != nil {
		return jsonview.Step{}, err
	}
	step, err := c.Exec(ctx, session.ID, code, listener)
	_, stopErr := c.Stop(context.WithoutCancel(ctx), session.ID)
	return step, errors.Join(err, stopErr)
}

// Interrupt acts as Ctrl-C on a session's running step, whoever started it, and
// returns once the step is recorded. It reports whether a step was running.
func (c *Client) Interrupt(ctx context.Context, session string) (bool, error) {
	reply, err := api.InterruptRoute.Call(ctx, c, session, api.None{}, api.Listener{})
	return reply.Interrupted, err
}
