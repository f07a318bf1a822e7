// Package control is the protocol between the gVisor backend and the
// supervisor process that it starts for each machine.
//
// The supervisor's standard input and output are the guest's channel, its
// standard error is a log, and descriptor 3 is the connection for these calls.
// It exits, and takes the sandbox with it, when that connection ends.
package control

import "github.com/stepwind/stepwind/vmm/image"

// The first argument of the runtime binary, when it is run as a supervisor.
const (
	Supervise = "supervise"
	// AwaitIDs waits for a byte on descriptor 3, sent once the user namespace
	// has its IDs, and then runs again as Supervise to gain its capabilities.
	AwaitIDs = "await-ids"
)

// ConnFD is the supervisor's end of the connection.
const ConnFD = 3

// The operations, in the order in which they are first used.
const (
	// OpPrepare takes a Config and makes SnapshotDir.
	OpPrepare = "prepare"
	// OpHasLayerFS does nothing. A runtime that refuses it is from before the sandbox had
	// a file system of its own. It has its files laid out, and keeps a layer.Journal.
	OpHasLayerFS = "has-layerfs"
	// OpUnenforced returns a notice, once, for each limit that will not hold.
	OpUnenforced = "unenforced"
	// OpCreate makes the sandbox. For an older runtime, the files to lay out follow.
	OpCreate = "create"
	// OpStart takes the name of a snapshot to restore, or "" to boot.
	OpStart = "start"
	// OpPause takes true to pause the sandbox, and false to resume it.
	OpPause = "pause"
	// OpCapture is an older runtime's. It takes paths that may have changed unseen
	// and pauses the sandbox. It returns the changed files, then a layer.Report.
	OpCapture = "capture"
	// OpBreaches returns the limits run into since it was last called.
	OpBreaches = "breaches"
	// OpSave takes the name of a snapshot to write, and resumes the sandbox.
	OpSave = "save"
)

// SnapshotDir has a directory for each snapshot, in the supervisor's own mount namespace.
const SnapshotDir = "/tmp/snapshots"

// ImageDir has the bare image, mounted read-only in that namespace too.
const ImageDir = "/tmp/image"

// SnapshotFiles are the files that make up a snapshot.
var SnapshotFiles = []string{"checkpoint.img", "pages_meta.img", PagesFile}

// PagesFile holds the memory of the sandbox's programs.
const PagesFile = "pages.img"

// Config describes the sandbox.
type Config struct {
	Mounts []image.Mount
	Hidden []string
	// Guest is the path of the guest's binary.
	Guest string
	// Dir is a private directory on disk.
	Dir string

	CPUs         int
	Memory, Disk int64
	Processes    int

	NoProcessTree bool `cbor:",omitempty"`
}

// OutOfMemory is the last thing said by a supervisor that ends its sandbox for using too much.
const OutOfMemory = "the sandbox went over its memory limit"
