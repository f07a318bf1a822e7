package layerfs

import (
	"slices"
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/fspath"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/layer"
)

// dentry is one name of a file. It implements vfs.DentryImpl, and counts its references in its inode.
type dentry struct {
	vfs   vfs.Dentry
	inode *inode
	// parent and name are kept after a deletion, for /proc to show.
	parent *dentry
	name   string

	// The rest is for directories.

	// children has the names that have been looked at. A nil one hides the image's.
	children map[string]*dentry
	// unlisted is set until the recorded layer's entries have been added to children.
	unlisted bool
	// overImage is set if the image's directory of the same path has the other names.
	overImage bool
}

func newDentry(i *inode) *dentry {
	d := &dentry{inode: i}
	d.vfs.Init(d)
	i.names = append(i.names, d)
	return d
}

func dentryOf(d *vfs.Dentry) *dentry { return d.Impl().(*dentry) }

func (d *dentry) isDir() bool { return d.inode.kind == layer.Dir }

// attach puts a child in a directory.
func (d *dentry) attach(name string, child *dentry) {
	d.inode.fs.namesMu.Lock()
	child.parent, child.name = d, strings.Clone(name) // it may be part of a long path
	d.inode.fs.namesMu.Unlock()
	d.setChild(child.name, child)
}

func (d *dentry) setChild(name string, child *dentry) {
	if d.children == nil {
		d.children = map[string]*dentry{}
	}
	d.children[name] = child
}

func (d *dentry) path() string {
	var names []string
	for ; d.parent != nil; d = d.parent {
		names = append(names, d.name)
	}
	slices.Reverse(names)
	return "/" + strings.Join(names, "/")
}

func join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// within reports whether d is dir or lies below it.
func (d *dentry) within(dir *vfs.Dentry) bool {
	for ; d != nil; d = d.parent {
		if &d.vfs == dir {
			return true
		}
	}
	return false
}

func (d *dentry) IncRef()                       { d.inode.refs.Add(1) }
func (d *dentry) DecRef(ctx context.Context)    { d.inode.decRef(ctx) }
func (d *dentry) Watches() *vfs.Watches         { return &d.inode.watches }
func (d *dentry) OnZeroWatches(context.Context) {}

func (d *dentry) TryIncRef() bool {
	for {
		refs := d.inode.refs.Load()
		if refs == 0 || d.inode.refs.CompareAndSwap(refs, refs+1) {
			return refs != 0
		}
	}
}

func (d *dentry) InotifyWithParent(ctx context.Context, events, cookie uint32, kind vfs.EventType) {
	if d.isDir() {
		events |= linux.IN_ISDIR
	}
	d.inode.fs.namesMu.RLock()
	parent, name := d.parent, d.name
	d.inode.fs.namesMu.RUnlock()
	if parent != nil {
		parent.inode.watches.Notify(ctx, name, events, cookie, kind, d.vfs.IsDead())
	}
	d.inode.watches.Notify(ctx, "", events, cookie, kind, d.vfs.IsDead())
}

func (fs *filesystem) PrependPath(_ context.Context, root, file vfs.VirtualDentry, path *fspath.Builder) error {
	fs.namesMu.RLock()
	defer fs.namesMu.RUnlock()
	mount := file.Mount()
	for d := dentryOf(file.Dentry()); ; d = d.parent {
		switch {
		case mount == root.Mount() && &d.vfs == root.Dentry():
			return vfs.PrependPathAtVFSRootError{}
		case mount != nil && &d.vfs == mount.Root():
			return nil
		case d.parent == nil:
			return vfs.PrependPathAtNonMountRootError{}
		}
		path.PrependComponent(d.name)
	}
}

func (fs *filesystem) IsDescendant(root, file vfs.VirtualDentry) bool {
	fs.namesMu.RLock()
	defer fs.namesMu.RUnlock()
	return dentryOf(file.Dentry()).within(root.Dentry())
}
