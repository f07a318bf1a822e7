package layerfs

import (
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/layer"
)

// lock starts an operation on the tree. It is the one moment when no dentry is held without a reference.
func (fs *filesystem) lock() {
	fs.mu.Lock()
	if len(fs.fromImage) > fs.forgetAt {
		fs.forgetImage()
	}
}

// step takes a path's next component from dir. If that is a symlink to follow, it
// returns dir, and the path goes on with the target. gVisor acts on the errors that
// mean a path has left this mount.
func step(ctx context.Context, rp *vfs.ResolvingPath, dir *dentry) (next *dentry, followed bool, err error) {
	if err := searchable(rp, dir); err != nil {
		return nil, false, err
	}
	switch name := rp.Component(); name {
	case ".":
		next = dir
	case "..":
		top, err := rp.CheckRoot(ctx, &dir.vfs)
		if err != nil {
			return nil, false, err
		}
		if next = dir.parent; top || next == nil {
			next = dir
		}
	default:
		if next, err = existing(dir, name); err != nil {
			return nil, false, err
		}
	}
	if next != dir {
		if err := rp.CheckMount(ctx, &next.vfs); err != nil {
			return nil, false, err
		}
	}
	if next.inode.kind == layer.Symlink && rp.ShouldFollowSymlink() {
		followed, err = rp.HandleSymlink(next.inode.target)
		return dir, followed, err
	}
	rp.Advance()
	return next, false, nil
}

func existing(dir *dentry, name string) (*dentry, error) {
	child, err := dir.lookup(name)
	if child == nil && err == nil {
		return nil, linuxerr.ENOENT
	}
	return child, err
}

func searchable(rp *vfs.ResolvingPath, dir *dentry) error {
	if !dir.isDir() {
		return linuxerr.ENOTDIR
	}
	return dir.inode.permits(rp.Credentials(), vfs.MayExec)
}

// resolve returns the file at the end of a path. The caller holds fs.mu.
func resolve(ctx context.Context, rp *vfs.ResolvingPath) (d *dentry, err error) {
	for d = dentryOf(rp.Start()); !rp.Done(); {
		if d, _, err = step(ctx, rp, d); err != nil {
			return nil, err
		}
	}
	if rp.MustBeDir() && !d.isDir() {
		return nil, linuxerr.ENOTDIR
	}
	return d, nil
}

// resolveParent goes on from a directory to the one that holds a path's last component. The caller holds fs.mu.
func resolveParent(ctx context.Context, rp *vfs.ResolvingPath, from *dentry) (dir *dentry, err error) {
	for dir = from; !rp.Final(); {
		if dir, _, err = step(ctx, rp, dir); err != nil {
			return nil, err
		}
	}
	return dir, searchable(rp, dir)
}

// withFile calls use on the file at the end of a path, with a reference to it and without fs.mu.
func withFile[T any](ctx context.Context, fs *filesystem, rp *vfs.ResolvingPath, use func(*dentry) (T, error)) (result T, err error) {
	d := dentryOf(rp.Start())
	if rp.Done() && !rp.MustBeDir() { // an open file, perhaps asked about under a lock that comes after fs.mu
		return use(d)
	}
	fs.lock()
	if d, err = resolve(ctx, rp); err == nil {
		d.IncRef()
		defer d.DecRef(ctx)
	}
	fs.mu.Unlock()
	if err != nil {
		return result, err
	}
	return use(d)
}

// onFile is withFile for an operation with no result.
func onFile(ctx context.Context, fs *filesystem, rp *vfs.ResolvingPath, use func(*dentry) error) error {
	_, err := withFile(ctx, fs, rp, func(d *dentry) (struct{}, error) { return struct{}{}, use(d) })
	return err
}

// writing calls write unless the mount is read-only, and keeps it from becoming so meanwhile.
func writing(mount *vfs.Mount, write func() error) error {
	if err := mount.CheckBeginWrite(); err != nil {
		return err
	}
	defer mount.EndWrite()
	return write()
}

func (fs *filesystem) GetDentryAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.GetDentryOptions) (*vfs.Dentry, error) {
	return withFile(ctx, fs, rp, func(d *dentry) (*vfs.Dentry, error) {
		if opts.CheckSearchable {
			if err := searchable(rp, d); err != nil {
				return nil, err
			}
		}
		d.IncRef()
		return &d.vfs, nil
	})
}

func (fs *filesystem) GetParentDentryAt(ctx context.Context, rp *vfs.ResolvingPath) (*vfs.Dentry, error) {
	fs.lock()
	defer fs.mu.Unlock()
	dir, err := resolveParent(ctx, rp, dentryOf(rp.Start()))
	if err != nil {
		return nil, err
	}
	dir.IncRef()
	return &dir.vfs, nil
}
