package recorder

import (
	"context"
	"io"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
)

// Exec runs code as a session's next step. Cancelling the context interrupts
// the code as Ctrl-C would, and the step is still recorded and returned.
func (r *Recorder) Exec(ctx context.Context, session string, request api.Exec, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Perform, session, step.Exec(request), listener)
}

// Read reads a file as a session's next step, whose stdout is the contents.
func (r *Recorder) Read(ctx context.Context, session string, request api.Read, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Perform, session, step.Read(request), listener)
}

// Write creates or replaces a file, as a session's next step.
func (r *Recorder) Write(ctx context.Context, session string, request api.Write, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Perform, session, step.Write(request), listener)
}

// Edit replaces text in a file, as a session's next step.
func (r *Recorder) Edit(ctx context.Context, session string, request api.Edit, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Perform, session, step.Edit(request), listener)
}

// List lists a directory, as a session's next step.
func (r *Recorder) List(ctx context.Context, session string, request api.List, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Perform, session, step.List(request), listener)
}

// Put copies an upload into a session's sandbox, as its next step. If the
// guest's file system refuses, the step is recorded with exit code 1.
func (r *Recorder) Put(ctx context.Context, session string, request api.Put, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Put, session, request, listener)
}

// Repeat does a stored step again, as a session's next one.
func (r *Recorder) Repeat(ctx context.Context, session string, request api.Repeat, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Repeat, session, request, listener)
}

// Terminal runs an interactive shell in a session's machine until it exits or
// the context ends, and records each command line as a step. The listener's
// output is for a screen. Between commands, other clients may take steps too.
func (r *Recorder) Terminal(ctx context.Context, name string, size api.TerminalInput, input <-chan api.TerminalInput, listener api.Listener) (api.TerminalEnded, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (api.TerminalEnded, error) {
		return r.sessions.Terminal(ctx, name, size, input, listener)
	})
}

// Interrupt acts as Ctrl-C on a session's running step, whoever started it, and
// returns once the step is recorded. It reports whether a step was running.
func (r *Recorder) Interrupt(ctx context.Context, session string) (bool, error) {
	return r.sessions.Interrupt(ctx, session)
}

// Settled returns a step once its snapshot is no longer pending.
func (r *Recorder) Settled(ctx context.Context, stepID string) (sessions.Step, error) {
	return r.parts.Saver.Settled(ctx, stepID)
}

// Upload takes a tar archive for later requests to refer to. It expires after an hour in which none has.
func (r *Recorder) Upload(archive io.Reader) (api.Upload, error) { return r.parts.Uploads.Add(archive) }

// DeleteUpload frees an upload. Requests that are already reading it finish.
func (r *Recorder) DeleteUpload(id string) error { return r.parts.Uploads.Delete(id) }
