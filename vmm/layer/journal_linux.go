package layer

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// Overlay says where the parts of a guest's file system are.
type Overlay struct {
	// Merged is the root of what the guest sees, and Image of the image alone.
	Merged, Image string
	// Uppers maps each overlay's mount point to its upper directory, which
	// starts empty. One point is "/", and no other lies inside a third.
	Uppers map[string]string
	// TrustClose takes the closing of a writable file for a write, which
	// catches mappings that came and went. It suits a guest that uses the
	// overlay directly, and not one that keeps files open on its own account.
	TrustClose bool
}

// Journal knows what is in the upper directories, and watches for changes, so
// that a capture looks only at paths that were touched.
//
// Call LayOut before mounting the overlays, and Watch before anything runs.
// NoteWrite and NoteRead may be called at any time; no other calls may overlap.
type Journal struct {
	overlay Overlay
	uppers  map[string]int
	// fixed holds the mount points and the directories that lead to them.
	fixed  map[string]bool
	image  int
	merged int

	mirror  mirror
	watcher *watcher
	buffer  []byte
	// unwatched directories are listed at every capture.
	unwatched map[string]bool
	notices   []string
}

// NewJournal opens the overlay's image and upper directories, for the life of the process.
func NewJournal(overlay Overlay) (j *Journal, err error) {
	j = &Journal{overlay: overlay, uppers: map[string]int{}, fixed: map[string]bool{}, merged: absent, mirror: newMirror(), unwatched: map[string]bool{}}
	if j.image, err = openTop(overlay.Image); err != nil {
		return nil, err
	}
	for point := range overlay.Uppers {
		// With the way to each mount point in the root's layer, a walk of that finds them all.
		if err := os.MkdirAll(overlay.Uppers["/"]+point, 0o755); err != nil {
			return nil, err
		}
		for ; point != "/"; point = path.Dir(point) {
			j.fixed[point] = true
		}
	}
	for point, dir := range overlay.Uppers {
		if j.uppers[point], err = openTop(dir); err != nil {
			return nil, err
		}
	}
	j.watcher, err = newWatcher()
	return j, err
}

func openTop(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return absent, fmt.Errorf("open %s: %w", dir, err)
	}
	return fd, nil
}

// Watch starts noting changes and reads.
func (j *Journal) Watch() (err error) {
	if j.merged, err = openTop(j.overlay.Merged); err != nil {
		return err
	}
	if err := j.watchTree(j.top(), j.mirror.root); err != nil {
		return err
	}
	j.watchImage()
	return nil
}

// NoteWrite tells of a file that may change with no event: one that is
// mapped, or that has gained a hard link, which could be written and removed.
func (j *Journal) NoteWrite(path string) { j.watcher.noteWrite(path) }

// NoteRead tells of a file that was read with no event.
func (j *Journal) NoteRead(path string) { j.watcher.noteRead(path) }

// NoteLink is NoteWrite for whichever file has this inode number in an upper directory.
func (j *Journal) NoteLink(inode uint64) { j.watcher.noteInode(inode) }

// Capture sends what changed since the last capture to the sink. Nothing may
// write to the overlay meanwhile. After an error the journal is of no more use.
func (j *Journal) Capture(sink Sink) (Report, error) {
	seen := j.watcher.take()
	report := Report{Read: j.readFiles(seen.read)}
	if seen.overflowed {
		j.notice("too much happened at once for the journal, so files were compared by their times; the list of files read may be incomplete")
	}

	dirty := &marks{}
	for name := range seen.written {
		dirty.at(j.mirror.nearest(name)).touched = true
	}
	for number := range seen.inodes {
		for _, name := range j.mirror.pathsOf(number) {
			dirty.at(name).touched = true
		}
	}
	for name := range j.unwatched {
		dirty.at(name).list = true
	}
	c := newCapture(j, sink)
	err := c.syncChildren(j.top(), j.mirror.root, dirty, scope{deep: seen.overflowed})
	// Other names of the files that changed have changed with them.
	if err == nil && len(c.siblings.children) > 0 {
		err = c.syncChildren(j.top(), j.mirror.root, c.siblings, scope{})
	}
	j.mirror.forgetUnnamed()
	report.Notices, j.notices = j.notices, nil
	return report, err
}

// readFiles keeps the paths that were regular files before this capture.
func (j *Journal) readFiles(read map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(read)), func(name string) bool {
		if n := j.mirror.find(name); n != nil {
			return n.kind != File
		}
		fd, err := unix.Openat2(j.image, name[1:], &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
		closeFD(fd)
		return err != nil
	})
}

func (j *Journal) notice(text string) {
	if !slices.Contains(j.notices, text) {
		j.notices = append(j.notices, text)
	}
}
