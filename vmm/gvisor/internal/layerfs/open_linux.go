package layerfs

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/pipe"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/layer"
)

// Attributes are read and set through the dentry, so open files need no code for them.
var openOptions = vfs.FileDescriptionOptions{AllowDirectIO: true, UseDentryMetadata: true}

func (fs *filesystem) OpenAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	if opts.Flags&linux.O_TMPFILE != 0 {
		return nil, linuxerr.EOPNOTSUPP
	}
	if opts.Flags&linux.O_CREAT == 0 {
		return withFile(ctx, fs, rp, func(d *dentry) (*vfs.FileDescription, error) { return d.open(ctx, rp, opts) })
	}
	d, created, err := fs.findOrCreate(ctx, rp, opts)
	if err != nil {
		return nil, err
	}
	defer d.DecRef(ctx)
	if !created {
		return d.open(ctx, rp, opts)
	}
	opts.Flags &^= linux.O_TRUNC
	fd, err := d.openRegular(ctx, rp, opts) // its mode binds only later opens
	if err == nil {
		fd.SetCreated()
	}
	return fd, err
}

// findOrCreate returns a file with a reference to it.
func (fs *filesystem) findOrCreate(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (d *dentry, created bool, err error) {
	fs.lock()
	defer fs.mu.Unlock()
	exclusive := opts.Flags&linux.O_EXCL != 0
	for d = dentryOf(rp.Start()); !rp.Done() && !created; {
		dir, err := resolveParent(ctx, rp, d)
		if err != nil {
			return nil, false, err
		}
		if rp.MustBeDir() {
			return nil, false, linuxerr.EISDIR
		}
		name := rp.Component()
		var followed bool
		d, followed, err = step(ctx, rp, dir)
		switch {
		case followed && exclusive:
			err = linuxerr.EEXIST
		case !followed && linuxerr.Equals(linuxerr.ENOENT, err):
			created = true
			d, err = dir.create(ctx, rp, name, func(*dentry) (*inode, error) { return dir.newFile(rp.Credentials(), layer.File, opts.Mode), nil })
		}
		if err != nil {
			return nil, false, err
		}
	}
	if exclusive && !created {
		return nil, false, linuxerr.EEXIST
	}
	d.IncRef()
	return d, created, nil
}

func (d *dentry) open(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	i, access := d.inode, vfs.AccessTypesForOpenFlags(&opts)
	if i.kind == layer.Symlink {
		return nil, linuxerr.ELOOP
	}
	if d.isDir() && (access.MayWrite() || opts.Flags&linux.O_CREAT != 0) {
		return nil, linuxerr.EISDIR
	}
	if err := i.permits(rp.Credentials(), access); err != nil {
		return nil, err
	}
	switch i.kind {
	case layer.File:
		return d.openRegular(ctx, rp, opts)
	case layer.Dir:
		fd := &dirDescription{}
		return &fd.vfs, fd.init(fd, rp, d, opts.Flags)
	case layer.FIFO:
		fifo, locks := i.fifo()
		return fifo.Open(ctx, rp.Mount(), &d.vfs, opts.Flags, locks)
	case layer.Socket:
		return nil, linuxerr.ENXIO
	}
	return nil, linuxerr.EACCES // a device, as under nodev
}

func (i *inode) fifo() (*pipe.VFSPipe, *vfs.FileLocks) {
	i.fs.lock()
	defer i.fs.mu.Unlock()
	if i.pipe == nil {
		i.pipe = pipe.NewVFSPipe(true, pipe.DefaultPipeSize)
		i.acquire() // for good, as gVisor does not say when a pipe is closed
	}
	return i.pipe, &i.open.locks
}

func (d *dentry) openRegular(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.OpenOptions) (*vfs.FileDescription, error) {
	fd := &fileDescription{}
	if err := fd.init(fd, rp, d, opts.Flags); err != nil {
		return nil, err
	}
	var err error
	if truncate := opts.Flags&linux.O_TRUNC != 0; truncate || fd.vfs.IsWritable() {
		err = writing(rp.Mount(), func() error {
			if err := d.lockAndCopyUp(!truncate); err != nil {
				return err
			}
			fd.file.mapOwnPagesOnly()
			if truncate {
				fd.file.truncate(0)
				d.inode.writtenBy(ctx)
			}
			return nil
		})
	} else {
		err = fd.file.openInImage()
	}
	if err != nil {
		fd.vfs.DecRef(ctx)
		return nil, err
	}
	return &fd.vfs, nil
}

// description is what open files and directories have in common.
type description struct {
	vfs vfs.FileDescription
	vfs.FileDescriptionDefaultImpl
	vfs.DentryMetadataFileDescriptionImpl
	vfs.LockFD
	file *openFile
}

func (fd *description) init(impl vfs.FileDescriptionImpl, rp *vfs.ResolvingPath, d *dentry, flags uint32) error {
	if err := fd.vfs.Init(impl, flags, rp.Credentials(), rp.Mount(), &d.vfs, &openOptions); err != nil {
		return err
	}
	fd.file = d.inode.acquire()
	fd.Init(&fd.file.locks)
	if fd.vfs.IsWritable() {
		fd.file.writers.Add(1)
	}
	return nil
}

func (fd *description) Release(context.Context) {
	if fd.vfs.IsWritable() {
		fd.file.writers.Add(-1)
	}
	fd.file.release()
}

func (*description) Sync(context.Context) error { return nil }
