package blockmap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// Source is a new version to be stored.
type Source struct {
	Size int64
	Data io.ReaderAt
	// Extents are the ranges of Data to read, ascending and page-aligned.
	Extents []Extent
	// Relative says what lies outside the extents: the previous version, or else zeros.
	Relative bool
	// Stream says that the data is encoded state, which shifts by a few bytes between versions. No page
	// would be seen twice, so it is cut into larger ones, which make better deltas. It is never relative.
	Stream bool
}

func (s Source) unit() int64 {
	if s.Stream {
		return blob.BlockSize
	}
	return PageSize
}

// Extent is a range of bytes.
type Extent struct{ Offset, Length int64 }

// Putter stores pages and nodes.
type Putter interface {
	object.Putter
	object.BulkPutter
}

// Next stores the version that follows m. Pages that m has, at any offset,
// cost no more than a quick hash; the others are offered as deltas.
func (m *Map) Next(ctx context.Context, objects Putter, source Source) (*Map, error) {
	pages, err := m.scan(ctx, source)
	if err != nil {
		return nil, err
	}
	if err := m.storeUnseen(objects, source, pages); err != nil {
		return nil, err
	}
	if source.Relative {
		if source.Size != m.Blob.Size || m.unit > PageSize {
			return nil, fmt.Errorf("a change to %d bytes cannot be applied to %d", source.Size, m.Blob.Size)
		}
		pages = m.overlay(pages, source.Extents)
	}

	next := &Map{pages: pages, unit: source.unit(), nodes: make(nodeSet, len(m.nodes))}
	builder := blob.NewBuilder(nodePutter{objects, m.nodes, next.nodes})
	for _, p := range pages {
		if err := builder.Add(p.offset, min(next.unit, source.Size-p.offset), p.id); err != nil {
			return nil, err
		}
	}
	next.Blob, err = builder.Finish(source.Size)
	return next, err
}

// storeUnseen stores the pages that m lacks. Some runtimes pack their pages,
// so that one new page shifts all later ones; a page's earlier contents are
// therefore looked for at the shift of the last page that was recognised.
func (m *Map) storeUnseen(objects Putter, source Source, pages []page) error {
	var earlier map[object.ID]int64
	if !source.Relative { // whose pages are few, and stay in place
		earlier = m.offsets()
	}
	buffer := make([]byte, source.unit())
	shift := int64(0)
	for _, p := range pages {
		if offset, seen := earlier[p.id]; seen {
			if offset != repeated {
				shift = offset - p.offset
			}
			continue
		}
		like := m.pageAt(p.offset + shift)
		if like == p.id {
			continue
		}
		data := buffer[:min(source.unit(), source.Size-p.offset)]
		if err := readAt(source.Data, data, p.offset); err != nil {
			return err
		}
		if fingerprintOf(data) != p.print {
			return errors.New("a snapshot changed while it was being stored")
		}
		if err := objects.PutAll([]object.Item{{ID: p.id, Data: data, Like: like}}); err != nil {
			return err
		}
	}
	return nil
}

// repeated stands for the offset of a page that is in several places.
const repeated = -1

func (m *Map) offsets() map[object.ID]int64 {
	offsets := make(map[object.ID]int64, len(m.pages))
	for _, p := range m.pages {
		before := len(offsets)
		if offsets[p.id] = p.offset; len(offsets) == before {
			offsets[p.id] = repeated
		}
	}
	return offsets
}

func (m *Map) pageAt(offset int64) object.ID {
	i := sort.Search(len(m.pages), func(i int) bool { return m.pages[i].offset >= offset })
	if i == len(m.pages) || m.pages[i].offset != offset {
		return object.ID{}
	}
	return m.pages[i].id
}

// overlay returns m's pages with those in the extents replaced by changed.
func (m *Map) overlay(changed []page, extents []Extent) []page {
	merged := make([]page, 0, len(m.pages)+len(changed))
	for _, old := range m.pages {
		for len(changed) > 0 && changed[0].offset <= old.offset {
			merged, changed = append(merged, changed[0]), changed[1:]
		}
		for len(extents) > 0 && extents[0].Offset+extents[0].Length <= old.offset {
			extents = extents[1:]
		}
		if len(extents) == 0 || old.offset < extents[0].Offset {
			merged = append(merged, old)
		}
	}
	return append(merged, changed...)
}
