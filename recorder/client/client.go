// Package client drives a store's recorder, through its daemon. The daemon is
// started by the first call that needs it. Connect reaches one on another host.
//
// A Client is an api.Service, so api.Route.Call makes any request with it. The commonest also have methods.
//
// Cancelling the context of a call acts as Ctrl-C: a running step is
// interrupted, and the call still returns it as it was recorded.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/endpoint"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Client is safe for concurrent use.
type Client struct {
	// One of daemon and server is set.
	daemon *daemon
	server *serverLink
	// starting dials the daemon and starts it if need be; watching never starts it.
	starting, watching link
	reads              api.Service
}

// Options configure a Client. The zero value is the usual set-up.
type Options struct {
	// Program is the stepwind binary that runs the daemon. It is found on PATH if empty.
	Program string
	// Reads, if it is set, is offered each call before the daemon, and passes one up with
	// api.ReasonNoRoute. With service.ForStore here, reading a store starts no daemon.
	Reads api.Service
}

// New returns a client of the store in dir. It does not connect yet.
func New(dir string, options Options) (*Client, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	d := &daemon{store: dir, program: options.Program}
	return &Client{daemon: d, starting: socketLink(d.dialOrStart), watching: socketLink(d.dial), reads: options.Reads}, nil
}

// socketLink uses a connection per call, so that a daemon that has left since the last one is started again.
func socketLink(dial func(context.Context) (net.Conn, error)) link {
	return link{&http.Client{Transport: &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableKeepAlives: true,
	}}}
}

// Perform implements api.Service.
func (c *Client) Perform(ctx context.Context, call api.Call) (json.RawMessage, error) {
	if c.reads != nil {
		if reply, err := c.reads.Perform(ctx, call); !errors.Is(err, api.ReasonNoRoute) {
			return reply, err
		}
	}
	return c.starting.Perform(ctx, call)
}

// New boots a sandbox and starts a session in it.
func (c *Client) New(ctx context.Context, request api.NewSession, listener api.Listener) (jsonview.Session, error) {
	return api.NewRoute.Call(ctx, c, "", request, listener)
}

// Restore moves a session back to one of its steps, and keeps the later ones as a new session.
func (c *Client) Restore(ctx context.Context, ref string, how api.Revive, listener api.Listener) (api.Restored, error) {
	return api.RestoreRoute.Call(ctx, c, ref, how, listener)
}

// Branch starts a session at a step of another.
func (c *Client) Branch(ctx context.Context, ref string, request api.Branch, listener api.Listener) (jsonview.Session, error) {
	return api.BranchRoute.Call(ctx, c, ref, request, listener)
}

// Trial runs a command in a fork of a step's machine, and records nothing.
func (c *Client) Trial(ctx context.Context, ref string, request api.Trial, listener api.Listener) (api.Outcome, error) {
	return api.TrialRoute.Call(ctx, c, ref, request, listener)
}

// Prepare has a step's machine restored and kept paused, so that a restore, branch or trial of it starts at once.
func (c *Client) Prepare(ctx context.Context, ref string) (api.Prepared, error) {
	return api.PrepareRoute.Call(ctx, c, ref, api.None{}, api.Listener{})
}

// Tag names a step.
func (c *Client) Tag(ctx context.Context, ref, name string) (jsonview.Step, error) {
	return api.TagRoute.Call(ctx, c, ref, api.Tag{Name: name}, api.Listener{})
}

// Note attaches a remark to a step.
func (c *Client) Note(ctx context.Context, ref, text string) (jsonview.Step, error) {
	return api.NoteRoute.Call(ctx, c, ref, api.Note{Text: text}, api.Listener{})
}

// SetShown notes what the model was shown of a step, where that is not its raw output.
func (c *Client) SetShown(ctx context.Context, ref, text string) error {
	_, err := api.ShownRoute.Call(ctx, c, ref, api.Shown{Text: text}, api.Listener{})
	return err
}

// Mark gives a session its verdict.
func (c *Client) Mark(ctx context.Context, session string, mark api.Mark) (jsonview.Session, error) {
	return api.MarkRoute.Call(ctx, c, session, mark, api.Listener{})
}

// Stop ends a session's machine. Its next step goes on from where it stopped.
func (c *Client) Stop(ctx context.Context, session string) (jsonview.Session, error) {
	return api.StopRoute.Call(ctx, c, session, api.None{}, api.Listener{})
}

// Remove deletes a session, and the steps that no other session holds.
func (c *Client) Remove(ctx context.Context, session string) (jsonview.Session, error) {
	return api.RemoveRoute.Call(ctx, c, session, api.None{}, api.Listener{})
}

// Status describes the daemon, and never starts one. With none running, its PID is zero.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	status, err := api.StatusRoute.Call(ctx, c.watching, "", api.None{}, api.Listener{})
	if errors.Is(err, errNoDaemon) {
		return api.Status{Machines: []api.Machine{}}, nil
	}
	return status, err
}

// Start starts the daemon if none is running, and says where it listens.
func (c *Client) Start(ctx context.Context) (api.Daemon, error) {
	if c.server != nil {
		return api.Daemon{}, sessions.Errorf(sessions.ErrInvalid, "a server starts its own daemon, whose socket is private to its host: send requests to %s instead", c.server.URL)
	}
	status, err := api.StatusRoute.Call(ctx, c, "", api.None{}, api.Listener{})
	if err != nil {
		return api.Daemon{}, err
	}
	socket, err := endpoint.Socket(c.daemon.store)
	return api.Daemon{PID: status.PID, Socket: socket, Store: c.daemon.store}, err
}

// Shutdown stops every machine and the daemon, and waits until a local one has gone.
func (c *Client) Shutdown(ctx context.Context) error {
	if _, err := api.ShutdownRoute.Call(ctx, c.watching, "", api.None{}, api.Listener{}); errors.Is(err, errNoDaemon) {
		return nil
	} else if err != nil || c.server != nil {
		return err
	}
	return c.daemon.waitForExit(ctx)
}
