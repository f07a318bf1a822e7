package store

import (
	"os"
	"slices"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
)

// Intact reports whether these objects of data can all be read, going by their checksums.
func (s *Store) Intact(ids []object.ID) bool {
	locations, err := s.data.index.locate(ids)
	if err != nil {
		return false
	}
	damaged, err := s.data.unreadable(ids, locations, indexes(len(ids)))
	return err == nil && len(damaged) == 0
}

func indexes(count int) []int {
	all := make([]int, count)
	for i := range all {
		all[i] = i
	}
	return all
}

// unreadable returns those of the chosen objects, by index, that could not be read back: their own record or their base's is damaged.
// It goes by checksums, which cost far less than the hashing that came before.
func (o *objects) unreadable(ids []object.ID, locations []pack.Location, chosen []int) (damaged []int, err error) {
	var deltas []int
	var bases []object.ID
	o.readEach(ids, locations, chosen, func(i int, base object.ID, whole bool) {
		if !whole {
			damaged = append(damaged, i)
		} else if !base.IsZero() {
			deltas, bases = append(deltas, i), append(bases, base)
		}
	})
	baseLocations, err := o.index.locate(bases)
	if err != nil {
		return nil, err
	}
	o.readEach(bases, baseLocations, indexes(len(bases)), func(k int, _ object.ID, whole bool) {
		if !whole {
			damaged = append(damaged, deltas[k])
		}
	})
	return damaged, nil
}

// readEach reads the chosen records a span at a time, and reorders chosen to do so. If a span cannot be read, none of its records is whole.
func (o *objects) readEach(ids []object.ID, locations []pack.Location, chosen []int, use func(i int, base object.ID, whole bool)) {
	slices.SortFunc(chosen, func(a, b int) int { return byPlace(locations[a], locations[b]) })
	var raw []byte
	var present pack.Name
	for len(chosen) > 0 {
		span, n := spanOf(func(i int) pack.Location { return locations[i] }, chosen)
		var err error
		if span.Pack != present { // a deleted pack can still be read for as long as it is open
			_, err = os.Stat(span.Pack.Path(o.dir))
		}
		if err == nil {
			present = span.Pack
			raw, err = o.packs.ReadInto(raw, span)
		}
		for _, i := range chosen[:n] {
			if err != nil || locations[i].Length <= 0 {
				use(i, object.ID{}, false)
				continue
			}
			record, damage := parse(ids[i], raw[locations[i].Offset-span.Offset:][:locations[i].Length])
			use(i, record.Base, damage == nil)
		}
		chosen = chosen[n:]
	}
}
