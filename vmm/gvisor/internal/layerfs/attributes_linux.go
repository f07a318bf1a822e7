package layerfs

import (
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/socket/unix/transport"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/sentry/vfs/memxattr"

	"github.com/stepwind/stepwind/vmm/layer"
)

func (fs *filesystem) StatAt(ctx context.Context, rp *vfs.ResolvingPath, _ vfs.StatOptions) (linux.Statx, error) {
	return withFile(ctx, fs, rp, func(d *dentry) (linux.Statx, error) { return d.inode.stat(), nil })
}

func (fs *filesystem) StatFSAt(ctx context.Context, rp *vfs.ResolvingPath) (linux.Statfs, error) {
	return withFile(ctx, fs, rp, func(*dentry) (linux.Statfs, error) { return fs.statFS(), nil })
}

func (fs *filesystem) AccessAt(ctx context.Context, rp *vfs.ResolvingPath, who *auth.Credentials, access vfs.AccessTypes) error {
	return onFile(ctx, fs, rp, func(d *dentry) error {
		err := d.inode.permits(who, access)
		if err == nil && access.MayWrite() && rp.Mount().ReadOnly() {
			return linuxerr.EROFS
		}
		return err
	})
}

func (fs *filesystem) ReadlinkAt(ctx context.Context, rp *vfs.ResolvingPath) (string, error) {
	return withFile(ctx, fs, rp, func(d *dentry) (string, error) {
		if d.inode.kind != layer.Symlink {
			return "", linuxerr.EINVAL
		}
		return d.inode.target, nil
	})
}

func (fs *filesystem) BoundEndpointAt(ctx context.Context, rp *vfs.ResolvingPath, _ vfs.BoundEndpointOptions) (transport.BoundEndpoint, error) {
	return withFile(ctx, fs, rp, func(d *dentry) (transport.BoundEndpoint, error) {
		err := d.inode.permits(rp.Credentials(), vfs.MayWrite)
		if err == nil && d.inode.endpoint == nil {
			err = linuxerr.ECONNREFUSED
		}
		return d.inode.endpoint, err
	})
}

// alter checks and makes a change to a file's attributes, and tells those who watch it.
func (fs *filesystem) alter(ctx context.Context, rp *vfs.ResolvingPath, events uint32, change func(*dentry) error) error {
	return onFile(ctx, fs, rp, func(d *dentry) error {
		err := writing(rp.Mount(), func() error { return change(d) })
		if err == nil && events != 0 {
			d.InotifyWithParent(ctx, events, 0, vfs.InodeEvent)
		}
		return err
	})
}

func (fs *filesystem) SetStatAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.SetStatOptions) error {
	const settable = linux.STATX_MODE | linux.STATX_UID | linux.STATX_GID | linux.STATX_ATIME | linux.STATX_MTIME | linux.STATX_SIZE
	want := &opts.Stat
	return fs.alter(ctx, rp, vfs.InotifyEventFromStatMask(want.Mask), func(d *dentry) error {
		i, resize := d.inode, want.Mask&linux.STATX_SIZE != 0
		switch {
		case want.Mask == 0:
			return nil
		case want.Mask&^settable != 0:
			return linuxerr.EPERM
		case resize && d.isDir():
			return linuxerr.EISDIR
		case resize && i.kind != layer.File:
			return linuxerr.EINVAL
		}
		mode, uid, gid := i.owner()
		if err := vfs.CheckSetStat(ctx, rp.Credentials(), &opts, mode, uid, gid); err != nil {
			return err
		}
		if err := d.lockAndCopyUp(!resize || want.Size > 0); err != nil {
			return err
		}
		if resize {
			f := i.acquire()
			defer f.release()
			f.truncate(want.Size)
			i.writtenBy(ctx)
		}
		i.alteredBy(ctx)
		i.setAttributes(opts)
		return nil
	})
}

