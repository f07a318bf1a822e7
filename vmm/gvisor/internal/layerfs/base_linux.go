package layerfs

import (
	"errors"
	"io"
	"math"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/fsutil"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
	"gvisor.dev/gvisor/pkg/sentry/memmap"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
)

// base is what a regular file holds wherever it has no page of its own: a file of the image,
// or of the layer that the machine started with. Other machines share it, and nothing writes to it.
type base struct {
	path    string
	inImage bool
	// size is how much of it still counts. Truncating lowers that for good.
	size uint64
	// pages is how much of the disk it takes.
	pages int64
}

// pieceAt returns the range of the host file that holds an offset. A recorded file comes in
// pieces, so that a little of a large one can be had without the rest.
func (b base) pieceAt(offset uint64) memmap.MappableRange {
	if b.inImage {
		return memmap.MappableRange{End: math.MaxUint64}
	}
	start := offset - offset%control.PieceSize
	return memmap.MappableRange{Start: start, End: start + control.PieceSize}
}

// piece is an open host file.
type piece struct {
	fsutil.MmapCachedFile
	mapped bool
}

// piece opens the host file that starts at an offset. The caller holds inode.mu, as for all below.
func (f *openFile) piece(start uint64) (*piece, error) {
	if open := f.pieces[start]; open != nil {
		return open, nil
	}
	var fd int
	var err error
	if b := f.inode.base; b.inImage {
		fd, err = host.image.open(b.path)
	} else {
		fd, err = host.stored.piece(b.path, start)
	}
	if err != nil {
		return nil, err
	}
	if f.pieces == nil {
		f.pieces = map[uint64]*piece{}
	}
	// Of those that are only read, one is kept open. A large file has thousands.
	if last := f.pieces[f.lastPiece]; last != nil && !last.mapped {
		last.MappableRelease()
		delete(f.pieces, f.lastPiece)
	}
	f.pieces[start], f.lastPiece = &piece{}, start
	f.pieces[start].SetFD(fd)
	return f.pieces[start], nil
}

// closePieces leaves one that is mapped open until it no longer is.
func (f *openFile) closePieces() {
	for _, piece := range f.pieces {
		piece.MappableRelease()
	}
	f.pieces = nil
}

// readBase fills some of dst, from one piece or with zeros.
func (f *openFile) readBase(dst safemem.BlockSeq, offset uint64) (uint64, error) {
	b := f.inode.base
	if offset >= b.size {
		return safemem.ZeroSeq(dst)
	}
	where := b.pieceAt(offset)
	piece, err := f.piece(where.Start)
	if err != nil {
		return 0, err
	}
	dst = dst.TakeFirst64(min(where.End, b.size) - offset)
	n, err := hostfd.Preadv2(int32(piece.FD()), dst, int64(offset-where.Start), 0)
	if errors.Is(err, io.EOF) { // something on the host has cut it short
		return 0, unix.EIO
	}
	return n, err
}

// baseDataFrom returns the first offset, from one on, at which the base may hold more than zeros.
func (f *openFile) baseDataFrom(offset uint64) (uint64, error) {
	b := f.inode.base
	if offset >= b.size {
		return math.MaxUint64, nil
	}
	if !b.inImage {
		reply, _, err := host.stored.call(control.Request{Kind: control.AskData, Path: b.path, Offset: int64(offset)})
		return uint64(reply.Offset), err
	}
	piece, err := f.piece(0)
	if err != nil {
		return 0, err
	}
	next, err := unix.Seek(piece.FD(), int64(offset), unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return math.MaxUint64, nil
	}
	return uint64(next), err
}
