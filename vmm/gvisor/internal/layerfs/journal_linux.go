package layerfs

import (
	"slices"
	"strings"

	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/proctree"
)

// These bound the reads that one capture reports.
const (
	maxReads     = 1 << 19
	maxReadBytes = 64 << 20
)

// journal notes, by path, what has happened since the last capture. It needs fs.mu.
type journal struct {
	changes map[string]*change
	// tooDeep is set if a path was left out for its depth or length.
	tooDeep bool
	// actor is the process that is changing names.
	actor *proctree.Writer

	read      map[string]struct{}
	readBytes int
}

// change says what a path led to at the last capture, and what it does now. Either may be nil.
type change struct {
	before, after *dentry
	// wasImage is set if this is the first change to one of the image's paths.
	wasImage bool
	// namer is the last process to have added or removed the name.
	namer *proctree.Writer
}

func newJournal() journal {
	return journal{changes: map[string]*change{}, read: map[string]struct{}{}}
}

func recordable(path string) bool {
	return len(path) <= layer.MaxPathLength && strings.Count(path, "/") <= layer.MaxDepth
}

// note records that d's path, which led to before, now leads to after.
func (j *journal) note(d, before, after *dentry) {
	path := d.path()
	if !recordable(path) {
		j.tooDeep = true
		return
	}
	c := j.changes[path]
	if c == nil {
		c = &change{before: before, wasImage: before != nil && !before.inode.inLayer}
		j.changes[path] = c
	}
	if before != after {
		c.namer = j.actor
	}
	if c.after = after; c.before == nil && c.after == nil {
		delete(j.changes, path)
	}
}

func (j *journal) added(d *dentry)   { j.note(d, nil, d) }
func (j *journal) altered(d *dentry) { j.note(d, d, d) }
func (j *journal) removed(d *dentry) { j.note(d, d, nil) }

// wasRead notes a read, if the path had a regular file at the last capture.
func (j *journal) wasRead(d *dentry) {
	path := d.path()
	if d.vfs.IsDead() || layer.IsSystemPath(path) || !recordable(path) || len(j.read) == maxReads || j.readBytes > maxReadBytes {
		return
	}
	if slices.ContainsFunc(host.Untraced, func(dir string) bool { return strings.HasPrefix(path, dir+"/") }) {
		return
	}
	if c := j.changes[path]; c != nil && (c.before == nil || c.before.inode.kind != layer.File) {
		return
	}
	if _, known := j.read[path]; !known {
		j.read[path], j.readBytes = struct{}{}, j.readBytes+len(path)
	}
}
