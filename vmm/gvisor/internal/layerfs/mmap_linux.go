package layerfs

import (
	"io"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
)

func (f *openFile) AddMapping(_ context.Context, space memmap.MappingSpace, at hostarch.AddrRange, offset uint64, writable bool) error {
	f.mapsMu.Lock()
	defer f.mapsMu.Unlock()
	f.mappings.AddMapping(space, at, offset, writable)
	return nil
}

func (f *openFile) RemoveMapping(_ context.Context, space memmap.MappingSpace, at hostarch.AddrRange, offset uint64, writable bool) {
	f.mapsMu.Lock()
	defer f.mapsMu.Unlock()
	f.mappings.RemoveMapping(space, at, offset, writable)
}

func (f *openFile) CopyMapping(ctx context.Context, space memmap.MappingSpace, _, at hostarch.AddrRange, offset uint64, writable bool) error {
	return f.AddMapping(ctx, space, at, offset, writable)
}

func (f *openFile) InvalidateUnsavable(context.Context) error {
	f.unmapAll()
	return nil
}

// unmapAll makes every process ask for the file's pages again. The copies in private mappings stay.
func (f *openFile) unmapAll() {
	f.mapsMu.Lock()
	defer f.mapsMu.Unlock()
	f.mappings.InvalidateAll(memmap.InvalidateOpts{})
}

// mapOwnPagesOnly comes before anything that could change the file.
func (f *openFile) mapOwnPagesOnly() {
	f.mapsMu.Lock()
	defer f.mapsMu.Unlock()
	f.inode.mu.Lock()
	already := f.inode.ownPagesOnly
	f.inode.ownPagesOnly = true
	f.inode.mu.Unlock()
	if !already {
		f.mappings.InvalidateAll(memmap.InvalidateOpts{})
	}
}

// Translate gives write access only when asked for it, and then only to the
// pages concerned. That is how a write through a mapping is seen.
func (f *openFile) Translate(ctx context.Context, required, optional memmap.MappableRange, access hostarch.AccessType) (found []memmap.Translation, err error) {
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	file := roundOut(0, i.size, hostarch.PageSize)
	if required.Start >= file.End {
		return nil, &memmap.BusError{Err: io.EOF}
	}
	if i.ownPagesOnly {
		if access.Write {
			i.writtenBy(ctx)
		}
		found, err = f.translateOwn(required.Intersect(file), optional.Intersect(file), access.Write)
	} else {
		found, err = f.translateBase(required.Intersect(file), optional.Intersect(file))
	}
	switch {
	case len(found) > 0 && found[len(found)-1].Source.End >= required.End:
		return found, nil
	case err == nil:
		err = io.EOF
	}
	return found, &memmap.BusError{Err: err}
}

func (f *openFile) translateBase(required, optional memmap.MappableRange) (found []memmap.Translation, err error) {
	for offset := required.Start; offset < required.End; {
		where := f.inode.base.pieceAt(offset)
		piece, err := f.piece(where.Start)
		if err != nil {
			return found, err
		}
		piece.mapped = true
		source := where.Intersect(optional)
		found = append(found, memmap.Translation{Source: source, File: piece, Offset: source.Start - where.Start, Perms: hostarch.ReadExecute})
		offset = source.End
	}
	return found, nil
}

func (f *openFile) translateOwn(required, optional memmap.MappableRange, write bool) (found []memmap.Translation, err error) {
	i, perms := f.inode, hostarch.ReadExecute
	if err = f.own(required); err == nil {
		_ = f.own(roundOut(required.Start, required.End, blockSize).Intersect(roundOut(0, i.size, hostarch.PageSize))) // only to spare faults
	}
	i.recharge()
	if write {
		// No more than is required: when gVisor asks again for write access, what it
		// offers as optional can reach into the next mapping, which may be of another file.
		optional, perms = required, hostarch.AnyAccess
		i.noteWriteTo(optional.Start, optional.End)
	}
	for offset := required.Start; offset < required.End && i.pages != nil; {
		segment := i.pages.FindSegment(offset)
		if !segment.Ok() {
			break
		}
		source := segment.Range().Intersect(optional)
		found = append(found, memmap.Translation{Source: source, File: host.scratch, Offset: segment.FileRangeOf(source).Start, Perms: perms})
		offset = source.End
	}
	return found, err
}
