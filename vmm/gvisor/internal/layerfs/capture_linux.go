package layerfs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/tasklog"
	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/layer"
)

// capture sends what has changed since the last one. With patches, a file that
// the last one had is sent as its differences.
func (fs *filesystem) capture(patches bool, stream *wire.Stream) error {
	changed, err := fs.takeChanged()
	if err != nil {
		return err
	}
	j := fs.journal
	fs.journal = newJournal()
	fs.captures.Add(1)

	s := sender{fs: fs, stream: stream, patches: patches, buffer: make([]byte, blockSize), formerly: map[*dentry]string{}, sentAs: map[*inode]string{}}
	for path, c := range j.changes {
		if c.before != nil && c.before != c.after {
			s.formerly[c.before] = path
		}
	}
	delete(j.changes, "/")
	for _, path := range slices.SortedFunc(maps.Keys(j.changes), layer.ComparePaths) {
		if err := s.send(path, j.changes[path]); err != nil {
			return fmt.Errorf("read %q: %w", path, err)
		}
	}
	if err := stream.End(); err != nil {
		return err
	}
	report := layer.Report{Read: slices.Sorted(maps.Keys(j.read)), Processes: tasklog.Take()}
	for path, c := range j.changes {
		report.NoteWriter(path, c.writer())
	}
	for _, i := range changed {
		i.captured(s.sentAs[i])
	}
	fs.forgetImage()

	if j.tooDeep {
		report.Notices = append(report.Notices, layer.TooDeepNotice)
	}
	return layer.SendReport(stream, report)
}

// takeChanged returns the inodes that have changed or moved, and puts all of their names in the journal.
func (fs *filesystem) takeChanged() ([]*inode, error) {
	fs.inodesMu.Lock()
	changed := fs.changed
	fs.changed = map[*inode]struct{}{}
	for i := range changed {
		if _, unlinked := fs.unlinked[i]; unlinked {
			fs.unlinkedChanged = true
		}
	}
	fs.inodesMu.Unlock()
	for _, c := range fs.journal.changes {
		for _, d := range []*dentry{c.before, c.after} {
			if d != nil {
				changed[d.inode] = struct{}{}
			}
		}
	}

	for i := range changed {
		if len(i.names) < int(i.stat().Nlink) { // nothing says where its other names are
			if err := fs.root.listStoredBelow(); err != nil {
				return nil, err
			}
			break
		}
	}
	for i := range changed {
		for _, d := range i.names {
			fs.journal.altered(d)
		}
	}
	return slices.Collect(maps.Keys(changed)), nil
}

// captured starts to measure changes from now. The path is empty if the file was not recorded.
func (i *inode) captured(path string) {
	i.recordedAs = path
	i.writer.Store(nil)
	i.mu.Lock()
	i.changed, i.unchanged, i.changedBlocks = false, i.size, nil
	f := i.open
	i.mu.Unlock()
	if f != nil {
		f.unmapAll() // so that the next write through a mapping is seen
	}
}

type sender struct {
	fs      *filesystem
	stream  *wire.Stream
	patches bool
	buffer  []byte
	// formerly has the last capture's path for each dentry that has left it.
	formerly map[*dentry]string
	// sentAs has the first name under which each inode has gone out.
	sentAs map[*inode]string
}

func (s sender) send(path string, c *change) error {
	if c.wasImage {
		if err := s.sendOriginal(path); err != nil {
			return err
		}
	}
	if c.after == nil {
		return s.sendEntry(control.Change{}, layer.Entry{Path: path}, nil)
	}
	i := c.after.inode
	entry, change := i.describe(path)
	if c.before == nil || c.before.inode != i {
		entry.From = cmp.Or(s.formerly[c.after], i.recordedAs)
	}
	_, again := s.sentAs[i]
	if !again {
		s.sentAs[i] = path
	}
	if again || i.kind != layer.File {
		return s.sendEntry(change, entry, nil)
	}
	f := i.acquire()
	defer f.release()
	content := &runs{file: f, buffer: s.buffer}
	if s.patches && i.recordedAs != "" {
		content.onlyChanges()
		change.Base, change.Kept = i.recordedAs, int64(content.kept)
	}
	return s.sendEntry(change, entry, content)
}

func (i *inode) describe(path string) (layer.Entry, control.Change) {
	i.mu.Lock()
	defer i.mu.Unlock()
	entry := layer.Entry{Path: path, Kind: i.kind, Mode: i.mode, UID: i.uid, GID: i.gid, ModTime: i.mtime, Size: int64(i.size), Target: i.target}
	if i.kind == layer.File && i.links > 1 {
		for i.link == 0 {
			i.link = rand.Uint64() // groups made in different branches must differ
		}
		entry.Link = i.link
	}
	identity := control.Identity{Number: i.number, Changed: i.ctime, Links: i.links, Pages: uint32(i.charged)}
	return entry, control.Change{Identity: identity}
}

// sendOriginal sends the image's version of a path.
func (s sender) sendOriginal(path string) error {
	entry, err := host.image.stat(path)
	if err != nil || entry.Kind == layer.Deleted {
		return err
	}
	if entry.Original = true; entry.Kind != layer.File {
		return s.sendEntry(control.Change{}, entry, nil)
	}
	f := s.fs.imageInode(entry).acquire()
	defer f.release()
	switch err := f.openInImage(); {
	case errors.Is(err, unix.EACCES): // the guest replaced a host file that neither it nor we may read
		entry.Size = 0
		return s.sendEntry(control.Change{}, entry, nil)
	case err != nil:
		return err
	}
	entry.Size = int64(f.inode.size)
	return s.sendEntry(control.Change{}, entry, &runs{file: f, buffer: s.buffer})
}

func (s sender) sendEntry(change control.Change, entry layer.Entry, content layer.Content) error {
	if err := s.stream.Queue(change); err != nil {
		return err
	}
	return layer.SendEntry(s.stream, entry, content)
}
