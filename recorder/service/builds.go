package service

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/image"
)

// The operations on images, and the one that serves E2B's API.
func init() {
	define(api.BuildRoute, func(c call, in api.Build) (api.Built, error) { return c.recorder.Build(c.ctx, in, c.listener) })
	defineRead(api.ImagesRoute, func(c call, _ api.None) ([]image.Summary, error) {
		all, err := storedir.Images(c.store.Dir()).List()
		if err != nil {
			return nil, err
		}
		entries, err := c.catalog.All()
		for _, entry := range entries {
			if entry.Kind == catalog.Image {
				all = append(all, c.builtImage(entry))
			}
		}
		return jsonview.List(all), err
	})
	define(api.RemoveImageRoute, func(c call, _ api.None) (image.Summary, error) {
		built, err := c.catalog.Image(c.target)
		if err != nil {
			return image.Summary{}, err
		} else if built == nil {
			return c.recorder.RemoveImage(c.ctx, c.target)
		}
		_, err = c.catalog.Remove(func(e catalog.Entry) bool { return e.Kind == catalog.Image && e.Name == built.Name })
		return c.builtImage(*built), err
	})
	define(api.E2BRoute, func(c call, in api.E2B) (api.None, error) {
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		defer context.AfterFunc(api.PeerOf(ctx).Connection, cancel)()
		return api.None{}, c.recorder.ServeE2B(ctx, in, c.listener.Say)
	})
}

// builtImage describes one by its last step. Its size is what its steps wrote.
func (c call) builtImage(entry catalog.Entry) image.Summary {
	summary := image.Summary{ID: entry.Step, Refs: []string{entry.Name}, Source: "build", Added: entry.Created}
	for id := entry.Step; id != ""; {
		step, _ := c.store.Step(id) // its session may have been deleted
		summary.Size, id = summary.Size+step.Counts.BytesWritten, step.Parent
	}
	return summary
}
