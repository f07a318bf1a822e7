package firecracker

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/kvm"
	"github.com/stepwind/stepwind/vmm/internal/microvm"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Options configure a Backend.
type Options struct {
	// Kernel is the path of the kernel to boot. If it is empty, an installed one is found.
	Kernel string
	// Downloads is the directory in which Install keeps what it fetches.
	Downloads string
}

// Backend starts Firecracker microVMs.
type Backend struct {
	kernel microvm.Kernel
	driver microvm.Driver
}

// New returns the backend. It looks at the host only when it is used.
func New(options Options) *Backend {
	drivers := []string{"virtio_mmio", "vmw_vsock_virtio_transport"}
	return &Backend{kernel: microvm.Kernel{Path: options.Kernel, Downloads: options.Downloads, Drivers: drivers}, driver: newDriver()}
}

// Info implements vmm.Backend.
func (*Backend) Info() vmm.Info {
	return vmm.Info{Name: "firecracker", Isolation: "microVM with its own kernel", TraceSource: "guest", CopiesImage: true}
}

// WithKernel implements vmm.KernelBooter.
func (b *Backend) WithKernel(path string) vmm.Backend {
	other := *b
	other.kernel.Path = path
	return &other
}

// Probe implements vmm.Backend.
func (b *Backend) Probe(ctx context.Context) error {
	if err := probeKVM(); err != nil {
		return err
	}
	if _, err := b.runtime(ctx); err != nil {
		return err
	}
	return b.kernel.Probe()
}

func probeKVM() error {
	if err := kvm.Probe(); err != nil {
		return fmt.Errorf("%w: %w", vmm.ErrAbsent, err)
	}
	return nil
}

// Install implements vmm.Installer. It downloads nothing on a host where KVM does not work.
func (b *Backend) Install(ctx context.Context, notify func(string)) error {
	if err := probeKVM(); err != nil {
		return err
	}
	if _, err := b.runtime(ctx); err != nil {
		if err := downloadRelease(ctx, b.downloaded(), notify); err != nil {
			return err
		}
	}
	return b.kernel.Install(ctx, notify)
}

func (b *Backend) downloaded() string {
	return filepath.Join(b.kernel.Downloads, "firecracker-"+release)
}

// runtime finds a Firecracker that is fit for use: the one on PATH, or else the one that was downloaded.
func (b *Backend) runtime(ctx context.Context) (string, error) {
	class, problem := vmm.ErrAbsent, "firecracker is not on PATH"
	for _, name := range []string{"firecracker", b.downloaded()} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if _, err = checkVersion(ctx, path); err == nil {
			return path, nil
		}
		class, problem = vmm.ErrUnavailable, err.Error()
	}
	return "", fmt.Errorf("%w: %s; choose --backend firecracker to download %s", class, problem, release)
}

// Tools implements vmm.Backend.
func (b *Backend) Tools(ctx context.Context, spec vmm.Spec) (vmm.Tools, error) {
	runtime, err := b.runtime(ctx)
	if err != nil {
		return nil, err
	}
	tools, err := b.kernel.Tools(ctx, spec)
	if err != nil {
		return nil, err
	}
	tools[vmm.ToolRuntime] = runtime
	return tools, nil
}

// Boot implements vmm.Backend.
func (b *Backend) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	if err := probeKVM(); err != nil {
		return nil, err
	}
	return microvm.Boot(ctx, b.driver, spec, files)
}

// Restore implements vmm.Backend.
func (b *Backend) Restore(ctx context.Context, spec vmm.Spec, _ layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	if err := probeKVM(); err != nil {
		return nil, err
	}
	return microvm.Restore(ctx, b.driver, spec, parts)
}
