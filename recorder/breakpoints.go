package recorder

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Breakpoints lists the sessions that are paused, have conditions or hold a call, by name.
func (r *Recorder) Breakpoints() ([]api.Breakpoints, error) { return r.parts.Breakpoints.List() }

// Pause holds a session's calls, from the next one on. A step that is running is not disturbed.
func (r *Recorder) Pause(name string, request api.Pause) (api.Breakpoints, error) {
	return r.parts.Breakpoints.Pause(name, request)
}

// Break adds a condition on which to pause a session.
func (r *Recorder) Break(name string, condition sessions.Condition) (api.Breakpoints, error) {
	return r.parts.Breakpoints.Break(name, condition)
}

// Clear deletes conditions. A pause that one of them caused stays.
func (r *Recorder) Clear(name string, request api.Clear) (api.Breakpoints, error) {
	return r.parts.Breakpoints.Clear(name, request)
}

// Attach keeps an owner's pauses and conditions in force until the context
// ends, and then lets the calls that only they held run.
func (r *Recorder) Attach(ctx context.Context, owner string, attached func()) error {
	return r.parts.Work.Do(ctx, func(ctx context.Context) error { return r.parts.Breakpoints.Attach(ctx, owner, attached) })
}

// Decide settles a session's held call. Unless it continues, it returns the step that came of that, if one did.
func (r *Recorder) Decide(ctx context.Context, name string, request api.Decide) (sessions.Step, error) {
	return r.parts.Breakpoints.Decide(ctx, name, request)
}

// Try runs a session's held call on a fork of its head, and returns the step
// that it would be. Nothing is recorded, and the call stays held.
func (r *Recorder) Try(ctx context.Context, name string, request api.Try, listener api.Listener) (jsonview.Step, error) {
	return serve(ctx, r, r.parts.Breakpoints.Try, name, request, listener)
}

// Ask puts a call that is not a step through the breakpoints. It returns a step only if that was rejected.
func (r *Recorder) Ask(ctx context.Context, session string, request api.Ask, listener api.Listener) (sessions.Step, error) {
	return serve(ctx, r, r.sessions.Perform, session, step.Ask(request), listener)
}
