package vmm

import (
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/layer"
)

// ErrUnavailable is wrapped by errors that mean a backend cannot run on this host.
var ErrUnavailable = errors.New("backend unavailable")

// ErrAbsent is the ErrUnavailable of a host that lacks the backend's program or hardware. With any other, the backend is there but does not work.
var ErrAbsent = fmt.Errorf("%w", ErrUnavailable)

// Backend starts machines of one kind. It is safe for concurrent use.
type Backend interface {
	Info() Info

	// Probe reports quickly whether machines can run here. Its error wraps
	// ErrUnavailable and names the cure.
	Probe(ctx context.Context) error

	// Tools finds the files that a new machine would run on: "runtime",
	// "guest" and whatever else its snapshots would depend on.
	Tools(ctx context.Context, spec Spec) (Tools, error)

	// Boot starts a fresh machine with files laid over its image. The files
	// may be nil, and are not reported by the first Capture. The context
	// bounds the start, not the machine's life.
	Boot(ctx context.Context, spec Spec, files layer.Source) (Machine, error)

	// Restore continues from a snapshot, given the files captured with it. A
	// backend whose snapshots hold a disk has no need to read them.
	Restore(ctx context.Context, spec Spec, files layer.Source, parts PartSource) (Machine, error)
}

// Installer is a Backend that can download what it lacks. It is asked to only
// when the user has chosen it by name.
type Installer interface {
	// Install does nothing if Probe would succeed. Notify may be nil.
	Install(ctx context.Context, notify func(message string)) error
}

// KernelBooter is a Backend whose machines boot a Linux kernel.
type KernelBooter interface {
	// WithKernel returns the backend with the kernel at path in place of its own choice.
	WithKernel(path string) Backend
}

// Limited is a Backend that some hosts keep from enforcing every limit.
type Limited interface {
	// Unenforced has a sentence for each limit that would not hold here.
	Unenforced(ctx context.Context) ([]string, error)
}

// Info describes a backend, so that callers need not compare names.
type Info struct {
	Name string
	// Isolation says in a few words what separates the guest from the host.
	Isolation string
	// TraceSource is "host" or "guest": the side that observes file changes.
	TraceSource string
	// CopiesImage is set if machines run on a copy of the image, which cannot drift under them.
	CopiesImage bool
	// WholeSnapshots is set if no snapshot is ever relative to an earlier one.
	WholeSnapshots bool
}

// Tools maps a role to a host file. The recorder keeps a copy of each by
// hash, and hands the same bytes back when it restores a snapshot.
type Tools map[string]string

// The roles that every backend has.
const (
	ToolRuntime = "runtime"
	ToolGuest   = "guest"
)

// Spec describes a machine.
type Spec struct {
	Image *image.Image
	Tools Tools

	CPUs int
	// Memory and Disk are in bytes. Disk bounds the writable layer.
	Memory, Disk int64
	// Processes bounds processes and threads together, unless it is zero. The guest's Setup must repeat it.
	Processes int

	// Dir is an empty private directory for this machine. The caller removes
	// it once the machine is closed and its snapshots are released.
	Dir string
	// CacheDir outlives machines and is shared by all of a store's.
	CacheDir string

	// Files, if set, has the same files as the Source that Boot or Restore is given. A
	// backend may read them from it instead, when it needs them, until the machine is closed.
	Files layer.Tree
	// Patches lets captures send entries that have a Base.
	Patches bool

	// NoProcessTree boots a machine that follows no processes, to measure what that costs.
	NoProcessTree bool

	// Paused has Restore leave the machine stopped, until its Resume.
	Paused bool

	// Notify, if set, takes progress and notices meant for the user.
	Notify func(message string)
}
