package remote

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
)

const (
	// Records this close together are fetched with one request, up to maxSpan.
	maxGap  = 16 << 10
	maxSpan = 4 << 20
	// maxObjects bounds the indexes of one pull. That many pages are 64 GiB.
	maxObjects = 1 << 24
)

// source is a transfer.Distant. It gets an object from the store if it can, and otherwise from some packs, by way of a spool.
type source struct {
	shelf
	*spool
	ctx      context.Context // for Get, which has none of its own
	progress *meter
	places   map[object.ID]place
	// damage is what was wrong with an index. It matters only if an object turns out to be lacking.
	damage error
}

// source reads the packs' indexes. A later source with the same purpose starts with what this one fetched, if it was cut short.
func (s shelf) source(ctx context.Context, purpose string, packs []string, progress *meter) (*source, error) {
	from := &source{shelf: s, ctx: ctx, progress: progress, places: map[object.ID]place{}}
	packs = slices.Compact(slices.Sorted(slices.Values(packs)))
	var size int64
	for _, name := range packs {
		size += indexSize(name)
	}
	if size > maxObjects*int64(rowSize) {
		return nil, damagedf("its packs have more than the limit of %d objects", maxObjects)
	}
	err := s.eachIndex(ctx, packs, func(name string, rows index, damage error) {
		from.damage = cmp.Or(from.damage, damage)
		for id, at := range rows.places(name) {
			from.places[id] = at
		}
	})
	if err == nil {
		from.spool, err = openSpool(ctx, filepath.Join(s.cache, "spool-"+idOf([]byte(s.Address()+"\n"+purpose))))
	}
	return from, err
}

// Get implements object.Getter.
func (s *source) Get(id object.ID) ([]byte, error) {
	if !s.has(id) {
		if data, err := s.local.Get(id); err == nil {
			return data, nil
		}
		if err := s.download(s.ctx, []object.ID{id}); err != nil {
			return nil, err
		}
	}
	return s.get(id)
}

// Fetch implements transfer.Distant.
func (s *source) Fetch(ctx context.Context, ids []object.ID) error {
	lacking, err := s.lacks(slices.DeleteFunc(slices.Clone(ids), s.has))
	if err != nil {
		return err
	}
	return s.download(ctx, lacking)
}

// span is a run of a pack, and the objects that are wanted from it.
type span struct {
	place
	ids []object.ID
}

func (s *source) download(ctx context.Context, ids []object.ID) error {
	slices.SortFunc(ids, func(a, b object.ID) int {
		return cmp.Or(cmp.Compare(s.places[a].pack, s.places[b].pack), cmp.Compare(s.places[a].offset, s.places[b].offset))
	})
	var spans []*span
	last := new(span)
	for _, id := range ids {
		at, listed := s.places[id]
		if !listed {
			return cmp.Or(s.damage, damagedf("none of the session's packs has object %s", id))
		}
		if at.pack != last.pack || at.offset > last.offset+last.length+maxGap || last.length >= maxSpan {
			last = &span{place: at}
			spans = append(spans, last)
		}
		last.length, last.ids = at.offset+at.length-last.offset, append(last.ids, id)
	}
	s.progress.expect(len(ids))
	return inParallel(ctx, spans, func(ctx context.Context, _ int, run *span) error {
		raw, err := s.read(ctx, run.place)
		if err != nil {
			return err
		}
		// What lies between the wanted records is kept too, since the next level of a tree is likely there.
		var buffer []byte
		whole := 0
		for whole < len(raw) {
			record, length, err := pack.Parse(raw[whole:])
			if err == nil && !record.Codec.IsDelta() {
				buffer, err = record.Expand(buffer, nil)
			}
			if err != nil || record.Codec.IsDelta() {
				break
			}
			whole += length
		}
		if err := s.add(raw[:whole]); err != nil {
			return err
		}
		if slices.ContainsFunc(run.ids, func(id object.ID) bool { return !s.has(id) }) {
			return s.damaged(run.pack)
		}
		s.progress.moved(len(run.ids), len(raw))
		return nil
	})
}
