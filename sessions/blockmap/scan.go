package blockmap

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// readSize is how much of a source one worker hashes at a time.
const readSize = 64 * PageSize

// A fingerprint recognises a page for a tenth of the cost of its SHA-256. Its
// 128 bits are keyed by seeds that never leave this process, so a guest cannot aim at one.
type fingerprint [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func fingerprintOf(data []byte) fingerprint {
	if len(data) == PageSize { // an array is hashed in one pass, and so in half the time
		return fingerprint{maphash.Comparable(seeds[0], [PageSize]byte(data)), maphash.Comparable(seeds[1], [PageSize]byte(data))}
	}
	return fingerprint{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
}

// scan returns the pages in the source's extents that are not zeros.
func (m *Map) scan(ctx context.Context, source Source) ([]page, error) {
	pieces, err := source.pieces()
	if err != nil {
		return nil, err
	}
	known := map[uint64]*page{}
	if !source.Relative { // whose pages are few, and mostly new
		known = make(map[uint64]*page, len(m.pages))
		for i := range m.pages {
			known[m.pages[i].print[0]] = &m.pages[i]
		}
	}
	identify := func(offset int64, content []byte) page {
		print := fingerprintOf(content)
		if old := known[print[0]]; old != nil && old.print == print {
			return page{offset, old.id, print}
		}
		return page{offset, object.Sum(content), print}
	}

	found := make([][]page, len(pieces))
	workers := min(max(runtime.GOMAXPROCS(0)-1, 1), len(pieces)) // the next step keeps a core
	group, ctx := errgroup.WithContext(ctx)
	for worker := range workers {
		group.Go(func() error {
			buffer := make([]byte, readSize)
			for i := worker; i < len(pieces) && ctx.Err() == nil; i += workers {
				data, offset := buffer[:pieces[i].Length], pieces[i].Offset
				if err := readAt(source.Data, data, offset); err != nil {
					return err
				}
				found[i] = make([]page, 0, len(data)/PageSize)
				for content := range slices.Chunk(data, int(source.unit())) {
					if !blob.IsZeros(content) {
						found[i] = append(found[i], identify(offset, content))
					}
					offset += source.unit()
				}
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return slices.Concat(found...), err
}

// pieces cuts the extents into what one read takes.
func (s Source) pieces() (pieces []Extent, err error) {
	end, unit := int64(0), s.unit()
	for _, extent := range s.Extents {
		if extent.Offset < end || extent.Offset%unit != 0 {
			return nil, errors.New("a snapshot's extents are out of order or not aligned")
		}
		end = min(extent.Offset+(extent.Length+unit-1)/unit*unit, s.Size)
		for offset := extent.Offset; offset < end; offset += readSize {
			pieces = append(pieces, Extent{offset, min(readSize, end-offset)})
		}
	}
	return pieces, nil
}

func readAt(r io.ReaderAt, data []byte, offset int64) error {
	if n, err := r.ReadAt(data, offset); n < len(data) {
		return fmt.Errorf("read the snapshot: %w", err)
	}
	return nil
}
