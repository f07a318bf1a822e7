// Package microvm is what the Firecracker and QEMU backends share: the disks,
// the guest's start-up, and the order of capture, snapshot and restore. A
// backend adds only a Driver for its monitor.
package microvm

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/helper"
	"github.com/stepwind/stepwind/vmm/kernel"
)

// The roles that a virtual machine's tools have, besides the runtime and the guest.
const (
	ToolKernel  = "kernel"
	ToolModules = "modules"
)

// Driver starts one kind of monitor.
type Driver interface {
	// Identify describes the monitor and the hardware that it would give a new machine.
	Identify(ctx context.Context, spec vmm.Spec) (Hardware, error)
	// Start returns a machine that is booting, or loaded and paused. It has
	// RootDrive and WritableDrive, in that order, from the spec's directory.
	Start(ctx context.Context, launch Launch) (Monitor, error)
}

// Hardware holds what a driver needs to know to load a snapshot, or to refuse to.
type Hardware map[string]string

// Launch says what to start.
type Launch struct {
	Spec     vmm.Spec
	Hardware Hardware
	// Snapshot is what to load. If it is nil, the kernel boots with Initramfs and Args.
	Snapshot        vmm.PartSource
	Initramfs, Args string
}

// Monitor controls a running machine. Its calls take no context, because
// abandoning one would leave the machine in a state that nobody knows.
type Monitor interface {
	Process() *Process
	// Dial opens a connection to the guest.
	Dial(ctx context.Context) (io.ReadWriteCloser, error)
	// Snapshot pauses the machine and returns PartMemory and PartDevices. Even
	// after an error, Resume must follow, and the next snapshot must be whole.
	Snapshot(whole bool) ([]vmm.Part, error)
	// Resume does nothing to a machine that is running.
	Resume() error
	// Close kills the process and frees what it used.
	Close()
}

// Kernel says which kernel a backend's machines boot.
type Kernel struct {
	// Path is the user's choice, if any, and Downloads is where a fetched one is kept.
	Path, Downloads string
	// Drivers are those of the monitor's devices.
	Drivers []string
}

// Find returns the kernel's file. Its error wraps vmm.ErrUnavailable if none with the drivers is installed.
func (k Kernel) Find() (string, error) {
	if k.Path != "" {
		return k.Path, nil
	}
	path, err := kernel.FindWith(k.Downloads, k.modules())
	if err != nil {
		return "", fmt.Errorf("%w: %w; name one with --kernel, or choose this backend with --backend to download Debian's", vmm.ErrUnavailable, err)
	}
	return path, nil
}

func (k Kernel) modules() []string {
	return slices.Concat(k.Drivers, []string{"virtio_blk", "ext4", "overlay"})
}

// Probe says whether there is a kernel with the drivers that a guest needs.
func (k Kernel) Probe() error {
	if k.Path == "" {
		_, err := k.Find()
		return err
	}
	_, err := os.Stat(k.Path)
	if err == nil {
		err = kernel.Check(k.Path, k.modules())
	}
	if err != nil {
		return fmt.Errorf("%w: %w; choose another with --kernel", vmm.ErrUnavailable, err)
	}
	return nil
}

// Install downloads a kernel unless one is named, or there is one with the drivers.
func (k Kernel) Install(ctx context.Context, notify func(string)) error {
	if _, err := k.Find(); err == nil {
		return nil
	}
	return kernel.Download(ctx, k.Downloads, notify)
}

// Tools prepares the kernel and its modules.
func (k Kernel) Tools(ctx context.Context, spec vmm.Spec) (vmm.Tools, error) {
	guest, err := helper.Find(helper.Guest)
	if err != nil {
		return nil, err
	}
	path, err := k.Find()
	if err != nil {
		return nil, err
	}
	prepared, err := kernel.Prepare(ctx, path, k.modules(), spec.CacheDir)
	if err != nil {
		return nil, err
	}
	return vmm.Tools{vmm.ToolGuest: guest, ToolKernel: prepared.Image, ToolModules: prepared.Modules}, nil
}
