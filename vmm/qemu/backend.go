// Package qemu runs sandboxes as QEMU virtual machines, under KVM, HVF or plain emulation.
//
// It boots the same kernel, disks and guest as the firecracker package.
package qemu

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os/exec"
	"runtime"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/microvm"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Options configure a Backend.
type Options struct {
	// Kernel is the path of the kernel to boot. If it is empty, an installed one is found.
	Kernel string
	// Downloads is the directory in which Install keeps what it fetches.
	Downloads string
	// EmulateKVM gives the guest a working /dev/kvm of its own, on an emulated
	// AMD CPU. It needs an x86-64 host and a kernel with kvm_amd.
	EmulateKVM bool
}

// Backend starts QEMU machines.
type Backend struct {
	kernel microvm.Kernel
	driver driver
}

// New returns the backend. It looks at the host only when it is used.
func New(options Options) *Backend {
	drivers := []string{"virtio_pci", "virtio_console"}
	if options.EmulateKVM {
		drivers = append(drivers, "kvm_amd")
	}
	return &Backend{microvm.Kernel{Path: options.Kernel, Downloads: options.Downloads, Drivers: drivers}, driver{options.EmulateKVM}}
}

// Info implements vmm.Backend.
func (b *Backend) Info() vmm.Info {
	isolation := "VM with its own kernel"
	if b.driver.accelerator() == emulation {
		isolation = "emulated VM with its own kernel (slow)"
	}
	return vmm.Info{Name: "qemu", Isolation: isolation, TraceSource: "guest", CopiesImage: true}
}

// WithKernel implements vmm.KernelBooter.
func (b *Backend) WithKernel(path string) vmm.Backend {
	other := *b
	other.kernel.Path = path
	return &other
}

// Probe implements vmm.Backend.
func (b *Backend) Probe(context.Context) error {
	if _, err := findQEMU(); err != nil {
		return err
	}
	return b.kernel.Probe()
}

// Install implements vmm.Installer. It fetches a kernel; QEMU is left to the package manager.
func (b *Backend) Install(ctx context.Context, notify func(string)) error {
	if _, err := findQEMU(); err != nil {
		return err
	}
	return b.kernel.Install(ctx, notify)
}

func findQEMU() (string, error) {
	path, err := exec.LookPath(host.program)
	if err == nil {
		return path, nil
	}
	cure := "install it (`sudo apt install " + host.debianPackage + "` on Debian and Ubuntu)"
	if runtime.GOOS == "darwin" {
		cure = "run `brew install qemu`"
	}
	return "", fmt.Errorf("%w: %s is not on PATH; %s", vmm.ErrAbsent, host.program, cure)
}

// Tools implements vmm.Backend. It names no runtime, since a copy of QEMU does not run apart
// from its libraries and firmware. Snapshots name a versioned machine type, which later QEMUs keep.
func (b *Backend) Tools(ctx context.Context, spec vmm.Spec) (vmm.Tools, error) {
	tools, err := b.kernel.Tools(ctx, spec)
	if err == nil && lacksPVH(tools[microvm.ToolKernel]) {
		tools[microvm.ToolKernel], err = b.kernel.Find()
	}
	return tools, err
}

// lacksPVH reports whether a kernel is ELF without the entry point by which
// QEMU starts those. Such a kernel has to unpack itself.
func lacksPVH(path string) bool {
	f, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	notes := f.Section(".notes")
	if notes == nil {
		return true
	}
	data, _ := notes.Data()
	return !bytes.Contains(data, []byte("\x12\x00\x00\x00Xen\x00")) // XEN_ELFNOTE_PHYS32_ENTRY
}

// Boot implements vmm.Backend.
func (b *Backend) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	return microvm.Boot(ctx, b.driver, spec, files)
}

// Restore implements vmm.Backend.
func (b *Backend) Restore(ctx context.Context, spec vmm.Spec, _ layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	return microvm.Restore(ctx, b.driver, spec, parts)
}
