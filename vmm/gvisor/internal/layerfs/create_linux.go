package layerfs

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/layer"
)

// createAt gives the name at the end of a path to the inode that provide returns.
func (fs *filesystem) createAt(ctx context.Context, rp *vfs.ResolvingPath, isDir bool, provide func(dir *dentry) (*inode, error)) error {
	fs.lock()
	defer fs.mu.Unlock()
	dir, err := resolveParent(ctx, rp, dentryOf(rp.Start()))
	if err != nil {
		return err
	}
	name := rp.Component()
	if name == "." || name == ".." {
		return linuxerr.EEXIST
	}
	switch taken, err := dir.lookup(name); {
	case err != nil:
		return err
	case taken != nil:
		return linuxerr.EEXIST
	case rp.MustBeDir() && !isDir:
		return linuxerr.ENOENT
	}
	_, err = dir.create(ctx, rp, name, provide)
	return err
}

// create adds a name that a directory lacks. The caller holds fs.mu.
func (d *dentry) create(ctx context.Context, rp *vfs.ResolvingPath, name string, provide func(dir *dentry) (*inode, error)) (child *dentry, err error) {
	fs := d.inode.fs
	if d.vfs.IsDead() {
		return nil, linuxerr.ENOENT
	}
	err = writing(rp.Mount(), func() error {
		if err := d.inode.permits(rp.Credentials(), vfs.MayWrite); err != nil {
			return err
		}
		if fs.freeNames() == 0 {
			return linuxerr.ENOSPC
		}
		if err := d.copyUp(true); err != nil {
			return err
		}
		i, err := provide(d)
		if err != nil {
			return err
		}
		child = newDentry(i)
		fs.usedNames.Add(1)
		d.attach(name, child)
		fs.journal.actFor(ctx)
		fs.journal.added(child)
		d.entriesChanged()
		child.notifyParent(ctx, linux.IN_CREATE)
		return nil
	})
	return child, err
}

func (d *dentry) entriesChanged() {
	d.inode.mu.Lock()
	defer d.inode.mu.Unlock()
	d.inode.noteWrite()
}

func (d *dentry) notifyParent(ctx context.Context, event uint32) {
	if d.isDir() {
		event |= linux.IN_ISDIR
	}
	d.parent.inode.watches.Notify(ctx, d.name, event, 0, vfs.InodeEvent, event&linux.IN_DELETE != 0)
}

// newFile makes an inode for a directory's new entry.
func (d *dentry) newFile(who *auth.Credentials, kind layer.Kind, mode linux.FileMode) *inode {
	fs := d.inode.fs
	entry := layer.Entry{Kind: kind, Mode: uint32(mode) & 0o7777, UID: uint32(who.EffectiveKUID), GID: uint32(who.EffectiveKGID), ModTime: fs.now()}
	if dirMode, _, gid := d.inode.owner(); dirMode&linux.S_ISGID != 0 {
		entry.GID = uint32(gid)
		if kind == layer.Dir {
			entry.Mode |= linux.S_ISGID
		} else if !who.InGroup(gid) && !who.HasCapabilityOnFile(linux.CAP_FSETID, who.EffectiveKUID, gid) {
			entry.Mode &^= linux.S_ISGID
		}
	}
	fs.lastNumber++
	i := fs.newInode(entry, control.Identity{Number: fs.lastNumber, Changed: entry.ModTime, Links: 1})
	i.inLayer, i.ownPagesOnly = true, true
	return i
}

func (fs *filesystem) MkdirAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.MkdirOptions) error {
	return fs.createAt(ctx, rp, true, func(dir *dentry) (*inode, error) { return dir.newFile(rp.Credentials(), layer.Dir, opts.Mode), nil })
}

func (fs *filesystem) SymlinkAt(ctx context.Context, rp *vfs.ResolvingPath, target string) error {
	return fs.createAt(ctx, rp, false, func(dir *dentry) (*inode, error) {
		i := dir.newFile(rp.Credentials(), layer.Symlink, 0o777)
		i.target = target
		return i, nil
	})
}

func (fs *filesystem) MknodAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.MknodOptions) error {
	return fs.createAt(ctx, rp, false, func(dir *dentry) (*inode, error) {
		kind := kindOfType[uint32(opts.Mode.FileType())]
		if kind != layer.File && kind != layer.FIFO && kind != layer.Socket {
			return nil, linuxerr.EPERM
		}
		i := dir.newFile(rp.Credentials(), kind, opts.Mode)
		if opts.Endpoint != nil {
			i.endpoint = opts.Endpoint
			fs.addTo(&fs.pinned, i)
		}
		return i, nil
	})
}

func (fs *filesystem) LinkAt(ctx context.Context, rp *vfs.ResolvingPath, file vfs.VirtualDentry) error {
	return fs.createAt(ctx, rp, false, func(*dentry) (*inode, error) {
		if file.Mount() != rp.Mount() {
			return nil, linuxerr.EXDEV
		}
		d := dentryOf(file.Dentry())
		i := d.inode
		mode, uid, gid := i.owner()
		if err := vfs.MayLink(rp.Credentials(), mode, uid, gid); err != nil {
			return nil, err
		}
		switch links := i.stat().Nlink; {
		case d.isDir():
			return nil, linuxerr.EPERM
		case links == 0:
			return nil, linuxerr.ENOENT
		case links >= maxLinks:
			return nil, linuxerr.EMLINK
		}
		if err := d.copyUp(true); err != nil {
			return nil, err
		}
		i.addLinks(1)
		if i.kind != layer.File { // a recording has no way to say that these are one file
			fs.addTo(&fs.pinned, i)
		}
		i.watches.Notify(ctx, "", linux.IN_ATTRIB, 0, vfs.InodeEvent, false)
		return i, nil
	})
}

// maxLinks is ext4's limit, so that the layer can boot a virtual machine too.
const maxLinks = 65000
