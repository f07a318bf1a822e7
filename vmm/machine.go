// Package vmm defines what the recorder needs from a sandbox. The backends
// are in its subpackages, and vmmtest holds the suite that they all pass.
package vmm

import (
	"context"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/proctree"
)

// Machine is one running sandbox.
//
// A step is: run something through Guest, Capture, then Save. Those calls
// must not overlap. Done, Err and Close may be called at any time.
type Machine interface {
	// Guest talks to PID 1. The client reconnects by itself after a snapshot.
	Guest() *guest.Client

	// Resume starts a machine that was restored with Spec.Paused. Only Done, Err and Close may come before it.
	Resume(ctx context.Context) error

	// Capture stops the guest's processes and sends every file that changed
	// since the last capture to the sink. They stay stopped until Save
	// returns. After an error the machine must be closed.
	Capture(ctx context.Context, changes layer.Sink) (Activity, error)

	// Save snapshots the machine as Capture left it and lets it run again,
	// even if the snapshot fails. With whole set, no part may be relative to
	// an earlier snapshot. The caller may still be reading the previous
	// Snapshot, but not the one before that.
	Save(ctx context.Context, whole bool) (*Snapshot, error)

	// Done is closed once the machine has ended, and Err then says why.
	Done() <-chan struct{}
	Err() error

	// Close kills the machine and waits for it. Snapshots stay readable until released.
	Close() error
}

// Activity is what a capture found besides changed files.
type Activity struct {
	// State lists the guest's processes, ports and open files.
	State guest.State
	// Read lists the files read since the last capture, outside system directories.
	Read []string
	// Commands has the processes that started since the last capture. It is nil if the machine does not follow them.
	Commands *proctree.Tree
	// Writers has the process that changed each path, where that is known.
	Writers map[string]proctree.Writer
	// Notices say where the capture was less exact or less quick than usual.
	Notices []string
}
