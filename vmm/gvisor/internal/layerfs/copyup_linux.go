package layerfs

import (
	"gvisor.dev/gvisor/pkg/errors/linuxerr"

	"github.com/stepwind/stepwind/vmm/layer"
)

func (d *dentry) lockAndCopyUp(withData bool) error {
	d.inode.fs.lock()
	defer d.inode.fs.mu.Unlock()
	return d.copyUp(withData)
}

// copyUp comes before any change to a file or to what is in a directory. It brings one of the
// image's files into the layer, with the directories above it. Without its data, a regular
// file is left empty. The caller holds fs.mu.
func (d *dentry) copyUp(withData bool) error {
	i, fs := d.inode, d.inode.fs
	if i.inLayer {
		return d.listStored()
	}
	named := !d.vfs.IsDead()
	if named {
		if err := d.parent.copyUp(true); err != nil {
			return err
		}
	}
	if i.kind == layer.File {
		f := i.acquire()
		defer f.release()
		if err := f.copyFromImage(withData); err != nil {
			return err
		}
	}
	if named {
		fs.journal.altered(d)
		fs.usedNames.Add(1) // even past the limit, so that a full disk can still be emptied
	}
	i.inLayer = true
	return nil
}

// copyUpAll is copyUp for a file that is about to move, with all that is below it.
func (d *dentry) copyUpAll() error {
	if err := d.copyUp(true); err != nil || !d.isDir() {
		return err
	}
	entries, err := d.entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child, err := d.lookup(entry.Name)
		if err == nil && child != nil {
			if !child.inode.inLayer && d.inode.fs.freeNames() == 0 {
				return linuxerr.ENOSPC
			}
			err = child.copyUpAll()
		}
		if err != nil {
			return err
		}
	}
	d.overImage = false
	return nil
}
