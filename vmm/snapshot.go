package vmm

import (
	"context"
	"io"
)

// PageSize is the unit in which snapshots are compared and stored.
const PageSize = 4096

// Snapshot is a machine's state, waiting to be stored.
type Snapshot struct {
	Parts []Part
	// Release frees the parts. It is called exactly once.
	Release func()
}

// Part is one named piece of a snapshot: memory, disk or device state.
type Part struct {
	Name string
	Size int64
	Data io.ReaderAt
	// Extents are the ranges of Data to read, ascending and page-aligned.
	Extents []Extent
	// Relative says what lies outside the extents. If set, it is this part as
	// the machine last saved or restored it; otherwise it is zeros.
	Relative bool
	// Stream is set for encoded state, which unlike memory does not stay in place from one snapshot to the next.
	Stream bool
}

// Extent is a range of bytes.
type Extent struct{ Offset, Length int64 }

// PartSource reads a stored snapshot.
type PartSource interface {
	// Stat returns a part's size, and a key that is equal for equal contents.
	Stat(name string) (size int64, key string, err error)
	// Copy writes a part to dst, from several goroutines, and skips runs of zeros.
	Copy(ctx context.Context, name string, dst io.WriterAt) error
}
