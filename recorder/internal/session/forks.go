package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Trial runs a command in a fork of a step's machine, which is then thrown
// away. Nothing is recorded, and the session's own machine is not touched.
func (m *Manager) Trial(ctx context.Context, ref string, request api.Trial, listener api.Listener) (none api.Outcome, err error) {
	call := step.Exec(request.Exec)
	at, err := sessions.Resolve(m.Store, ref)
	if err = cmp.Or(call.Invalid, err); err != nil {
		return none, err
	}
	fork, err := m.Pool.Fork(ctx, at, request.Revive, request.Network, listener)
	if err != nil {
		return none, err
	}
	defer func() { err = errors.Join(err, fork.Close()) }()
	for _, put := range request.Puts {
		archive, err := m.Uploads.Open(put.Upload)
		if err == nil {
			defer archive.Close() // not sooner, or it could expire before a bisection's next trial
			_, err = fork.Extract(archive.Reader(), put)
		}
		if err != nil {
			return none, fmt.Errorf("put %s in the fork: %w", put.Path, err)
		}
	}
	return m.Pipeline.Begin(call.Draft, at, fork, listener).Outcome(ctx)
}

// preview runs a draft on a fork of a session's head, and returns the step that it would be.
func (m *Manager) preview(ctx context.Context, sessionID string, draft step.Draft, listener api.Listener) (none jsonview.Step, err error) {
	at, err := sessions.Resolve(m.Store, sessionID)
	if err != nil {
		return none, err
	}
	fork, err := m.Pool.Fork(ctx, at, api.Revive{}, false, listener)
	if err != nil {
		return none, err
	}
	defer func() { err = errors.Join(err, fork.Close()) }()
	return m.Pipeline.Begin(draft, at, fork, listener).Preview(ctx)
}
