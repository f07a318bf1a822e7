package layerfs

import (
	gocontext "context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/state"

	"github.com/stepwind/stepwind/vmm/layer"
)

// A checkpoint takes all that can be reached from the kernel through the fields
// listed here. A directory's children are not among them, so that is just the files in
// use and the directories above. A snapshot keeps its runtime, so the lists may change freely.

func (*fileSystemType) saved() []any { return nil }

func (fs *filesystem) saved() []any {
	return []any{&fs.vfs, &fs.clock, &fs.device, &fs.root, &fs.usedPages, &fs.usedNames, &fs.lastNumber, &fs.pinned}
}

func (d *dentry) saved() []any { return []any{&d.vfs, &d.inode, &d.parent, &d.name, &d.overImage} }

func (i *inode) saved() []any {
	return []any{
		&i.fs, &i.number, &i.kind, &i.target, &i.endpoint, &i.refs, &i.watches, &i.inLayer, &i.names, &i.link, &i.pipe, &i.xattrs,
		&i.mode, &i.uid, &i.gid, &i.links, &i.atime, &i.mtime, &i.ctime, &i.open, &i.size, &i.charged, &i.savedRuns,
	}
}

func (f *openFile) saved() []any { return []any{&f.inode, &f.locks, &f.writers, &f.mappings, &f.users} }

func (fd *fileDescription) saved() []any { return []any{&fd.vfs, &fd.LockFD, &fd.file, &fd.offset} }

func (fd *dirDescription) saved() []any {
	return []any{&fd.vfs, &fd.LockFD, &fd.file, &fd.offset, &fd.entries}
}

func (*filesystem) PrepareSave(context.Context) error { return nil }
func (*filesystem) BeforeResume(context.Context)      {}

// CompleteRestore joins the files that were in use to the layer, as it was captured just before the checkpoint.
func (fs *filesystem) CompleteRestore(context.Context, vfs.CompleteRestoreOptions) error {
	if err := fs.start(); err != nil {
		return err
	}
	inodes := map[*inode]struct{}{}
	for _, d := range host.restored {
		inodes[d.inode] = struct{}{}
		if d.vfs.IsDead() {
			continue
		}
		d.unlisted = d.isDir() && d.inode.inLayer && recordable(d.path())
		if d.parent != nil {
			d.parent.setChild(d.name, d)
		}
	}
	host.restored = nil
	fs.root.each(func(d *dentry) {
		if !d.inode.inLayer {
			fs.fromImage = append(fs.fromImage, d)
		}
	})
	for i := range inodes {
		if err := i.findData(); err != nil {
			return err
		}
	}
	host.mounted.Store(fs)
	return restoreUnlinked(slices.Collect(maps.Keys(fs.unlinked)))
}

func (i *inode) findData() error {
	at := slices.IndexFunc(i.names, func(d *dentry) bool { return recordable(d.path()) })
	switch {
	case i.links == 0:
		if i.ownPagesOnly = true; i.kind == layer.File {
			i.fs.unlinked[i] = struct{}{}
		}
	case at < 0 && i.kind == layer.File:
		return fmt.Errorf("the file %.200q was in use, but lay too deep to be recorded", i.names[0].path())
	case at < 0:
	case i.inLayer:
		i.recordedAt(i.names[at].path())
		i.ownPagesOnly = i.open != nil && i.open.writers.Load() > 0
		if i.link != 0 {
			i.fs.linked[i.link] = i
		}
	default:
		i.base = base{path: i.names[at].path(), size: i.size, inImage: true}
		if i.kind == layer.File && i.open != nil {
			if _, err := i.open.piece(0); err != nil {
				return fmt.Errorf("open %q in the image: %w", i.base.path, err)
			}
		}
	}
	return nil
}

// The rest is the form in which gVisor wants those lists.

func init() {
	for _, kind := range []state.Type{&fileSystemType{}, &filesystem{}, &dentry{}, &inode{}, &openFile{}, &fileDescription{}, &dirDescription{}} {
		state.Register(kind)
	}
}

type savable interface{ saved() []any }

func fieldNames(v savable) (names []string) {
	for slot := range v.saved() {
		names = append(names, strconv.Itoa(slot))
	}
	return names
}

func save(v savable, sink state.Sink) {
	for slot, field := range v.saved() {
		sink.Save(slot, field)
	}
}

func load(v savable, source state.Source) {
	for slot, field := range v.saved() {
		source.Load(slot, field)
	}
}

func (*fileSystemType) StateTypeName() string                           { return "layerfs.fileSystemType" }
func (*fileSystemType) StateFields() []string                           { return fieldNames(&fileSystemType{}) }
func (t *fileSystemType) StateSave(s state.Sink)                        { save(t, s) }
func (t *fileSystemType) StateLoad(_ gocontext.Context, s state.Source) { load(t, s) }

func (*filesystem) StateTypeName() string                            { return "layerfs.filesystem" }
func (*filesystem) StateFields() []string                            { return fieldNames(&filesystem{}) }
func (fs *filesystem) StateSave(s state.Sink)                        { save(fs, s) }
func (fs *filesystem) StateLoad(_ gocontext.Context, s state.Source) { load(fs, s) }

func (*dentry) StateTypeName() string    { return "layerfs.dentry" }
func (*dentry) StateFields() []string    { return fieldNames(&dentry{}) }
func (d *dentry) StateSave(s state.Sink) { save(d, s) }
func (d *dentry) StateLoad(_ gocontext.Context, s state.Source) {
	load(d, s)
	host.restored = append(host.restored, d)
}

func (*inode) StateTypeName() string                           { return "layerfs.inode" }
func (*inode) StateFields() []string                           { return fieldNames(&inode{}) }
func (i *inode) StateSave(s state.Sink)                        { save(i, s) }
func (i *inode) StateLoad(_ gocontext.Context, s state.Source) { load(i, s) }

func (*openFile) StateTypeName() string                           { return "layerfs.openFile" }
func (*openFile) StateFields() []string                           { return fieldNames(&openFile{}) }
func (f *openFile) StateSave(s state.Sink)                        { save(f, s) }
func (f *openFile) StateLoad(_ gocontext.Context, s state.Source) { load(f, s) }

func (*fileDescription) StateTypeName() string                            { return "layerfs.fileDescription" }
func (*fileDescription) StateFields() []string                            { return fieldNames(&fileDescription{}) }
func (fd *fileDescription) StateSave(s state.Sink)                        { save(fd, s) }
func (fd *fileDescription) StateLoad(_ gocontext.Context, s state.Source) { load(fd, s) }

func (*dirDescription) StateTypeName() string                            { return "layerfs.dirDescription" }
func (*dirDescription) StateFields() []string                            { return fieldNames(&dirDescription{}) }
func (fd *dirDescription) StateSave(s state.Sink)                        { save(fd, s) }
func (fd *dirDescription) StateLoad(_ gocontext.Context, s state.Source) { load(fd, s) }
