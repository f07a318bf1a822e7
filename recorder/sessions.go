package recorder

import (
	"context"
	"net"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// New boots a sandbox and starts a session whose step 0 is that sandbox.
func (r *Recorder) New(ctx context.Context, request api.NewSession, listener api.Listener) (sessions.Session, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (sessions.Session, error) { return r.sessions.New(ctx, request, listener) })
}

// Stop ends a session's machine, if it has one. A resume point keeps what
// background jobs have done since the head, and the next step goes on from it.
func (r *Recorder) Stop(ctx context.Context, name string) (sessions.Session, error) {
	return serveOne(ctx, r, r.sessions.Stop, name)
}

// Remove deletes a session, its machine, and the steps that no other session holds.
func (r *Recorder) Remove(ctx context.Context, name string) (sessions.Session, error) {
	return serveOne(ctx, r, r.sessions.Remove, name)
}

// Restore moves a session back to one of its steps, with that step's machine.
// The later steps are kept as a new session. If it fails, nothing has changed.
func (r *Recorder) Restore(ctx context.Context, ref string, request api.Revive, listener api.Listener) (api.Restored, error) {
	return serve(ctx, r, r.sessions.Restore, ref, request, listener)
}

// Branch starts a session at a step of another, with that step's machine.
func (r *Recorder) Branch(ctx context.Context, ref string, request api.Branch, listener api.Listener) (sessions.Session, error) {
	return serve(ctx, r, r.sessions.Branch, ref, request, listener)
}

// Trial runs a command in a fork of a step's machine, which is then thrown
// away. Nothing is recorded, and the session's own machine is not touched.
func (r *Recorder) Trial(ctx context.Context, ref string, request api.Trial, listener api.Listener) (api.Outcome, error) {
	return serve(ctx, r, r.sessions.Trial, ref, request, listener)
}

// Forward runs a fork of a step's machine for as long as serve runs, and gives
// serve a way to connect to a server in it. Nothing is recorded. The context
// that serve gets also ends if the fork does.
func (r *Recorder) Forward(ctx context.Context, ref string, request api.Forward, serve func(ctx context.Context, dial func() (net.Conn, error))) error {
	return r.parts.Work.Do(ctx, func(ctx context.Context) error { return r.sessions.Forward(ctx, ref, request, serve) })
}

// Prepare restores a step's machine and leaves it paused, so that a restore, branch or trial of that step starts at once.
func (r *Recorder) Prepare(ctx context.Context, ref string) (api.Prepared, error) {
	return serveOne(ctx, r, r.parts.Pool.Prepare, ref)
}

// HasPrepared reports whether any prepared machine is waiting.
func (r *Recorder) HasPrepared() bool { return r.parts.Pool.HasPrepared() }

// Tag names a step, so that NAME@TAG refers to it.
func (r *Recorder) Tag(ref, name string) (sessions.Step, error) { return r.sessions.Tag(ref, name) }

// Note attaches a remark to a step.
func (r *Recorder) Note(ref, text string) (sessions.Step, error) { return r.sessions.Note(ref, text) }

// SetShown notes what the model was shown of a step.
func (r *Recorder) SetShown(ref, text string) error { return r.sessions.SetShown(ref, text) }

// Mark gives a session its verdict.
func (r *Recorder) Mark(name string, mark api.Mark) (sessions.Session, error) {
	return r.sessions.Mark(name, mark)
}

// State returns the harness's state as of a step, or nil if there is none.
func (r *Recorder) State(ref string) (*jsonview.State, error) {
	at, err := sessions.Resolve(r.Store(), ref)
	if err != nil {
		return nil, err
	}
	return jsonview.NewState(r.Store(), at.Step.Record)
}

// Import adds the sessions of an uploaded bundle. It takes no transcripts, which can name other files on this host.
func (r *Recorder) Import(ctx context.Context, request api.Import) (importer.Report, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (importer.Report, error) {
		file, err := r.parts.Uploads.Open(request.Upload)
		if err != nil {
			return importer.Report{}, err
		}
		defer file.Close()
		defer r.parts.Events.SessionsChanged("")
		report, err := bundle.Archive{Trust: request.Trust}.Import(ctx, r.Store(), file.File, importer.Options{Name: request.Name, Labels: request.Labels})
		for _, one := range report.Sessions {
			if err == nil && !one.Existed {
				err = r.sessions.Upload(one.Name, true)
			}
		}
		return report, err
	})
}
