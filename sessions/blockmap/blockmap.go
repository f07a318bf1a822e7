// Package blockmap stores successive versions of a machine's memory or disk,
// page by page. A version is an ordinary blob whose blocks are pages.
package blockmap

import (
	"context"
	"fmt"
	"io"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// PageSize is the unit of deduplication.
const PageSize = 4096

// Map is one stored version, held in memory as the list of its pages so that
// the next version can be stored against it. The zero Map is empty.
type Map struct {
	Blob  blob.Blob
	pages []page // ascending; pages of zeros are left out
	unit  int64  // the size of a page
	nodes nodeSet
}

type page struct {
	offset int64
	id     object.ID
	print  fingerprint // zero if the page was loaded
}

// Load reads a version's list of pages, but not the pages.
func Load(objects object.Getter, b blob.Blob) (*Map, error) {
	m := &Map{Blob: b, unit: PageSize, nodes: nodeSet{}}
	err := blob.Walk(nodeGetter{objects, m.nodes}, b, func(offset int64, part blob.Blob) (bool, error) {
		if part.Depth > 0 {
			return true, nil
		}
		if len(m.pages) == 0 && part.Size > PageSize {
			m.unit = blob.BlockSize
		}
		if offset%m.unit != 0 || part.Size != m.pageLength(offset) {
			return false, fmt.Errorf("block map %s is %w: it is not made of pages", b.Root, object.ErrDamaged)
		}
		m.pages = append(m.pages, page{offset: offset, id: part.Root})
		return false, nil
	})
	return m, err
}

// CopyTo writes the version to dst, from several goroutines. It skips pages of zeros.
func (m *Map) CopyTo(ctx context.Context, objects object.BulkGetter, dst io.WriterAt) error {
	ids := make([]object.ID, len(m.pages))
	for i, p := range m.pages {
		ids[i] = p.id
	}
	return objects.GetAll(ids, func(i int, data []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if int64(len(data)) != m.pageLength(m.pages[i].offset) {
			return fmt.Errorf("page %s is %w: it has the wrong length", ids[i], object.ErrDamaged)
		}
		_, err := dst.WriteAt(data, m.pages[i].offset)
		return err
	})
}

func (m *Map) pageLength(offset int64) int64 { return min(m.unit, m.Blob.Size-offset) }
