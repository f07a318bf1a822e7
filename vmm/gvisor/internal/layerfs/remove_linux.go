package layerfs

import (
	"slices"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/refs"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/layer"
)

func (fs *filesystem) UnlinkAt(ctx context.Context, rp *vfs.ResolvingPath) error {
	return fs.removeAt(ctx, rp, false)
}

func (fs *filesystem) RmdirAt(ctx context.Context, rp *vfs.ResolvingPath) error {
	return fs.removeAt(ctx, rp, true)
}

// references are dropped once fs.mu is released, as that may lead back here.
type references []refs.RefCounter

func (r *references) drop(ctx context.Context) {
	for _, held := range *r {
		held.DecRef(ctx)
	}
}

func (fs *filesystem) removeAt(ctx context.Context, rp *vfs.ResolvingPath, wantDir bool) error {
	mounts := vfs.MountNamespaceFromContext(ctx)
	held := references{mounts}
	defer held.drop(ctx)
	fs.lock()
	defer fs.mu.Unlock()
	dir, err := resolveParent(ctx, rp, dentryOf(rp.Start()))
	if err != nil {
		return err
	}
	name := rp.Component()
	switch {
	case !wantDir && (name == "." || name == ".."):
		return linuxerr.EISDIR
	case name == ".":
		return linuxerr.EINVAL
	case name == "..":
		return linuxerr.ENOTEMPTY
	}
	return writing(rp.Mount(), func() error {
		d, err := existing(dir, name)
		if err != nil {
			return err
		}
		if err := d.removable(rp.Credentials(), wantDir); err != nil {
			return err
		}
		if rp.MustBeDir() && !d.isDir() {
			return linuxerr.ENOTDIR
		}
		if err := dir.copyUp(true); err != nil {
			return err
		}
		if err := rp.VirtualFilesystem().PrepareDeleteDentry(mounts, &d.vfs); err != nil {
			return err
		}
		if !d.isDir() {
			d.inode.watches.Notify(ctx, "", linux.IN_ATTRIB, 0, vfs.InodeEvent, true)
		}
		d.notifyParent(ctx, linux.IN_DELETE)
		fs.journal.actFor(ctx)
		d.unlink(&held)
		held = append(held, rp.VirtualFilesystem().CommitDeleteDentry(ctx, &d.vfs)...)
		return nil
	})
}

// movable checks that a name may be taken out of its directory.
func (d *dentry) movable(who *auth.Credentials) error {
	if err := d.parent.inode.permits(who, vfs.MayWrite|vfs.MayExec); err != nil {
		return err
	}
	dirMode, dirUID, _ := d.parent.inode.owner()
	_, uid, gid := d.inode.owner()
	return vfs.CheckDeleteSticky(who, dirMode, dirUID, uid, gid)
}

// removable also checks that the file is an empty directory, or no directory.
func (d *dentry) removable(who *auth.Credentials, wantDir bool) error {
	switch err := d.movable(who); {
	case err != nil:
		return err
	case d.isDir() && !wantDir:
		return linuxerr.EISDIR
	case !d.isDir() && wantDir:
		return linuxerr.ENOTDIR
	case !d.isDir():
		return nil
	}
	entries, err := d.entries()
	if len(entries) > 0 {
		return linuxerr.ENOTEMPTY
	}
	return err
}

// detach takes a name out of its directory, which is in the layer.
func (d *dentry) detach() {
	dir := d.parent
	delete(dir.children, d.name)
	if dir.overImage {
		if original, _ := host.image.stat(d.path()); original.Kind != layer.Deleted { // what is closed to us is closed to the guest
			dir.setChild(d.name, nil)
		}
	}
	dir.entriesChanged()
}

// unlink removes a name for good.
func (d *dentry) unlink(held *references) {
	i, fs := d.inode, d.inode.fs
	fs.journal.removed(d)
	d.detach()
	d.children, d.overImage = nil, false
	i.names = slices.DeleteFunc(i.names, func(other *dentry) bool { return other == d })
	if i.inLayer {
		fs.usedNames.Add(-1)
	}
	if i.addLinks(-1) > 0 {
		return
	}
	delete(fs.linked, i.link)
	if i.kind == layer.File {
		fs.addTo(&fs.unlinked, i)
	}
	*held = append(*held, d)
}
