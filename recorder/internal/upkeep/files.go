package upkeep

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

// dropSpareFiles deletes the tools, images and caches that nothing needs after a collection, and returns their size and the images among them.
func (k *Keeper) dropSpareFiles(ctx context.Context, result store.Collection, request api.GC) (size int64, images []string, err error) {
	// Moving them aside is quick, so machines need not wait while they are measured and deleted.
	bin, err := os.MkdirTemp(storedir.Run(k.Store.Dir(), "machines"), "spare")
	if err != nil {
		return 0, nil, err
	}
	usedImages := map[string]bool{}
	for _, session := range result.Kept {
		usedImages[session.Config.ImageID] = true
	}
	usedFiles := snapshot.Versions(result.ImageFiles)
	var spare []string
	k.Pool.Pins.With(func(all []machine.Pin, starting bool) {
		for _, pin := range all {
			usedImages[pin.Image], result.Backends[pin.Backend] = true, true
			usedFiles = append(usedFiles, pin.ImageFiles...)
			if pin.Point.Snapshot != nil {
				usedFiles = append(usedFiles, snapshot.Versions(pin.Point.Snapshot.ImageFiles)...)
			}
			for _, hash := range pin.Tools {
				result.Tools[hash] = true
			}
		}
		cache := storedir.Cache(k.Store.Dir())
		// Copies of files always go, as some may be of files that have just been deleted.
		spare = []string{vmm.FilesDir(cache)}
		if !starting {
			spare = slices.Concat(spare, k.Tools.Others(result.Tools), storedir.Images(k.Store.Dir()).SpareKept(usedFiles))
		}
		// A snapshot of a drifting image can need the very disk that is cached.
		if !starting && !slices.ContainsFunc(k.Backends, func(b vmm.Backend) bool { return b.Info().CopiesImage && result.Backends[b.Info().Name] }) {
			spare[0] = cache
		}
		for i := 0; i < len(spare) && !request.DryRun; i++ {
			moved := filepath.Join(bin, filepath.Base(spare[i]))
			_ = os.Rename(spare[i], moved) // at worst it stays until next time
			spare[i] = moved
		}
	})
	for _, path := range spare {
		size += diskUsage(path)
	}
	cached, err := storedir.Images(k.Store.Dir()).List()
	for _, summary := range cached {
		if usedImages[summary.ID] || len(summary.Refs) > 0 && !request.Images {
			continue
		}
		var removeErr error
		if !request.DryRun {
			removeErr = k.removeImage(ctx, summary.ID)
		}
		if removeErr == nil {
			size, images = size+summary.Size, append(images, image.ShortID(summary.ID))
		} else if !errors.Is(removeErr, api.ReasonImageInUse) { // it may have come into use since
			err = errors.Join(err, removeErr)
		}
	}
	return size, images, errors.Join(err, os.RemoveAll(bin))
}

// RemoveImage removes an image that no session or machine uses.
func (k *Keeper) RemoveImage(ctx context.Context, name string) (image.Summary, error) {
	summary, err := storedir.Images(k.Store.Dir()).Find(name)
	if err != nil {
		return summary, api.ReasonNoImage.Mark(sessions.Errorf(sessions.ErrNotFound, "%w", err))
	}
	k.Pool.ClosePrepared()
	return summary, k.removeImage(ctx, summary.ID)
}

func (k *Keeper) removeImage(ctx context.Context, id string) error {
	unused := func() error {
		all, err := k.Store.Sessions()
		if i := slices.IndexFunc(all, func(s sessions.Session) bool { return s.Config.ImageID == id }); i >= 0 {
			return api.ReasonImageInUse.Mark(sessions.Errorf(sessions.ErrConflict, "the session %s could not be restored without this image: delete it first with `stepwind rm %[1]s`", all[i].Name))
		}
		return err
	}
	if err := unused(); err != nil {
		return err
	}
	return k.Pool.Pins.WithoutImage(id, func() error {
		if err := unused(); err != nil { // a session may have been made and stopped since
			return err
		}
		return storedir.RemoveImage(ctx, k.Store.Dir(), id)
	})
}

// storeSize has the total, and two parts of it. Copies are the files cached for machines, which any collection frees.
type storeSize struct{ total, packs, copies int64 }

// StoreBytes measures the store as its budget does.
func (k *Keeper) StoreBytes() int64 { return k.size().total }

// size leaves out what lasts only as long as a machine, and takes each image at its word.
func (k *Keeper) size() (size storeSize) {
	entries, _ := os.ReadDir(k.Store.Dir()) // what cannot be read counts as nothing
	for _, entry := range entries {
		switch path := filepath.Join(k.Store.Dir(), entry.Name()); entry.Name() {
		case "run":
		case "images":
			size.total += diskUsage(filepath.Join(path, image.KeptDir))
			cached, _ := storedir.Images(k.Store.Dir()).List()
			for _, summary := range cached {
				size.total += summary.Size
			}
		case "packs":
			size.packs = diskUsage(path)
			size.total += size.packs
		case "cache":
			size.copies = diskUsage(vmm.FilesDir(path))
			size.total += diskUsage(path)
		default:
			size.total += diskUsage(path)
		}
	}
	return size
}

func diskUsage(root string) (bytes int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += allocated(info)
			}
		}
		return nil // files come and go
	})
	return bytes
}

// allocated allows for sparse files.
func allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return min(info.Size(), stat.Blocks*512)
	}
	return info.Size()
}
