package control

import "github.com/stepwind/stepwind/vmm/layer"

// The supervisor hands these two sockets on to the sandbox's file system, in gVisor's kernel.
const (
	// RequestsFD carries a Request from there, and its Replies, as datagrams. A descriptor may come with a Reply.
	RequestsFD = 4
	// CallsFD carries the calls below to it.
	CallsFD = 5
)

// These calls need the sandbox to be paused.
const (
	// OpChanges takes whether files may be sent as patches. It returns a Change
	// and an entry for each path that has changed, then a layer.Report.
	OpChanges = "changes"
	// OpUnlinked returns whether the data of the files that are in use but have no name differs from
	// what it last sent. It takes true to have that so anyway. If it is so, the data follows.
	OpUnlinked = "unlinked"
)

const (
	// MaxMessage bounds a datagram.
	MaxMessage = 96 << 10
	// PieceSize is how much of a recorded file is fetched at once.
	PieceSize = 4 << 20
	// DiskPerName is how much of the disk's limit allows one more file.
	DiskPerName = 2048
	// RootNumber is the root's inode number. A booted layer's files have those that follow.
	RootNumber = 2
)

// What a Request may ask about the layer that the machine started with.
const (
	// AskUsage is for Pages and Names.
	AskUsage = iota
	// AskList is for the Files in a directory.
	AskList
	// AskPiece is for a descriptor of the piece of a file that starts at an offset.
	AskPiece
	// AskData is for the first Offset, from one on, that is not in a hole.
	AskData
	// AskUnlinked is for a descriptor of what OpUnlinked sent for the snapshot being restored.
	AskUnlinked
)

// Request is a question from the sandbox's file system.
type Request struct {
	Kind   int
	Path   string
	Offset int64
}

// Reply answers a Request.
type Reply struct {
	Files []File
	// More is set if another Reply follows, with more Files.
	More         bool
	Offset       int64
	Pages, Names int64
}

// Identity is what a program can see of a file, and a recorded tree does not hold.
type Identity struct {
	_ struct{} `cbor:",toarray"`
	// Number is the inode number.
	Number uint64
	// Changed is the ctime, in nanoseconds since 1970.
	Changed int64
	Links   uint32
	// Pages is how much of the disk the file takes.
	Pages uint32
}

// File is a recorded entry.
type File struct {
	_ struct{} `cbor:",toarray"`
	layer.Entry
	Identity Identity
}

// Change is what comes with an entry of a capture. Base and Kept are the entry's.
type Change struct {
	_        struct{} `cbor:",toarray"`
	Identity Identity
	Base     string
	Kept     int64
}
