package layer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// capture brings the mirror up to date and sends each difference.
type capture struct {
	*Journal
	sink  Sink
	round int
	// sent holds the files whose contents have gone out under some name.
	sent map[*inode]bool
	// siblings marks the other names of files that changed.
	siblings *marks
	marked   map[*inode]bool
}

// scope says how much of a directory to look at beyond its marks.
type scope struct {
	deep bool // everything below
	// hidden is set where an upper directory replaces the image's.
	hidden bool
}

var unmarked = &marks{}

func newCapture(j *Journal, sink Sink) *capture {
	j.mirror.root.round++
	return &capture{Journal: j, sink: sink, round: j.mirror.root.round, sent: map[*inode]bool{}, siblings: &marks{}, marked: map[*inode]bool{}}
}

func (c *capture) syncChildren(at place, dir *node, dirty *marks, s scope) (err error) {
	names := slices.Collect(maps.Keys(dirty.children))
	if s.deep || dirty.list {
		names, err = c.list(at.upper, slices.AppendSeq(names, maps.Keys(dir.children)))
		if err == nil && s.hidden {
			names, err = c.list(at.image, names)
		}
		if err != nil {
			return fmt.Errorf("list %q: %w", at.path, err)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if at.depth == MaxDepth || len(at.path)+1+len(name) > MaxPathLength {
			c.notice(TooDeepNotice)
			continue
		}
		child := dirty.children[name]
		if child == nil {
			child = unmarked
		}
		if err := c.sync(at, dir, name, child, s); err != nil {
			return err
		}
	}
	return nil
}

// sync handles one entry of a directory that is in the layer.
func (c *capture) sync(at place, dir *node, name string, dirty *marks, s scope) error {
	now, err := stat(c.upperOf(at, name))
	if err != nil {
		return fmt.Errorf("stat %q: %w", join(at.path, name), err)
	}
	n := dir.children[name]
	if now.kind == Deleted {
		// With no upper version the image's shows, unless something hides it.
		// A path that was ever in the layer never goes back to the image's.
		if n != nil || now.whiteout || s.hidden {
			return c.bury(at, dir, name)
		}
		return nil
	}

	if n == nil {
		if n, err = c.discover(at, dir, name); err != nil {
			return err
		}
	}
	replaced := n.inode == nil || n.inode.id != now.id
	holdsMore := len(n.children) > 0 || n.kind == Dir
	if replaced || n.stamp != now.stamp || dirty.touched && n.round != c.round {
		if err := c.update(at, n, now); err != nil {
			return err
		}
	}
	if now.kind != Dir {
		if replaced && holdsMore {
			return c.buryChildren(at, n)
		}
		return nil
	}

	if s.deep = s.deep || replaced; !s.deep && !dirty.list && len(dirty.children) == 0 {
		return nil
	}
	inside, err := c.enter(at, name)
	if err != nil {
		return err
	}
	defer inside.leave()
	if s.deep || c.unwatched[inside.path] {
		c.watchDir(inside)
	}
	s.hidden = s.hidden || replaced && inside.image != absent && isOpaque(inside.upper)
	return c.syncChildren(inside, n, dirty, s)
}

// discover adds a path to the mirror as the image has it, and sends that version.
func (c *capture) discover(at place, dir *node, name string) (*node, error) {
	original, err := stat(at.image, name)
	if err != nil {
		return nil, fmt.Errorf("stat %q in the image: %w", join(at.path, name), err)
	}
	n := dir.add(name)
	if n.kind, n.inImage = original.kind, original.kind != Deleted; !n.inImage {
		return n, nil
	}
	entry := original.entry(join(at.path, name))
	entry.Original = true
	err = c.send(entry, at.image, name, true)
	if errors.Is(err, unix.EACCES) {
		// The guest replaced a host file that neither it nor we may read.
		entry.Size = 0
		err = c.sink(entry, nil)
	}
	return n, err
}

// update sends a path's upper version.
func (c *capture) update(at place, n *node, now status) error {
	c.markSiblings(n.inode)
	entry := now.entry(join(at.path, n.name))
	entry.From = c.mirror.bind(n, now)
	n.round = c.round
	c.markSiblings(n.inode)

	withContent := true
	if now.kind == File && now.links > 1 {
		entry.Link = n.inode.linkID()
		withContent, c.sent[n.inode] = !c.sent[n.inode], true
	}
	dir, name := c.upperOf(at, n.name)
	return c.send(entry, dir, name, withContent)
}

func (c *capture) markSiblings(file *inode) {
	if file == nil || len(file.names) < 2 || c.marked[file] {
		return
	}
	c.marked[file] = true
	for _, n := range file.names {
		c.siblings.at(n.path()).touched = true
	}
}

// bury sends the deletion of a path and of everything below it.
func (c *capture) bury(at place, dir *node, name string) (err error) {
	n := dir.children[name]
	if n == nil {
		if n, err = c.discover(at, dir, name); err != nil {
			return err
		}
	}
	if was := n.kind; was != Deleted {
		c.markSiblings(n.inode)
		c.mirror.unbind(n)
		n.kind = Deleted
		if err := c.sink(Entry{Path: join(at.path, name)}, nil); err != nil {
			return err
		}
		if was == Dir {
			if err := c.buryChildren(at, n); err != nil {
				return err
			}
		}
	}
	if !n.inImage {
		delete(dir.children, name)
	}
	return nil
}

func (c *capture) buryChildren(at place, n *node) error {
	inside := place{path: join(at.path, n.name), depth: at.depth + 1, upper: absent, merged: absent}
	delete(c.unwatched, inside.path)
	inside.image, _ = openDir(at.image, n.name) // the guest cannot have emptied what we cannot open
	defer inside.leave()
	names, err := c.list(inside.image, slices.Collect(maps.Keys(n.children)))
	if err != nil {
		return fmt.Errorf("list %q in the image: %w", inside.path, err)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := c.bury(inside, n, name); err != nil {
			return err
		}
	}
	return nil
}

func (s status) entry(path string) Entry {
	entry := Entry{Path: path, Kind: s.kind, Mode: s.mode, UID: s.uid, GID: s.gid, ModTime: s.stamp.modified}
	if s.kind == File {
		entry.Size = s.stamp.size
	}
	return entry
}

// send completes an entry from the file that it describes, and passes it on.
func (c *capture) send(entry Entry, dir int, name string, withContent bool) error {
	switch {
	case entry.Kind == Symlink:
		n, err := unix.Readlinkat(dir, name, c.scratch())
		if err != nil {
			return fmt.Errorf("read the link %q: %w", entry.Path, err)
		}
		entry.Target = string(c.buffer[:n])
	case entry.Kind == File && withContent:
		content := &fileContent{fd: absent, size: entry.Size, buffer: c.scratch()}
		if entry.Size > 0 {
			var err error
			if content.fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
				return fmt.Errorf("open %q: %w", entry.Path, err)
			}
			defer closeFD(content.fd)
		}
		return c.sink(entry, content)
	}
	return c.sink(entry, nil)
}
