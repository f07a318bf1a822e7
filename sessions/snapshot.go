package sessions

import (
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// SnapshotState says how much of the machine a step can bring back.
type SnapshotState string

// The states of a snapshot.
const (
	SnapshotPending SnapshotState = "pending" // memory is still being stored
	SnapshotFull    SnapshotState = "full"
	SnapshotRemote  SnapshotState = "remote" // memory is fetched when the step is restored
	SnapshotFiles   SnapshotState = "files"
	SnapshotNone    SnapshotState = "none"
)

// Snapshot lists a machine's stored state and what restoring it needs.
type Snapshot struct {
	// Parts are block maps in the store's memory packs.
	Parts map[string]blob.Blob `cbor:"Parts"`

	Backend string `cbor:"Backend"`
	// Tools maps a role, such as "runtime" or "guest", to the hash of its binary.
	Tools map[string]string `cbor:"Tools"`
	// CPU describes the processor that the memory was running on.
	CPU string `cbor:"CPU"`
	// ImageFiles are the open or mapped files of an image that can drift.
	ImageFiles []ImageFile `cbor:"ImageFiles,omitzero"`
	// Foreign is set if it came from another store, and nobody has vouched for it.
	Foreign bool `cbor:"Foreign,omitzero"`
}

// ImageFile identifies one version of a file in an image.
type ImageFile struct {
	_       struct{} `cbor:",toarray"`
	Path    string
	Size    int64
	ModTime int64
}

// ResumePoint is where a session's next machine starts, if not at its head.
type ResumePoint struct {
	Tree object.ID `cbor:"Tree"`
	// Snapshot is nil to boot afresh with only the files.
	Snapshot *Snapshot `cbor:"Snapshot"`
	// Read lists files that background work has read since the head.
	Read []string `cbor:"Read,omitzero"`
	// Requests lists what it has asked of the network.
	Requests []Request `cbor:"Requests,omitzero"`
	// Commands lists the processes that it has started.
	Commands []Command `cbor:"Commands,omitzero"`
	// Breaches and Notices are what the next step must tell of the time before the machine stopped.
	Breaches []Breach `cbor:"Breaches,omitzero"`
	Notices  []string `cbor:"Notices,omitzero"`
}

// Breach says that a sandbox ran into one of its limits.
type Breach struct {
	Limit string `cbor:"Limit"`
	// Killed names the program that was killed to make room, if one was.
	Killed string `cbor:"Killed,omitzero"`
}
