package client

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/image"
)

// GC gives up what the request says, and frees whatever nothing refers to.
func (c *Client) GC(ctx context.Context, request api.GC, listener api.Listener) (api.Collected, error) {
	return api.GCRoute.Call(ctx, c, "", request, listener)
}

// SetBudget has the recorder keep the store under a size from now on. Zero ends that.
func (c *Client) SetBudget(ctx context.Context, bytes int64) error {
	_, err := api.BudgetRoute.Call(ctx, c, "", api.Budget{Bytes: bytes}, api.Listener{})
	return err
}

// Repair stops every machine, and gives up on what is damaged.
func (c *Client) Repair(ctx context.Context, listener api.Listener) (api.Repaired, error) {
	return api.RepairRoute.Call(ctx, c, "", api.None{}, listener)
}

// DeleteSnapshot leaves a step with only its files.
func (c *Client) DeleteSnapshot(ctx context.Context, ref string, listener api.Listener) (jsonview.Step, error) {
	return api.DeleteSnapshotRoute.Call(ctx, c, ref, api.None{}, listener)
}

// Snapshots lists the memory snapshots of the named sessions, or with no names of every session.
func (c *Client) Snapshots(ctx context.Context, names []string) ([]store.SnapshotCost, error) {
	return api.SnapshotsRoute.Call(ctx, c, "", api.Snapshots{Sessions: names}, api.Listener{})
}

// Images lists the store's images, the newest first.
func (c *Client) Images(ctx context.Context) ([]image.Summary, error) {
	return api.ImagesRoute.Call(ctx, c, "", api.None{}, api.Listener{})
}

// RemoveImage removes an image, by name or ID, unless a session or a machine needs it.
func (c *Client) RemoveImage(ctx context.Context, name string) (image.Summary, error) {
	if c.daemon != nil { // the name may be a path, which starts at this process's directory
		if found, err := storedir.Images(c.daemon.store).Find(name); err == nil {
			name = found.ID
		}
	}
	return api.RemoveImageRoute.Call(ctx, c, name, api.None{}, api.Listener{})
}
