package layerfs

import (
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/kernel/pipe"
	"gvisor.dev/gvisor/pkg/sentry/socket/unix/transport"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/sentry/vfs/memxattr"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/proctree"
)

var typeOfKind = [...]uint32{
	layer.File: linux.S_IFREG, layer.Dir: linux.S_IFDIR, layer.Symlink: linux.S_IFLNK,
	layer.FIFO: linux.S_IFIFO, layer.Socket: linux.S_IFSOCK, layer.Device: linux.S_IFCHR,
}

// inode is a file of any kind.
type inode struct {
	fs       *filesystem
	number   uint64
	kind     layer.Kind
	target   string
	endpoint transport.BoundEndpoint
	// refs counts those who use the file, and one more for as long as it has a name.
	refs    atomicbitops.Int64
	watches vfs.Watches
	// writer is the last process to have changed it since the last capture.
	writer atomic.Pointer[proctree.Writer]

	// fs.mu guards this group.

	// inLayer is set unless the file is as the image has it. Its directory is then in the layer too.
	inLayer bool
	// names lacks those in directories that are still unlisted.
	names []*dentry
	// link is the layer.Entry.Link of a file with several names.
	link uint64
	// recordedAs is a path that the file had at the last capture, if it was in the layer then.
	recordedAs string
	pipe       *pipe.VFSPipe
	xattrs     *memxattr.SimpleExtendedAttributes

	// mu guards the rest.
	mu             sync.Mutex
	mode, uid, gid uint32
	// links counts names. A directory has one, which tells programs that it does not count its subdirectories.
	links               uint32
	atime, mtime, ctime int64
	changed             bool
	// open is nil while nobody has the file open.
	open *openFile
	data
}

func (fs *filesystem) newInode(entry layer.Entry, identity control.Identity) *inode {
	i := &inode{
		fs: fs, number: identity.Number, kind: entry.Kind, target: entry.Target, link: entry.Link,
		mode: entry.Mode, uid: entry.UID, gid: entry.GID, links: identity.Links,
		atime: entry.ModTime, mtime: entry.ModTime, ctime: identity.Changed,
	}
	i.size, i.charged = uint64(entry.Size), int64(identity.Pages)
	i.refs.Store(1)
	return i
}

// recordedAt notes that the layer which the machine started with has this file at a path.
func (i *inode) recordedAt(path string) {
	i.inLayer, i.recordedAs = true, path
	i.base, i.unchanged = base{path: path, size: i.size, pages: i.charged}, i.size
}

func (i *inode) decRef(ctx context.Context) {
	if i.refs.Add(-1) != 0 {
		return
	}
	i.watches.HandleDeletion(ctx)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.size = 0
	i.dropBeyondEnd()

	i.fs.inodesMu.Lock()
	defer i.fs.inodesMu.Unlock()
	if _, was := i.fs.unlinked[i]; was {
		i.fs.unlinkedChanged = i.fs.unlinkedChanged || len(i.savedRuns) > 0
		delete(i.fs.unlinked, i)
	}
	delete(i.fs.changed, i)
	delete(i.fs.pinned, i)
}

// noteChange has the next capture send the file. The caller holds mu.
func (i *inode) noteChange() {
	if !i.changed {
		i.changed = true
		i.fs.addTo(&i.fs.changed, i)
	}
}

func (fs *filesystem) addTo(set *map[*inode]struct{}, i *inode) {
	fs.inodesMu.Lock()
	defer fs.inodesMu.Unlock()
	(*set)[i] = struct{}{}
}

// noteWrite is noteChange for a change of contents.
func (i *inode) noteWrite() {
	i.mtime = i.fs.now()
	i.ctime = i.mtime
	i.noteChange()
}

// addLinks changes the count of names, and the time of change even if that is by none.
func (i *inode) addLinks(count int32) (left uint32) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.links, i.ctime = i.links+uint32(count), i.fs.now()
	i.noteChange()
	return i.links
}

func (i *inode) owner() (linux.FileMode, auth.KUID, auth.KGID) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return linux.FileMode(typeOfKind[i.kind] | i.mode), auth.KUID(i.uid), auth.KGID(i.gid)
}

func (i *inode) permits(who *auth.Credentials, access vfs.AccessTypes) error {
	mode, uid, gid := i.owner()
	return vfs.GenericCheckPermissions(who, access, mode, uid, gid)
}

func (i *inode) stat() linux.Statx {
	i.mu.Lock()
	defer i.mu.Unlock()
	size, pages := i.size, uint64(i.charged)
	switch {
	case i.kind == layer.Dir:
		size, pages = hostarch.PageSize, 1
	case i.kind == layer.Symlink:
		size = uint64(len(i.target))
	case i.base.inImage:
		pages = uint64(pagesIn(size))
	}
	return linux.Statx{
		Mask: linux.STATX_BASIC_STATS, Blksize: hostarch.PageSize, DevMajor: linux.UNNAMED_MAJOR, DevMinor: i.fs.device,
		Ino: i.number, Mode: uint16(typeOfKind[i.kind] | i.mode), UID: i.uid, GID: i.gid, Nlink: i.links,
		Size: size, Blocks: pages * (hostarch.PageSize / 512),
		Atime: timestamp(i.atime), Mtime: timestamp(i.mtime), Ctime: timestamp(i.ctime),
	}
}

// timestamp rounds down, as times before 1970 need.
func timestamp(nanoseconds int64) linux.StatxTimestamp {
	seconds, rest := nanoseconds/1e9, nanoseconds%1e9
	if rest < 0 {
		seconds, rest = seconds-1, rest+1e9
	}
	return linux.StatxTimestamp{Sec: seconds, Nsec: uint32(rest)}
}
