package recorder

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
)

// RunAgent starts the agent in a session's sandbox, or lets it go on from the head.
// Cancelling the context stops the session's machine.
func (r *Recorder) RunAgent(ctx context.Context, session string, request api.RunAgent, listener api.Listener) (api.AgentState, error) {
	return serve(ctx, r, r.agents.Run, session, request, listener)
}

// RetryAgent is RunAgent on a new branch from a step.
func (r *Recorder) RetryAgent(ctx context.Context, ref string, request api.RetryAgent, listener api.Listener) (api.AgentState, error) {
	return serve(ctx, r, r.agents.Retry, ref, request, listener)
}

// AttachAgent connects a client to the agent at a step, on a new branch unless the step is a
// head, until the agent or the context ends. The listener's output comes straight from the guest.
func (r *Recorder) AttachAgent(ctx context.Context, ref string, first api.AgentInput, input <-chan api.AgentInput, listener api.Listener) (api.AgentState, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (api.AgentState, error) {
		return r.agents.Attach(ctx, ref, first, input, listener)
	})
}
