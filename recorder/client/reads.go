package client

import (
	"context"
	"encoding/json"
	"io"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Sessions lists the sessions, the most recently changed first.
func (c *Client) Sessions(ctx context.Context) ([]jsonview.Session, error) {
	return api.SessionsRoute.Call(ctx, c, "", api.None{}, api.Listener{})
}

// Session describes a session.
func (c *Client) Session(ctx context.Context, session string) (jsonview.Session, error) {
	return api.SessionRoute.Call(ctx, c, session, api.None{}, api.Listener{})
}

// Log returns a session's steps. The zero Range means all of them.
func (c *Client) Log(ctx context.Context, session string, steps api.Range) (jsonview.Log, error) {
	return api.LogRoute.Call(ctx, c, session, steps, api.Listener{})
}

// Step returns the step that a ref names.
func (c *Client) Step(ctx context.Context, ref string, page api.Paging) (jsonview.Step, error) {
	return api.StepRoute.Call(ctx, c, ref, page, api.Listener{})
}

// Dir lists a directory as it was at a step.
func (c *Client) Dir(ctx context.Context, ref, path string) ([]jsonview.Entry, error) {
	return api.DirRoute.Call(ctx, c, ref, api.Path{Path: path}, api.Listener{})
}

// Diff compares two runs, and returns what `stepwind diff --json` prints.
func (c *Client) Diff(ctx context.Context, ref string, with api.Diff) (json.RawMessage, error) {
	return api.DiffRoute.Call(ctx, c, ref, with, api.Listener{})
}

// Report is Diff as text, with the contents that differ.
func (c *Client) Report(ctx context.Context, ref string, with api.Diff) (api.Report, error) {
	return api.ReportRoute.Call(ctx, c, ref, with, api.Listener{})
}

// File opens a file as it was at a step.
func (c *Client) File(ctx context.Context, ref, path string) (io.ReadCloser, error) {
	return c.starting.send(ctx, withQuery(api.FileRoute.Operation(), api.Path{Path: path}), ref, nil, nil)
}

// Export opens a tar archive of a file or a directory as it was at a step. Its root entry is ".".
func (c *Client) Export(ctx context.Context, ref, path string) (io.ReadCloser, error) {
	return c.starting.send(ctx, withQuery(api.ExportRoute.Operation(), api.Path{Path: path}), ref, nil, nil)
}

// State returns the harness's state as of a step, or nil if no step up to it came with any.
func (c *Client) State(ctx context.Context, ref string) (*jsonview.State, error) {
	reply, err := api.StateRoute.Call(ctx, c, ref, api.None{}, api.Listener{})
	return reply.State, err
}
