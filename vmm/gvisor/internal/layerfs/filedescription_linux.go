package layerfs

import (
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"
)

// fileDescription is an open regular file.
type fileDescription struct {
	description

	mu     sync.Mutex
	offset int64
	// readAt is the count of captures when a read was last reported.
	readAt atomicbitops.Uint64
}

// Flags of preadv2 and pwritev2 that ask for nothing more than every call does.
const harmlessFlags = linux.RWF_HIPRI | linux.RWF_DSYNC | linux.RWF_SYNC

func (fd *fileDescription) Read(ctx context.Context, dst usermem.IOSequence, opts vfs.ReadOptions) (int64, error) {
	fd.mu.Lock()
	defer fd.mu.Unlock()
	n, err := fd.PRead(ctx, dst, fd.offset, opts)
	fd.offset += n
	return n, err
}

func (fd *fileDescription) PRead(ctx context.Context, dst usermem.IOSequence, offset int64, opts vfs.ReadOptions) (int64, error) {
	if offset < 0 {
		return 0, linuxerr.EINVAL
	}
	if opts.Flags&^harmlessFlags != 0 {
		return 0, linuxerr.EOPNOTSUPP
	}
	n, err := dst.CopyOutFrom(ctx, safemem.ReaderFunc(func(blocks safemem.BlockSeq) (uint64, error) {
		n, err := fd.file.read(blocks, uint64(offset))
		offset += int64(n)
		return n, err
	}))
	if n > 0 {
		fd.noteRead()
	}
	return n, err
}

func (fd *fileDescription) noteRead() {
	fs := fd.file.inode.fs
	if captures := fs.captures.Load(); fd.readAt.Swap(captures) != captures {
		fs.lock()
		defer fs.mu.Unlock()
		fs.journal.wasRead(dentryOf(fd.vfs.Dentry()))
	}
}

func (fd *fileDescription) Write(ctx context.Context, src usermem.IOSequence, opts vfs.WriteOptions) (int64, error) {
	fd.mu.Lock()
	defer fd.mu.Unlock()
	return fd.write(ctx, src, &fd.offset, opts)
}

func (fd *fileDescription) PWrite(ctx context.Context, src usermem.IOSequence, offset int64, opts vfs.WriteOptions) (int64, error) {
	return fd.write(ctx, src, &offset, opts)
}

// write moves the offset past what it has written.
func (fd *fileDescription) write(ctx context.Context, src usermem.IOSequence, offset *int64, opts vfs.WriteOptions) (int64, error) {
	switch {
	case *offset < 0:
		return 0, linuxerr.EINVAL
	case opts.Flags&^harmlessFlags != 0:
		return 0, linuxerr.EOPNOTSUPP
	case src.NumBytes() == 0:
		return 0, nil
	}
	f := fd.file
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	if fd.vfs.StatusFlags()&linux.O_APPEND != 0 {
		*offset = int64(f.inode.stat().Size)
	}
	if *offset > maxFileSize-src.NumBytes() {
		return 0, linuxerr.EFBIG
	}
	length, err := vfs.CheckLimit(ctx, *offset, src.NumBytes())
	if err != nil {
		return 0, err
	}
	f.inode.writtenBy(ctx)
	return src.TakeFirst64(length).CopyInTo(ctx, safemem.WriterFunc(func(blocks safemem.BlockSeq) (uint64, error) {
		n, err := f.write(blocks, uint64(*offset))
		*offset += int64(n)
		return n, err
	}))
}

// Seek finds no holes but the one at the end, which the standard allows.
func (fd *fileDescription) Seek(_ context.Context, offset int64, whence int32) (int64, error) {
	fd.mu.Lock()
	defer fd.mu.Unlock()
	size := int64(fd.file.inode.stat().Size)
	switch whence {
	case linux.SEEK_SET:
	case linux.SEEK_CUR:
		offset += fd.offset
	case linux.SEEK_END:
		offset += size
	case linux.SEEK_DATA, linux.SEEK_HOLE:
		if offset < 0 || offset >= size {
			return 0, linuxerr.ENXIO
		}
		if whence == linux.SEEK_HOLE {
			offset = size
		}
	default:
		return 0, linuxerr.EINVAL
	}
	if offset < 0 {
		return 0, linuxerr.EINVAL
	}
	fd.offset = offset
	return offset, nil
}

func (fd *fileDescription) Allocate(ctx context.Context, mode, offset, length uint64) error {
	switch {
	case mode != 0:
		return linuxerr.EOPNOTSUPP
	case offset+length > maxFileSize:
		return linuxerr.EFBIG
	}
	fd.file.inode.writtenBy(ctx)
	return fd.file.allocate(offset, offset+length)
}

func (fd *fileDescription) ConfigureMMap(_ context.Context, opts *memmap.MMapOpts) error {
	fd.noteRead()
	return vfs.GenericConfigureMMap(&fd.vfs, fd.file, opts)
}