func (i *inode) setAttributes(opts vfs.SetStatOptions) {
	i.mu.Lock()
	defer i.mu.Unlock()
	want := opts.Stat
	i.ctime = i.fs.now()
	if want.Mask&linux.STATX_MODE != 0 {
		i.mode = uint32(want.Mode) & 0o7777
	}
	if opts.ClearPrivs {
		i.mode = vfs.ClearSUIDAndSGID(i.mode)
	}
	if want.Mask&linux.STATX_UID != 0 {
		i.uid = want.UID
	}
	if want.Mask&linux.STATX_GID != 0 {
		i.gid = want.GID
	}
	orNow := func(t linux.StatxTimestamp) int64 {
		if t.Nsec == linux.UTIME_NOW {
			return i.ctime
		}
		return t.ToNsecCapped()
	}
	if want.Mask&linux.STATX_ATIME != 0 {
		i.atime = orNow(want.Atime)
	}
	if want.Mask&linux.STATX_MTIME != 0 {
		i.mtime = orNow(want.Mtime)
	}
	i.noteChange()
}

// xattrsFor returns a file's extended attributes, if the caller may use the one named. The image's are not shown.
func (d *dentry) xattrsFor(who *auth.Credentials, name string, access vfs.AccessTypes) (*memxattr.SimpleExtendedAttributes, error) {
	i := d.inode
	if !strings.HasPrefix(name, linux.XATTR_USER_PREFIX) && (access.MayWrite() || !strings.HasPrefix(name, linux.XATTR_SECURITY_PREFIX)) {
		return nil, linuxerr.EOPNOTSUPP
	}
	if err := i.permits(who, access); err != nil {
		return nil, err
	}
	if !access.MayWrite() {
		return i.currentXattrs(), nil
	}
	i.fs.lock()
	defer i.fs.mu.Unlock()
	if err := d.copyUp(true); err != nil {
		return nil, err
	}
	if i.xattrs == nil {
		i.xattrs = &memxattr.SimpleExtendedAttributes{}
		i.fs.addTo(&i.fs.pinned, i)
	}
	i.addLinks(0)
	return i.xattrs, nil
}

func (i *inode) currentXattrs() *memxattr.SimpleExtendedAttributes {
	i.fs.lock()
	defer i.fs.mu.Unlock()
	if i.xattrs == nil {
		return &memxattr.SimpleExtendedAttributes{}
	}
	return i.xattrs
}

func (fs *filesystem) ListXattrAt(ctx context.Context, rp *vfs.ResolvingPath, size uint64) ([]string, error) {
	return withFile(ctx, fs, rp, func(d *dentry) ([]string, error) { return d.inode.currentXattrs().ListXattr(rp.Credentials(), size) })
}

func (fs *filesystem) GetXattrAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.GetXattrOptions) (string, error) {
	return withFile(ctx, fs, rp, func(d *dentry) (string, error) {
		xattrs, err := d.xattrsFor(rp.Credentials(), opts.Name, vfs.MayRead)
		if err != nil {
			return "", err
		}
		mode, uid, _ := d.inode.owner()
		return xattrs.GetXattr(rp.Credentials(), mode, uid, &opts)
	})
}

func (fs *filesystem) SetXattrAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.SetXattrOptions) error {
	return fs.alter(ctx, rp, linux.IN_ATTRIB, func(d *dentry) error {
		xattrs, err := d.xattrsFor(rp.Credentials(), opts.Name, vfs.MayWrite)
		if err != nil {
			return err
		}
		mode, uid, gid := d.inode.owner()
		return xattrs.SetXattr(rp.Credentials(), mode, uid, gid, &opts)
	})
}

func (fs *filesystem) RemoveXattrAt(ctx context.Context, rp *vfs.ResolvingPath, name string) error {
	return fs.alter(ctx, rp, linux.IN_ATTRIB, func(d *dentry) error {
		xattrs, err := d.xattrsFor(rp.Credentials(), name, vfs.MayWrite)
		if err != nil {
			return err
		}
		mode, uid, _ := d.inode.owner()
		return xattrs.RemoveXattr(rp.Credentials(), mode, uid, name)
	})
}
