package store

import (
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

const (
	// fullPack is the size past which a pack is no longer appended to.
	fullPack = 64 << 20
	// Records this close together are fetched with one read, up to maxSpan.
	maxGap  = 16 << 10
	maxSpan = 512 << 10
)

// objects is one class of objects: its packs and their index.
type objects struct {
	dir   string
	index index
	packs *pack.Reader

	mu   sync.Mutex
	idle []idleWriter // this process's unfinished packs that no batch is using
}

// idleWriter may be appended to only in its own era, since a later one may have condemned it.
type idleWriter struct {
	*pack.Writer
	era int64
}

func newObjects(db *sql.DB, c reach.Class, dir string) *objects {
	return &objects{dir: dir, index: index{db: db, class: c}, packs: pack.NewReader(dir)}
}

// Get implements object.Getter.
func (o *objects) Get(id object.ID) (data []byte, err error) {
	// A collection may have moved the object since it was looked up, or even while it is.
	for range 3 {
		var record pack.Record
		if record, err = o.record(id); err == nil {
			data, err = o.expand(record, nil)
		}
		if !isDamage(err) || errors.Is(err, notIndexed(id)) {
			break
		}
		o.forget()
	}
	return data, err
}

// forget drops what this process remembers of where objects are.
func (o *objects) forget() {
	o.index.flush()
	o.packs.Close()
}

// GetAll implements object.BulkGetter. It reads the packs in order, a span of records at a time.
func (o *objects) GetAll(ids []object.ID, use func(int, []byte) error) error {
	locations, err := o.index.locate(ids)
	if err != nil {
		return err
	}
	order := make([]int, len(ids))
	for i := range order {
		if order[i] = i; locations[i].Length == 0 {
			return notIndexed(ids[i])
		}
	}
	slices.SortFunc(order, func(a, b int) int { return byPlace(locations[a], locations[b]) })

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for len(order) > 0 {
		span, n := spanOf(func(i int) pack.Location { return locations[i] }, order)
		members := order[:n]
		order = order[n:]
		group.Go(func() error {
			raw, spanErr := o.packs.Read(span)
			var data []byte
			for _, i := range members {
				err := spanErr
				if err == nil {
					data, err = o.open(ids[i], raw[locations[i].Offset-span.Offset:][:locations[i].Length], data)
				}
				if isDamage(err) {
					data, err = o.Get(ids[i])
				}
				if err != nil {
					return err
				}
				if err := use(i, data); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// spanOf covers as many of the first locations in order as one read should.
func spanOf(locate func(int) pack.Location, order []int) (span pack.Location, count int) {
	span = locate(order[0])
	for count = 1; count < len(order) && span.Length < maxSpan; count++ {
		next := locate(order[count])
		if next.Pack != span.Pack || next.Offset > span.Offset+span.Length+maxGap {
			break
		}
		span.Length = max(span.Length, next.Offset+next.Length-span.Offset)
	}
	return span, count
}

func (o *objects) open(id object.ID, raw, buffer []byte) ([]byte, error) {
	record, err := parse(id, raw)
	if err != nil {
		return nil, err
	}
	return o.expand(record, buffer)
}

func (o *objects) record(id object.ID) (pack.Record, error) {
	locations, err := o.index.locate([]object.ID{id})
	if err != nil {
		return pack.Record{}, err
	}
	if locations[0].Length == 0 {
		return pack.Record{}, notIndexed(id)
	}
	return o.recordAt(id, locations[0])
}

func (o *objects) recordAt(id object.ID, at pack.Location) (pack.Record, error) {
	raw, err := o.packs.Read(at)
	if err != nil {
		return pack.Record{}, err
	}
	return parse(id, raw)
}

func parse(id object.ID, raw []byte) (pack.Record, error) {
	record, length, err := pack.Parse(raw)
	if err != nil || record.ID != id || length != len(raw) {
		return pack.Record{}, fmt.Errorf("object %s is %w: its record is not as it was written", id, object.ErrDamaged)
	}
	return record, nil
}

func (o *objects) expand(record pack.Record, buffer []byte) ([]byte, error) {
	if record.Base.IsZero() {
		return record.Expand(buffer, nil)
	}
	baseRecord, err := o.record(record.Base)
	if err != nil {
		return nil, err
	}
	base, err := baseRecord.Expand(nil, nil)
	if err != nil {
		return nil, err
	}
	return record.Expand(buffer, base)
}

// baseFor returns what a delta against like should use: like, or its own base.
func (o *objects) baseFor(like object.ID) (pack.Record, []byte, error) {
	record, err := o.record(like)
	if err == nil && !record.Base.IsZero() {
		record, err = o.record(record.Base)
	}
	if err != nil {
		return record, nil, err
	}
	data, err := record.Expand(nil, nil)
	return record, data, err
}

// notIndexed is the error for an object that the index does not list.
type notIndexed object.ID

func (e notIndexed) Error() string {
	return fmt.Sprintf("object %s is %v", object.ID(e), object.ErrMissing)
}
func (e notIndexed) Unwrap() error { return object.ErrMissing }

// takeWriter lends out a pack for one batch's sole use.
func (o *objects) takeWriter(era int64) (*pack.Writer, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.idle) > 0 {
		last := o.idle[len(o.idle)-1]
		o.idle = o.idle[:len(o.idle)-1]
		if last.era == era && last.InPlace() {
			return last.Writer, nil
		}
		_ = last.Close() // all of it is durable
	}
	return pack.Create(o.dir)
}

func (o *objects) returnWriter(writer *pack.Writer, era int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.idle = append(o.idle, idleWriter{writer, era})
}

// dropIdle closes a pack that is being deleted, or it would keep its space.
func (o *objects) dropIdle(name pack.Name) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.idle, func(w idleWriter) bool { return w.Name() == name }); i >= 0 {
		_ = o.idle[i].Close()
		o.idle = slices.Delete(o.idle, i, i+1)
	}
}

func (o *objects) close() (err error) {
	o.packs.Close()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, writer := range o.idle {
		err = errors.Join(err, writer.Close())
	}
	o.idle = nil
	return err
}
