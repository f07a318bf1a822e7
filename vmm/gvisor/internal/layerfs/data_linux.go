package layerfs

import (
	"io"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/fsutil"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

const (
	// blockSize is the unit in which changes are noted. It is the store's too.
	blockSize   = 64 << 10
	maxFileSize = 1<<63 - blockSize
)

// data is a regular file's contents: its own pages, over its base, over zeros.
type data struct {
	size uint64
	base base
	// pages maps the file's own pages to their places in the scratch file. It is nil until there is one.
	pages    *fsutil.FileRangeSet
	ownPages int64
	// ownPagesOnly is set once the file may change. From then on its base is
	// copied rather than mapped, as a mapping of that would miss the change.
	ownPagesOnly bool
	// charged is how many pages the file counts for, against the disk's limit.
	charged int64

	// The first unchanged bytes are as they were last captured, apart from changedBlocks.
	unchanged     uint64
	changedBlocks map[uint64]struct{}
	// savedRuns says where a snapshot has an unlinked file's data: for each run, its offset here and there, and its length.
	savedRuns []uint64
}

// openFile is what a file needs only while it is open, however many times. It implements memmap.Mappable.
type openFile struct {
	inode   *inode
	locks   vfs.FileLocks
	writers atomicbitops.Int64
	// writeMu keeps the size from changing under a write.
	writeMu sync.Mutex

	mapsMu   sync.Mutex
	mappings memmap.MappingSet

	// inode.mu guards these.
	users     int
	pieces    map[uint64]*piece
	lastPiece uint64
}

func (i *inode) acquire() *openFile {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.open == nil {
		i.open = &openFile{inode: i}
	}
	i.open.users++
	return i.open
}

func (f *openFile) release() {
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	if f.users--; f.users == 0 {
		f.closePieces()
		f.inode.open = nil
	}
}

func pagesIn(size uint64) int64 { return int64((size + hostarch.PageSize - 1) / hostarch.PageSize) }

// roundOut returns the whole units that a range touches.
func roundOut(start, end, unit uint64) memmap.MappableRange {
	return memmap.MappableRange{Start: start - start%unit, End: (end + unit - 1) / unit * unit}
}

// cost is exact unless a file with holes has been overwritten, whose pages may then count twice.
func (d *data) cost(size uint64, newPages int64) int64 {
	return min(pagesIn(size), d.base.pages+d.ownPages+newPages)
}

// recharge follows any change to the size or the pages. The caller holds mu.
func (i *inode) recharge() {
	cost := i.cost(i.size, 0)
	i.fs.usedPages.Add(cost - i.charged)
	i.charged = cost
}

// dropBeyondEnd frees what a file has lost by shrinking. The caller holds mu.
func (i *inode) dropBeyondEnd() {
	if i.pages != nil {
		i.ownPages -= int64(i.pages.Truncate(i.size, host.scratch))
	}
	i.base.size, i.base.pages = min(i.base.size, i.size), min(i.base.pages, pagesIn(i.size))
	i.unchanged = min(i.unchanged, i.size)
	i.recharge()
}

// noteWriteTo notes a change to a range of bytes. The caller holds mu.
func (i *inode) noteWriteTo(start, end uint64) {
	for block := start - start%blockSize; start < i.unchanged && block < min(end, i.unchanged); block += blockSize {
		if i.changedBlocks == nil {
			i.changedBlocks = map[uint64]struct{}{}
		}
		i.changedBlocks[block] = struct{}{}
	}
	i.noteWrite()
}

// extentAt returns the range, from an offset, that is all the file's own or all not, and where an own one is in the scratch file.
func (d *data) extentAt(offset uint64) (end uint64, place int64, own bool) {
	if d.pages == nil {
		return maxFileSize + blockSize, 0, false
	}
	segment, gap := d.pages.Find(offset)
	if !segment.Ok() {
		return gap.End(), 0, false
	}
	return segment.End(), int64(segment.Value() + offset - segment.Start()), true
}

func (f *openFile) read(dst safemem.BlockSeq, offset uint64) (done uint64, err error) {
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	for !dst.IsEmpty() && err == nil {
		if offset >= i.size {
			return done, io.EOF
		}
		var n uint64
		end, place, own := i.extentAt(offset)
		if part := dst.TakeFirst64(min(end, i.size) - offset); own {
			n, err = hostfd.Preadv2(int32(host.scratch.FD()), part, place, 0)
		} else {
			n, err = f.readBase(part, offset)
		}
		dst, offset, done = dst.DropFirst64(n), offset+n, done+n
	}
	return done, err
}

// write needs writeMu.
func (f *openFile) write(src safemem.BlockSeq, start uint64) (done uint64, err error) {
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	noRoom := f.own(roundOut(start, start+src.NumBytes(), hostarch.PageSize))
	for !src.IsEmpty() && err == nil {
		end, place, own := i.extentAt(start + done)
		if !own {
			err = noRoom
			break
		}
		var n uint64
		n, err = hostfd.Pwritev2(int32(host.scratch.FD()), src.TakeFirst64(end-start-done), place, 0)
		src, done = src.DropFirst64(n), done+n
	}
	if done > 0 {
		i.size, i.mode = max(i.size, start+done), vfs.ClearSUIDAndSGID(i.mode)
		i.noteWriteTo(start, start+done)
	}
	if err != nil {
		i.dropBeyondEnd()
	}
	i.recharge()
	return done, err
}

// own gives the file pages of its own for a range, or for as much of its start as
// there is room for. The caller holds inode.mu, and calls recharge afterwards.
func (f *openFile) own(want memmap.MappableRange) error {
	i := f.inode
	for offset := want.Start; offset < want.End; {
		end, _, own := i.extentAt(offset)
		if end = min(end, want.End); !own {
			count := pagesIn(end - offset)
			count -= max(0, i.cost(max(i.size, end), count)-i.charged-i.fs.freePages())
			if count <= 0 {
				return linuxerr.ENOSPC
			}
			end = offset + uint64(count)*hostarch.PageSize
			if err := f.addPages(memmap.MappableRange{Start: offset, End: end}); err != nil {
				return err
			}
		}
		offset = end
	}
	return nil
}

// addPages fills a range that has no own pages with copies of what shows there.
func (f *openFile) addPages(r memmap.MappableRange) error {
	i := f.inode
	place, err := host.scratch.Allocate(r.Length(), pgalloc.AllocOpts{Mode: pgalloc.AllocateUncommitted})
	if err != nil {
		return err
	}
	if end := min(r.End, i.base.size); r.Start < end {
		buffer := safemem.BlockSeqOf(safemem.BlockFromSafeSlice(make([]byte, min(end-r.Start, 4*blockSize))))
		for offset := r.Start; offset < end; {
			n, err := f.readBase(buffer.TakeFirst64(end-offset), offset)
			if err == nil {
				n, err = hostfd.Pwritev2(int32(host.scratch.FD()), buffer.TakeFirst64(n), int64(place.Start+offset-r.Start), 0)
			}
			if err != nil {
				host.scratch.DecRef(place)
				return err
			}
			offset += n
		}
	}
	if i.pages == nil {
		i.pages = &fsutil.FileRangeSet{}
	}
	i.pages.InsertRange(r, place.Start)
	i.ownPages += pagesIn(r.Length())
	return nil
}

func (f *openFile) allocate(start, end uint64) error {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	start = max(start, min(i.base.size, end)) // copying the base would reserve nothing more
	if err := f.own(roundOut(start, end, hostarch.PageSize)); err != nil {
		i.dropBeyondEnd()
		return err
	}
	i.size = max(i.size, end)
	i.recharge()
	i.noteWrite()
	return nil
}

func (f *openFile) truncate(size uint64) {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	f.mapOwnPagesOnly()
	i := f.inode
	i.mu.Lock()
	before := i.size
	i.size = size
	i.mu.Unlock()

	// No page may be freed while it is mapped, and with the new size none can be mapped again.
	if lost := (memmap.MappableRange{Start: uint64(pagesIn(size)) * hostarch.PageSize, End: uint64(pagesIn(before)) * hostarch.PageSize}); lost.Start < lost.End {
		f.mapsMu.Lock()
		f.mappings.Invalidate(lost, memmap.InvalidateOpts{InvalidatePrivate: true})
		f.mapsMu.Unlock()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.dropBeyondEnd()
	i.noteWrite()
}

// openInImage opens an image's file at once, so that the host's refusal is the
// open's, and so that the reader keeps one version if the host replaces it.
func (f *openFile) openInImage() error {
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.base.inImage || f.pieces != nil {
		return nil
	}
	piece, err := f.piece(0)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(piece.FD(), &stat); err != nil {
		return err
	}
	i.size, i.base.size = uint64(stat.Size), uint64(stat.Size)
	return nil
}

// copyFromImage ends a file's reliance on the image, which on the host may change. The caller holds fs.mu.
func (f *openFile) copyFromImage(withData bool) error {
	if !withData {
		f.truncate(0)
	} else if err := f.openInImage(); err != nil {
		return err
	} else if err := f.ownBase(); err != nil {
		return err
	}
	f.mapOwnPagesOnly()
	f.inode.mu.Lock()
	defer f.inode.mu.Unlock()
	f.inode.base = base{}
	f.closePieces()
	return nil
}

// ownBase copies all of the base that is not holes, or none of it.
func (f *openFile) ownBase() (err error) {
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	defer i.recharge()
	for offset := uint64(0); err == nil; {
		if offset, err = f.baseDataFrom(offset); err == nil {
			if offset >= i.size {
				return nil
			}
			some := roundOut(offset, min(offset+16*blockSize, i.size), hostarch.PageSize)
			err, offset = f.own(some), some.End
			i.recharge()
		}
	}
	if i.pages != nil {
		i.ownPages -= int64(i.pages.DropAll(host.scratch))
	}
	return err
}
