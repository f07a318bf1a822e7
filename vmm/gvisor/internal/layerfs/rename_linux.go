package layerfs

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// rename is a move that has been looked up.
type rename struct {
	moved *dentry
	// replaced is what has the new name now, if anything. An exchange gives it the old one.
	replaced *dentry
	exchange bool
	dir      *dentry
	name     string
}

func (fs *filesystem) RenameAt(ctx context.Context, rp *vfs.ResolvingPath, oldDir vfs.VirtualDentry, oldName string, opts vfs.RenameOptions) (err error) {
	mounts := vfs.MountNamespaceFromContext(ctx)
	held := references{mounts}
	defer held.drop(ctx)
	fs.lock()
	defer fs.mu.Unlock()
	r := rename{exchange: opts.Flags == linux.RENAME_EXCHANGE}
	if r.dir, err = resolveParent(ctx, rp, dentryOf(rp.Start())); err != nil {
		return err
	}
	r.name = rp.Component()
	noReplace, dots := opts.Flags == linux.RENAME_NOREPLACE, r.name == "." || r.name == ".."
	switch {
	case opts.Flags != 0 && !noReplace && !r.exchange:
		return linuxerr.EINVAL
	case rp.Mount() != oldDir.Mount():
		return linuxerr.EXDEV
	case dots && noReplace:
		return linuxerr.EEXIST
	case dots:
		return linuxerr.EBUSY
	}
	return writing(rp.Mount(), func() error {
		if r.moved, err = existing(dentryOf(oldDir.Dentry()), oldName); err != nil {
			return err
		}
		if r.replaced, err = r.dir.lookup(r.name); err != nil {
			return err
		}
		switch {
		case r.replaced != nil && noReplace:
			return linuxerr.EEXIST
		case r.replaced == nil && r.exchange, r.dir.vfs.IsDead():
			return linuxerr.ENOENT
		case !r.moved.isDir() && (opts.MustBeDir || rp.MustBeDir() && !r.exchange):
			return linuxerr.ENOTDIR
		case r.replaced != nil && r.replaced.inode == r.moved.inode:
			return nil
		}
		if err := r.check(rp.Credentials()); err != nil {
			return err
		}
		if err := r.copyUp(); err != nil {
			return err
		}
		return r.commit(ctx, rp.VirtualFilesystem(), mounts, &held)
	})
}

func (r rename) check(who *auth.Credentials) error {
	if err := r.moved.mayMoveTo(who, r.dir); err != nil {
		return err
	}
	switch {
	case r.replaced == nil:
		return r.dir.inode.permits(who, vfs.MayWrite)
	case r.exchange:
		return r.replaced.mayMoveTo(who, r.moved.parent)
	case r.moved.within(&r.replaced.vfs):
		return linuxerr.ENOTEMPTY
	}
	return r.replaced.removable(who, r.moved.isDir())
}

func (d *dentry) mayMoveTo(who *auth.Credentials, dir *dentry) error {
	if dir.within(&d.vfs) {
		return linuxerr.EINVAL
	}
	if err := d.movable(who); err != nil || !d.isDir() || dir == d.parent {
		return err
	}
	return d.inode.permits(who, vfs.MayWrite) // its ".." changes
}

func (r rename) copyUp() error {
	for _, dir := range []*dentry{r.moved.parent, r.dir} {
		if err := dir.copyUp(true); err != nil {
			return err
		}
	}
	if r.exchange {
		if err := r.replaced.copyUpAll(); err != nil {
			return err
		}
	}
	return r.moved.copyUpAll()
}

func (r rename) commit(ctx context.Context, v *vfs.VirtualFilesystem, mounts *vfs.MountNamespace, held *references) error {
	var replaced *vfs.Dentry
	if r.replaced != nil {
		replaced = &r.replaced.vfs
	}
	if err := v.PrepareRenameDentry(mounts, &r.moved.vfs, replaced); err != nil {
		return err
	}
	oldDir, oldName := r.moved.parent, r.moved.name
	r.dir.inode.fs.journal.actFor(ctx)
	r.moved.leave()
	if r.exchange {
		r.replaced.leave()
		r.moved.arrive(ctx, r.dir, r.name)
		r.replaced.arrive(ctx, oldDir, oldName)
		v.CommitRenameExchangeDentry(&r.moved.vfs, replaced)
		return nil
	}
	if r.replaced != nil {
		r.replaced.unlink(held)
	}
	r.moved.arrive(ctx, r.dir, r.name)
	*held = append(*held, v.CommitRenameReplaceDentry(ctx, &r.moved.vfs, replaced)...)
	return nil
}

func (d *dentry) leave() {
	d.each(d.inode.fs.journal.removed)
	d.detach()
}

func (d *dentry) arrive(ctx context.Context, dir *dentry, name string) {
	vfs.InotifyRename(ctx, &d.inode.watches, &d.parent.inode.watches, &dir.inode.watches, d.name, name, d.isDir())
	dir.attach(name, d)
	dir.entriesChanged()
	d.inode.addLinks(0)
	d.each(d.inode.fs.journal.added)
}

// each visits d and what is known to be below it.
func (d *dentry) each(visit func(*dentry)) {
	visit(d)
	for _, child := range d.children {
		if child != nil {
			child.each(visit)
		}
	}
}
