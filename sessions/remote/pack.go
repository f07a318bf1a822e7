package remote

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

const (
	dataDir   = "packs/data/"
	memoryDir = "packs/memory/"
)

// A pack is an index followed by records. The index has a row for each: its ID and its length.
const (
	rowSize = len(object.ID{}) + 4
	// A pack is closed once it reaches fullPack bytes or maxRows records. A killed push loses only those under way.
	fullPack = 8 << 20
	maxRows  = 1 << 16
)

// shelf is the packs of one class of objects, as one store sees them.
type shelf struct {
	*Remote
	dir string
	// local and lacks are the store's objects of the class.
	local object.Getter
	lacks func([]object.ID) ([]object.ID, error)
	// cache holds the indexes that the store has seen. gc empties it, so nothing depends on it.
	cache string
}

func (r *Remote) shelves(s *store.Store) (data, memory shelf) {
	cache := filepath.Join(s.Dir(), "cache", "remote")
	return shelf{r, dataDir, s, s.Lacks, cache}, shelf{r, memoryDir, s.Memory(), s.LacksMemory, cache}
}

// A pack is named by its index's hash and its number of rows.
var packName = regexp.MustCompile(`^[0-9a-f]{64}-([1-9][0-9]{0,4})$`)

func nameOf(rows index) string { return fmt.Sprint(object.Sum(rows), "-", len(rows)/rowSize) }

// indexSize returns zero for what is not the name of a pack.
func indexSize(name string) int64 {
	match := packName.FindStringSubmatch(name)
	if match == nil {
		return 0
	}
	rows, _ := strconv.Atoi(match[1]) // the pattern has checked it
	return int64(rows * rowSize)
}

type index []byte

// place is where a record is in a pack.
type place struct {
	pack           string
	offset, length int64
}

func (rows index) places(name string) iter.Seq2[object.ID, place] {
	return func(yield func(object.ID, place) bool) {
		at := place{pack: name, offset: int64(len(rows))}
		for rest := rows; len(rest) > 0; rest = rest[rowSize:] {
			at.offset, at.length = at.offset+at.length, int64(binary.LittleEndian.Uint32(rest[rowSize-4:]))
			if !yield(object.ID(rest), at) {
				return
			}
		}
	}
}

// packSize returns the length of the pack that the index describes.
func (rows index) packSize() (size int64) {
	for _, at := range rows.places("") {
		size = at.offset + at.length
	}
	return size
}

func (s shelf) index(ctx context.Context, name string) (index, error) {
	size := indexSize(name)
	if size == 0 {
		return nil, damagedf("%.80q is not the name of a pack", name)
	}
	if rows, err := os.ReadFile(filepath.Join(s.cache, name)); err == nil && nameOf(rows) == name {
		return rows, nil
	}
	rows, err := s.read(ctx, place{name, 0, size})
	if err != nil {
		return nil, err
	}
	if nameOf(rows) != name {
		return nil, s.damaged(name)
	}
	s.remember(name, rows)
	return rows, nil
}

func (s shelf) remember(name string, rows index) {
	if os.MkdirAll(s.cache, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(s.cache, name), rows, 0o600) // a reader checks it against its name
	}
}

func (s shelf) read(ctx context.Context, at place) ([]byte, error) {
	if at.length <= 0 || at.length > 2*object.MaxSize {
		return nil, s.damaged(at.pack)
	}
	data, err := s.files.Read(ctx, s.dir+at.pack, at.offset, at.length)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damagedf("%s has been deleted: push again from a store that has the session", s.dir+at.pack)
	}
	if err == nil && int64(len(data)) != at.length {
		return nil, s.damaged(at.pack)
	}
	return data, err
}

func (s shelf) damaged(name string) error {
	return damagedf("%s is damaged: delete it, and push again from a store that has the session", s.dir+name)
}

// eachIndex reads indexes in parallel, and calls use for one at a time, with the error if that is only damage.
func (s shelf) eachIndex(ctx context.Context, names []string, use func(name string, rows index, damage error)) error {
	var mu sync.Mutex
	return inParallel(ctx, names, func(ctx context.Context, _ int, name string) error {
		rows, err := s.index(ctx, name)
		if err != nil && !errors.Is(err, object.ErrDamaged) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		use(name, rows, err)
		return nil
	})
}

func inParallel[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := 0; i < len(items) && inner.Err() == nil; i++ {
		group.Go(func() error { return do(inner, i, items[i]) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// packer fills a pack.
type packer struct {
	rows    index
	records []byte
}

// add reports whether the pack is now full. No record is a delta, since its base could belong to a session that was not chosen.
func (p *packer) add(id object.ID, data []byte) (full bool) {
	start := len(p.records)
	p.records = pack.Compress(id, data).Append(p.records)
	p.rows = binary.LittleEndian.AppendUint32(append(p.rows, id[:]...), uint32(len(p.records)-start))
	return len(p.records) >= fullPack || len(p.rows) == maxRows*rowSize
}
