package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote/internal/bucket"
)

// A push looks for its objects in the packs of the sessions that it continues, in those that its store has
// seen, and in the newest others up to these limits. So a fresh store's push does not read a huge remote through.
const (
	recentPacks      = 1000
	recentIndexBytes = 64 << 20
)

// stock is what a shelf holds of the objects that a push needs.
type stock struct {
	shelf
	// intact has the packs that are there, but for any found to be cut short or to have a damaged index.
	intact map[string]bucket.File
	// holders has each object's pack, or "" if it is yet to be sent.
	holders map[object.ID]string
	missing []object.ID
	// unique gives each new pack a name that none has had, and so that no prune is about to delete.
	unique bool
}

func (s shelf) takeStock(ctx context.Context, ids []object.ID, related []string, condemned map[string]bool) (*stock, error) {
	k := &stock{shelf: s, intact: map[string]bucket.File{}, holders: make(map[object.ID]string, len(ids)), unique: len(condemned) > 0}
	if len(ids) == 0 {
		return k, nil
	}
	for file, err := range s.files.List(ctx, s.dir, "") {
		if err != nil {
			return nil, err
		}
		if name := path.Base(file.Key); indexSize(name) > 0 {
			k.intact[name] = file
		}
	}
	for _, id := range ids {
		k.holders[id] = ""
	}
	err := s.eachIndex(ctx, k.worthReading(related), func(name string, rows index, damage error) {
		if damage != nil || rows.packSize() != k.intact[name].Size {
			delete(k.intact, name)
			return
		}
		if condemned[s.dir+name] && !slices.Contains(related, name) {
			return
		}
		for id := range rows.places(name) {
			// The least name wins, so that the choice does not hang on which index arrived first.
			if holder, needed := k.holders[id]; needed && (holder == "" || name < holder) {
				k.holders[id] = name
			}
		}
	})
	listed := map[object.ID]bool{}
	for _, id := range ids {
		if k.holders[id] == "" && !listed[id] {
			k.missing, listed[id] = append(k.missing, id), true
		}
	}
	return k, err
}

func (k *stock) worthReading(related []string) (names []string) {
	known := map[string]bool{}
	for _, name := range related {
		known[name] = true
	}
	cached, _ := os.ReadDir(k.cache) // there may be none
	for _, file := range cached {
		known[file.Name()] = true
	}
	newestFirst := func(a, b string) int { return k.intact[b].Modified.Compare(k.intact[a].Modified) }
	var size int64
	for i, name := range slices.SortedFunc(maps.Keys(k.intact), newestFirst) {
		if size += indexSize(name); known[name] || i < recentPacks && size <= recentIndexBytes {
			names = append(names, name)
		}
	}
	return names
}

// send uploads what is missing, while it fills the next pack. Extra has the objects that are not in the store.
func (k *stock) send(ctx context.Context, extra object.Map, progress *meter) (packs int, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel / 2) // each holds a pack in memory
	filling := new(packer)
	for i, id := range k.missing {
		data, ok := extra[id]
		if !ok {
			if data, err = k.local.Get(id); err != nil {
				err = fmt.Errorf("%w; `stepwind check` says which steps that affects", err)
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		if !filling.add(id, data) && i < len(k.missing)-1 {
			continue
		}
		if k.unique {
			salt := []byte(rand.Text())
			filling.add(object.Sum(salt), salt)
		}
		name, full := nameOf(filling.rows), filling
		for id := range full.rows.places(name) {
			k.holders[id] = name
		}
		k.remember(name, full.rows)
		k.intact[name], filling, packs = bucket.File{}, new(packer), packs+1
		group.Go(func() error {
			whole := slices.Concat(full.rows, full.records)
			err := k.files.Write(ctx, k.dir+name, whole)
			if err == nil {
				progress.moved(len(full.rows)/rowSize, len(whole))
			}
			return err
		})
	}
	return packs, cmp.Or(group.Wait(), err)
}

// packsFor returns the packs that hold the objects, together with those of kept that are still there.
func (k *stock) packsFor(ids []object.ID, kept []string) []string {
	names := map[string]bool{}
	for _, id := range ids {
		names[k.holders[id]] = true
	}
	for _, name := range kept {
		if _, there := k.intact[name]; there {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (k *stock) hasAll(names []string) bool {
	return len(k.packsFor(nil, names)) == len(names)
}
