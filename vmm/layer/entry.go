// Package layer tracks the writable layer that a sandbox has over its image.
//
// A Journal reports what changed in a virtual machine's layer, and can lay a
// recorded one out again. gVisor has a file system of its own, which reads a
// Tree. Both send the same entries, which Send and Receive carry between processes.
package layer

// Kind is the type of a file.
type Kind uint8

// The kinds of entry. Deleted means that nothing is at the path.
const (
	Deleted Kind = iota
	File
	Dir
	Symlink
	FIFO
	Socket
	Device
)

// Entry is the state of one path.
type Entry struct {
	// Path is absolute and clean, as the guest sees it. It need not be UTF-8.
	Path string
	Kind Kind
	// Mode holds the Unix permission, setuid, setgid and sticky bits.
	Mode     uint32
	UID, GID uint32
	// ModTime is in nanoseconds since 1970.
	ModTime int64
	Size    int64
	// Target is where a symlink points.
	Target string
	// Link is shared by all names of a hard-linked file, and is otherwise zero.
	Link uint64
	// From is the path that this file had at the previous capture, if it moved.
	From string
	// Original marks the image's version of a path. It is sent once, just
	// before the first change to that path.
	Original bool

	// Base, if set, makes the content a patch. The file is the first Kept bytes of the
	// one that the previous capture had at Base, then zeros, with the content written over both.
	Base string `cbor:"-"`
	Kept int64  `cbor:"-"`
}

// Content yields a regular file's data in ascending order. Holes are left out.
type Content interface {
	// Next returns the next run of data, valid until the following call, or io.EOF.
	Next() (offset int64, data []byte, err error)
}

// Sink takes entries, parents before their children. The content is nil
// unless the entry is a File. A capture also leaves it out for a file whose
// Link it has already sent.
type Sink func(Entry, Content) error

// Source feeds a set of entries to a sink.
type Source func(Sink) error
