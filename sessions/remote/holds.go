package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/sessions/remote/internal/bucket"
)

// A push and a prune each say which packs they mean to use or to delete, and only then look at what the other has said.
// So at least one sees the other, and gives way.
const (
	holdsDir     = "holds/"
	condemnedDir = "condemned/"
	// listLife is how long such a list counts, should its writer have died.
	listLife = 24 * time.Hour
	maxList  = 1 << 30
)

// writeList writes a list of keys. Remove deletes it again, where the credentials allow that.
func (r *Remote) writeList(ctx context.Context, dir string, keys []string) (remove func(), err error) {
	key := dir + rand.Text()
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = r.files.Delete(ctx, key) // otherwise a prune does, in time
	}, r.files.Write(ctx, key, []byte(strings.Join(keys, "\n")+"\n"))
}

// readLists returns the keys in all the lists of a directory.
func (r *Remote) readLists(ctx context.Context, dir string) (map[string]bool, error) {
	files, err := r.listAll(ctx, dir)
	keys := map[string]bool{}
	for i := 0; err == nil && i < len(files); i++ {
		var list []byte
		if list, err = r.files.Read(ctx, files[i].Key, 0, maxList); errors.Is(err, fs.ErrNotExist) {
			err = nil // its writer has finished
		}
		for key := range strings.FieldsSeq(string(list)) {
			keys[key] = true
		}
	}
	return keys, err
}

func (r *Remote) listAll(ctx context.Context, prefix string) (files []bucket.File, err error) {
	for file, err := range r.files.List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// hold keeps the packs of entries that are about to be written from being pruned, until release is called.
// Safe is false if one of the files that the caller counts on is gone, or may be about to go.
func (r *Remote) hold(ctx context.Context, entries []*entry, countsOn []string) (release func(), safe bool, err error) {
	distinct := func(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }
	var packs []string
	for _, e := range entries {
		packs = append(packs, e.packKeys()...)
	}
	if release, err = r.writeList(ctx, holdsDir, distinct(packs)); err != nil {
		return release, false, err
	}
	condemned, err := r.readLists(ctx, condemnedDir)
	if err != nil || slices.ContainsFunc(countsOn, func(key string) bool { return condemned[key] }) {
		return release, false, err
	}
	var missing atomic.Bool
	err = inParallel(ctx, distinct(countsOn), func(ctx context.Context, _ int, key string) error {
		_, err := r.files.Read(ctx, key, 0, 1)
		if errors.Is(err, fs.ErrNotExist) {
			missing.Store(true)
			return nil
		}
		return err
	})
	return release, err == nil && !missing.Load(), err
}

// packKeys returns the keys of the packs that an entry refers to.
func (e *entry) packKeys() (keys []string) {
	for _, name := range e.Data {
		keys = append(keys, dataDir+name)
	}
	for _, name := range e.Memory {
		keys = append(keys, memoryDir+name)
	}
	return keys
}
