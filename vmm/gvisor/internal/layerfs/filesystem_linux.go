package layerfs

import (
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/ktime"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/guest/gvisorroot"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
)

// filesystem implements vfs.FilesystemImpl.
type filesystem struct {
	vfs    vfs.Filesystem
	clock  ktime.Clock
	device uint32
	root   *dentry

	// The layer's size, which the limit on its disk bounds.
	usedPages, usedNames atomicbitops.Int64
	// captures counts up, so that an open file reports a read once for each.
	captures atomicbitops.Uint64

	// mu guards the tree, and the fields down to the next lock.
	mu         sync.Mutex
	lastNumber uint64
	journal    journal
	// linked finds a recorded file with several names, when another of them is listed.
	linked map[uint64]*inode
	// fromImage lists the image's dentries, parents first. Past forgetAt, those not in use are dropped.
	fromImage []*dentry
	forgetAt  int

	// namesMu lets a dentry's parent and name be read without mu. Changing them takes both.
	namesMu sync.RWMutex

	inodesMu sync.Mutex
	// changed has the inodes that the next capture must send.
	changed map[*inode]struct{}
	// unlinked has the regular files that have no name but are still in use.
	unlinked        map[*inode]struct{}
	unlinkedChanged bool
	// pinned has the inodes that a checkpoint must hold, because no capture
	// can: those with a bound socket or extended attributes.
	pinned map[*inode]struct{}
}

// Register lets the guest mount the file system.
func Register(v *vfs.VirtualFilesystem) {
	_ = v.RegisterFilesystemType(gvisorroot.FileSystem, &fileSystemType{}, &vfs.RegisterFilesystemTypeOptions{AllowUserMount: true}) // fails only if it is there already
}

// fileSystemType implements vfs.FilesystemType.
type fileSystemType struct{}

func (*fileSystemType) Name() string            { return gvisorroot.FileSystem }
func (*fileSystemType) Release(context.Context) {}

func (t *fileSystemType) GetFilesystem(ctx context.Context, v *vfs.VirtualFilesystem, _ *auth.Credentials, _ string, _ vfs.GetFilesystemOptions) (*vfs.Filesystem, *vfs.Dentry, error) {
	if host.mounted.Load() != nil {
		return nil, nil, linuxerr.EBUSY
	}
	usage, _, err := host.stored.call(control.Request{Kind: control.AskUsage})
	if err != nil {
		return nil, nil, err
	}
	fs := &filesystem{clock: ktime.RealtimeClockFromContext(ctx), lastNumber: control.RootNumber + uint64(usage.Names), pinned: map[*inode]struct{}{}}
	if fs.device, err = v.GetAnonBlockDevMinor(); err != nil {
		return nil, nil, err
	}
	fs.usedPages.Store(usage.Pages)
	fs.usedNames.Store(usage.Names)
	fs.vfs.Init(v, t, fs)
	if err := fs.start(); err != nil {
		return nil, nil, err
	}

	top, err := host.image.stat("/")
	if err != nil {
		return nil, nil, err
	}
	top.Mode, top.UID, top.GID = 0o755, 0, 0
	fs.root = newDentry(fs.newInode(top, control.Identity{Number: control.RootNumber, Changed: top.ModTime, Links: 1}))
	fs.root.inode.inLayer, fs.root.overImage, fs.root.unlisted = true, true, true
	fs.root.IncRef()
	host.mounted.Store(fs)
	return &fs.vfs, &fs.root.vfs, nil
}

// start makes what is not in a checkpoint.
func (fs *filesystem) start() error {
	fs.journal, fs.forgetAt = newJournal(), minForgetAt
	fs.linked, fs.changed, fs.unlinked = map[uint64]*inode{}, map[*inode]struct{}{}, map[*inode]struct{}{}
	fs.captures.Store(1)
	return receiveImage()
}

func (fs *filesystem) now() int64 { return fs.clock.Now().Nanoseconds() }

func (fs *filesystem) freePages() int64 {
	return max(0, host.Disk/hostarch.PageSize-fs.usedPages.Load())
}

func (fs *filesystem) freeNames() int64 {
	return max(0, host.Disk/control.DiskPerName-fs.usedNames.Load())
}

func (fs *filesystem) statFS() linux.Statfs {
	stat := vfs.GenericStatFS(linux.OVERLAYFS_SUPER_MAGIC)
	stat.Blocks, stat.BlocksFree = uint64(host.Disk/hostarch.PageSize), uint64(fs.freePages())
	stat.Files, stat.FilesFree = uint64(host.Disk/control.DiskPerName), uint64(fs.freeNames())
	stat.BlocksAvailable = stat.BlocksFree
	return stat
}

// Sync has nothing to do: files become durable by being captured.
func (*filesystem) Sync(context.Context) error { return nil }
func (*filesystem) Release(context.Context)    {}
func (*filesystem) MountOptions() string       { return "" }
