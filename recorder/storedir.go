package recorder

import (
	"context"
	"path/filepath"

	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/tools"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/firecracker"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/qemu"
)

// This file has what can be done with a store while no recorder has it.

// Backends returns every backend for the store in dir, in the order that "auto" tries them.
func Backends(dir string) []vmm.Backend {
	downloads := filepath.Join(dir, "downloads")
	return []vmm.Backend{
		firecracker.New(firecracker.Options{Downloads: downloads}),
		gvisor.Backend{},
		qemu.New(qemu.Options{Downloads: downloads}),
	}
}

// Images returns the image cache of the store in dir.
func Images(dir string) *image.Cache { return storedir.Images(dir) }

// RemoveImage removes an image from the store in dir, even if it is in use. Recorder.RemoveImage checks first.
func RemoveImage(ctx context.Context, dir, id string) error {
	return storedir.RemoveImage(ctx, dir, id)
}

// AddKernel makes a kernel on this machine known to the store in dir, and returns the ID by which a request may name it.
func AddKernel(dir, path string) (id string, err error) { return storedir.AddKernel(dir, path) }

// Check verifies a store: its database, its packs, every reference, and the
// programs that its snapshots ran on. It needs no recorder, and notify may be nil.
func Check(ctx context.Context, s *store.Store, notify func(string)) (store.Report, error) {
	shelf := toolsOf(s)
	verified := map[string]error{}
	return s.Check(ctx, store.CheckOptions{Notify: notify, Needs: func(snapshot sessions.Snapshot) error {
		for role, hash := range snapshot.Tools {
			if _, known := verified[hash]; !known {
				verified[hash] = shelf.Verify(role, hash)
			}
			if verified[hash] != nil {
				return verified[hash]
			}
		}
		return nil
	}})
}

func toolsOf(s *store.Store) *tools.Shelf { return tools.NewShelf(filepath.Join(s.Dir(), "tools")) }

// SnapshotCosts lists the memory snapshots of the named sessions, or with no names of every session.
func SnapshotCosts(ctx context.Context, s *store.Store, names []string) ([]store.SnapshotCost, error) {
	var ids []string
	for _, name := range names {
		session, err := sessions.Find(s, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, session.ID)
	}
	costs, err := s.SnapshotCosts(ctx, ids...)
	return jsonview.List(costs), err
}
