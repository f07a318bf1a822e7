package layerfs

import (
	"slices"
	"strings"
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// dirDescription is an open directory.
type dirDescription struct {
	vfs.DirectoryFileDescriptionDefaultImpl
	// Being one level further down, its defaults yield to those above.
	description

	mu     sync.Mutex
	offset int64
	// entries is the directory as it was when reading began, so that changes make the reader miss nothing.
	entries []vfs.Dirent
}

func (fd *dirDescription) IterDirents(_ context.Context, reader vfs.IterDirentsCallback) (err error) {
	fd.mu.Lock()
	defer fd.mu.Unlock()
	if fd.entries == nil {
		if fd.entries, err = dentryOf(fd.vfs.Dentry()).listing(); err != nil {
			return err
		}
	}
	for ; fd.offset < int64(len(fd.entries)); fd.offset++ {
		entry := fd.entries[fd.offset]
		entry.NextOff = fd.offset + 1
		if err := reader.Handle(entry); err != nil {
			return err
		}
	}
	return nil
}

// listing is sorted, so that a program meets the same order after a restore.
func (d *dentry) listing() ([]vfs.Dirent, error) {
	d.inode.fs.lock()
	defer d.inode.fs.mu.Unlock()
	if d.vfs.IsDead() {
		return nil, linuxerr.ENOENT
	}
	entries, err := d.entries()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b vfs.Dirent) int { return strings.Compare(a.Name, b.Name) })
	parent := d.parent
	if parent == nil {
		parent = d
	}
	return slices.Insert(entries, 0, vfs.Dirent{Name: ".", Type: linux.DT_DIR, Ino: d.inode.number}, vfs.Dirent{Name: "..", Type: linux.DT_DIR, Ino: parent.inode.number}), nil
}

func (fd *dirDescription) Seek(_ context.Context, offset int64, whence int32) (int64, error) {
	fd.mu.Lock()
	defer fd.mu.Unlock()
	if whence == linux.SEEK_CUR {
		offset += fd.offset
	}
	if offset < 0 || whence != linux.SEEK_CUR && whence != linux.SEEK_SET {
		return 0, linuxerr.EINVAL
	}
	if fd.offset = offset; offset == 0 {
		fd.entries = nil
	}
	return offset, nil
}
