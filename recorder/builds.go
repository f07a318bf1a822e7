package recorder

import (
	"context"
	"net/http"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/build"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
)

// Build builds an image from a Dockerfile, by running it as a recorded session.
func (r *Recorder) Build(ctx context.Context, request api.Build, listener api.Listener) (api.Built, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (api.Built, error) { return build.Image(ctx, r.sessions, request, listener) })
}

// ServeE2B has E2B's handler answer the requests whose api.E2BHeader is the ID that it passes to ready, until the context ends.
func (r *Recorder) ServeE2B(ctx context.Context, settings api.E2B, ready func(id string)) error {
	return r.parts.Work.Do(ctx, func(ctx context.Context) error { return r.e2b.Serve(ctx, settings, ready) })
}

// E2B returns the handler of E2B's API.
func (r *Recorder) E2B() http.Handler { return r.e2b }
