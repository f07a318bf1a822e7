package recorder

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/image"
)

// GC gives up what the request says, and frees whatever nothing refers to. Steps go on meanwhile.
func (r *Recorder) GC(ctx context.Context, request api.GC, listener api.Listener) (api.Collected, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (api.Collected, error) { return r.upkeep.GC(ctx, request, listener) })
}

// DeleteSnapshot leaves a step with only its files. The next GC frees the space.
func (r *Recorder) DeleteSnapshot(ctx context.Context, ref string, listener api.Listener) (sessions.Step, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) (sessions.Step, error) { return r.upkeep.DeleteSnapshot(ctx, ref, listener) })
}

// Repair gives up on what is damaged, as store.Repair does, and then collects.
func (r *Recorder) Repair(ctx context.Context, listener api.Listener) (api.Repaired, error) {
	return serveOne(ctx, r, r.upkeep.Repair, listener)
}

// RemoveImage removes an image, by name or ID, unless a session or a starting machine needs it.
func (r *Recorder) RemoveImage(ctx context.Context, name string) (image.Summary, error) {
	if r.parts.Fleet != nil {
		return image.Summary{}, sessions.Errorf(sessions.ErrInvalid, "%s is not a built image, and the others belong to each recorder's pod: take it out of the chart's values", name)
	}
	return serveOne(ctx, r, r.upkeep.RemoveImage, name)
}

// SetBudget has the recorder keep the store under a size from now on, by
// dropping memory snapshots as GC does. It never deletes a session. Zero ends that.
func (r *Recorder) SetBudget(budget api.Budget) error { return r.upkeep.SetBudget(budget) }

// StoreBytes measures the store as its budget does.
func (r *Recorder) StoreBytes() int64 { return r.upkeep.StoreBytes() }
