package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
)

// thoroughness says how much of each record a scan looks at.
type thoroughness bool

const (
	checksums thoroughness = false
	hashes    thoroughness = true
)

// scan reads the packs, to learn each delta's base and which objects are
// damaged. It takes over what an earlier census, if there is one, has found.
func (c *census) scan(ctx context.Context, how thoroughness, earlier *census) error {
	for class, v := range c.classes {
		if earlier != nil {
			v.inherit(earlier.classes[class])
		}
		if err := v.scan(ctx, how); err != nil {
			return err
		}
	}
	return nil
}

func (v *inventory) inherit(earlier *inventory) {
	for i, it := range v.items {
		j, ok := earlier.find(it.id)
		if !ok || earlier.items[j].at != it.at || earlier.faults[j] != nil {
			continue
		}
		if it = earlier.items[j]; it.base > 0 {
			v.setBase(&it, earlier.items[it.base-1].id)
		}
		v.items[i] = it
	}
}

func (v *inventory) setBase(it *item, base object.ID) {
	it.delta, it.base = true, 0
	if i, ok := v.find(base); ok {
		it.base = int32(i + 1)
	}
}

// inPackOrder returns the indexes of the wanted items as they lie in the packs.
func (v *inventory) inPackOrder(wanted func(index int) bool) (order []int) {
	for i := range v.items {
		if wanted(i) {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return byPlace(v.items[a].at, v.items[b].at) })
	return order
}

func byPlace(a, b pack.Location) int {
	return cmp.Or(cmp.Compare(a.Pack, b.Pack), cmp.Compare(a.Offset, b.Offset))
}

// scan leaves a core free for whoever is recording.
func (v *inventory) scan(ctx context.Context, how thoroughness) error {
	order := v.inPackOrder(func(i int) bool { return !v.items[i].scanned })
	found := make([]item, len(order)) // apart from items, which the workers search
	var mu sync.Mutex
	group, work := errgroup.WithContext(ctx)
	group.SetLimit(max(1, runtime.GOMAXPROCS(0)-1))
	for done := 0; done < len(order) && work.Err() == nil; {
		span, n := spanOf(func(i int) pack.Location { return v.items[i].at }, order[done:])
		members, results := order[done:done+n], found[done:done+n]
		done += n
		group.Go(func() error {
			return v.eachRecord(span, members, func(k int, record pack.Record, err error) error {
				results[k] = v.items[members[k]]
				if err == nil {
					err = v.examine(&results[k], record, how)
				}
				if isDamage(err) {
					mu.Lock()
					defer mu.Unlock()
					v.faults[members[k]], err = err, nil
				}
				return err
			})
		})
	}
	if err := cmp.Or(group.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	for k, i := range order {
		v.items[i] = found[k]
	}
	return nil
}

// eachRecord reads a span of items. If the span cannot be read, those of its items that can be still are.
func (v *inventory) eachRecord(span pack.Location, members []int, use func(k int, record pack.Record, err error) error) error {
	raw, spanErr := v.packs.Read(span)
	for k, i := range members {
		var record pack.Record
		var err error
		if it := v.items[i]; spanErr == nil && it.at.Length > 0 {
			record, err = parse(it.id, raw[it.at.Offset-span.Offset:][:it.at.Length])
		} else {
			record, err = v.recordAt(it.id, it.at)
		}
		if err := use(k, record, err); err != nil {
			return err
		}
	}
	return nil
}

func (v *inventory) examine(it *item, record pack.Record, how thoroughness) error {
	if it.scanned = true; record.Codec.IsDelta() {
		if v.setBase(it, record.Base); it.base == 0 {
			return fmt.Errorf("object %s is %w: what it is stored against is gone", it.id, object.ErrDamaged)
		}
	}
	if how == checksums {
		return nil
	}
	data, err := v.expand(record, nil)
	it.size = int32(len(data))
	return err
}

func isDamage(err error) bool {
	return errors.Is(err, object.ErrDamaged) || errors.Is(err, object.ErrMissing)
}
