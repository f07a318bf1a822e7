package layerfs

import (
	"path"
	"slices"
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Everything in this file needs fs.mu.

// minForgetAt keeps a walk of a large image to a few tens of megabytes.
const minForgetAt = 30_000

// lookup returns a directory's child, or nil if it has none of that name.
func (d *dentry) lookup(name string) (*dentry, error) {
	if len(name) > linux.NAME_MAX {
		return nil, linuxerr.ENAMETOOLONG
	}
	if child := d.children[name]; child != nil {
		return child, nil
	}
	if err := d.listStored(); err != nil {
		return nil, err
	}
	if child, known := d.children[name]; known || !d.overImage {
		return child, nil
	}
	entry, err := host.image.stat(join(d.path(), name))
	if err != nil || entry.Kind == layer.Deleted {
		return nil, err
	}
	fs := d.inode.fs
	child := newDentry(fs.imageInode(entry))
	child.overImage = child.isDir()
	d.attach(name, child)
	fs.fromImage = append(fs.fromImage, child)
	return child, nil
}

// imageInode takes the time of the last write for that of the last change, which on the host says only when the image was unpacked.
func (fs *filesystem) imageInode(entry layer.Entry) *inode {
	i := fs.newInode(entry, control.Identity{Number: imageNumber(entry.Path), Changed: entry.ModTime, Links: 1})
	i.base = base{path: entry.Path, size: i.size, inImage: true}
	return i
}

// listStored adds a directory's recorded entries to its children, once. Until
// then neither it nor they have moved, so its path is the one that was recorded.
func (d *dentry) listStored() error {
	if !d.unlisted {
		return nil
	}
	dir := d.path()
	reply, _, err := host.stored.call(control.Request{Kind: control.AskList, Path: dir})
	if err != nil {
		return err
	}
	if d.overImage {
		original, _ := host.image.stat(dir) // what is closed to us is closed to the guest
		d.overImage = original.Kind == layer.Dir
	}
	for _, file := range reply.Files {
		name := path.Base(file.Path)
		if _, inUse := d.children[name]; inUse { // it came with the checkpoint
			continue
		}
		if file.Kind == layer.Deleted {
			d.setChild(strings.Clone(name), nil)
			continue
		}
		child := newDentry(d.inode.fs.storedInode(file))
		child.unlisted, child.overImage = child.isDir(), child.isDir() && d.overImage
		d.attach(name, child)
	}
	d.unlisted = false
	return nil
}

func (fs *filesystem) storedInode(file control.File) *inode {
	if i := fs.linked[file.Link]; i != nil {
		return i
	}
	i := fs.newInode(file.Entry, file.Identity)
	i.recordedAt(file.Path)
	if file.Link != 0 {
		fs.linked[file.Link] = i
	}
	return i
}

// listStoredBelow lists every recorded directory from d down.
func (d *dentry) listStoredBelow() error {
	if err := d.listStored(); err != nil {
		return err
	}
	for _, child := range d.children {
		if child != nil && child.isDir() {
			if err := child.listStoredBelow(); err != nil {
				return err
			}
		}
	}
	return nil
}

// entries returns all that a directory holds, in no order.
func (d *dentry) entries() (entries []vfs.Dirent, err error) {
	if err := d.listStored(); err != nil {
		return nil, err
	}
	for name, child := range d.children {
		if child != nil {
			entries = append(entries, vfs.Dirent{Name: name, Ino: child.inode.number, Type: linux.FileMode(typeOfKind[child.inode.kind]).DirentType()})
		}
	}
	if !d.overImage {
		return entries, nil
	}
	dir := d.path()
	err = host.image.list(dir, func(name string, dtype uint8) {
		if _, known := d.children[name]; !known {
			entries = append(entries, vfs.Dirent{Name: name, Ino: imageNumber(join(dir, name)), Type: dtype})
		}
	})
	return entries, err
}

// forgetImage drops what is known of the image's files that nobody uses. That bounds
// the memory that they take, and lets a change to the host's own files show.
func (fs *filesystem) forgetImage() {
	for n, d := range slices.Backward(fs.fromImage) {
		switch i := d.inode; {
		case i.inLayer || d.vfs.IsDead():
		case i.refs.Load() == 1 && len(d.children) == 0 && i.watches.Size() == 0:
			delete(d.parent.children, d.name)
		default:
			continue
		}
		fs.fromImage[n] = nil
	}
	fs.fromImage = slices.DeleteFunc(fs.fromImage, func(d *dentry) bool { return d == nil })
	fs.forgetAt = minForgetAt + 2*len(fs.fromImage)
}
