package microvm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/cached"
	"github.com/stepwind/stepwind/vmm/internal/ext4"
	"github.com/stepwind/stepwind/vmm/kernel"
	"github.com/stepwind/stepwind/vmm/layer"
)

const (
	minMemory = 128 << 20
	maxCPUs   = 32

	// startTimeout allows for an emulator inside an emulator, on a busy host.
	startTimeout = 5 * time.Minute

	kernelArgs = "console=ttyS0 quiet panic=-1 cryptomgr.notests nowatchdog rcupdate.rcu_cpu_stall_suppress=1 " +
		// Both keep snapshots small: huge pages are dirtied whole, and freed pages become zeros.
		"transparent_hugepage=never init_on_free=1"
)

// manifest is the part of a snapshot that says what machine the other parts belong in.
type manifest struct {
	Root     rootDisk `json:"root"`
	CPUs     int      `json:"cpus"`
	Memory   int64    `json:"memory"`
	Disk     int64    `json:"disk"`
	Hardware Hardware `json:"hardware"`
	// AskedCPUs is set if the host had fewer.
	AskedCPUs int `json:"asked_cpus,omitempty"`
}

// sizeOf returns a manifest with only the size that a spec asks for.
func sizeOf(spec vmm.Spec) manifest {
	// Monitors count memory in MiB, and ask for an even number on some hosts.
	return manifest{CPUs: max(spec.CPUs, 1), Memory: spec.Memory &^ (2<<20 - 1), Disk: spec.Disk &^ (vmm.PageSize - 1)}
}

// checkSize refuses a spec that asks for another size than the snapshot has.
func (m manifest) checkSize(spec vmm.Spec) error {
	asked := sizeOf(spec)
	sameCPUs := asked.CPUs == m.AskedCPUs || asked.CPUs == m.CPUs || min(asked.CPUs, runtime.NumCPU()) == m.CPUs
	if !sameCPUs || asked.Memory != m.Memory || asked.Disk != m.Disk {
		return fmt.Errorf("a virtual machine keeps the size that it booted with, which was --cpus %d --memory %dM --disk %dM", m.CPUs, m.Memory>>20, m.Disk>>20)
	}
	return nil
}

func describe(ctx context.Context, driver Driver, spec vmm.Spec) (m manifest, err error) {
	m = sizeOf(spec)
	switch {
	case m.Memory < minMemory:
		return m, fmt.Errorf("a virtual machine needs --memory %dM or more", minMemory>>20)
	case m.CPUs > maxCPUs:
		return m, fmt.Errorf("a virtual machine takes --cpus %d at most", maxCPUs)
	case m.Disk < ext4.MinSize || m.Disk > ext4.MaxSize:
		return m, fmt.Errorf("a virtual machine takes a --disk from %dM to %dG", ext4.MinSize>>20, int64(ext4.MaxSize>>30))
	}
	// Virtual CPUs that take turns on a real one spend their time waiting for each other.
	if host := runtime.NumCPU(); m.CPUs > host {
		notify(spec, fmt.Sprintf("the machine gets %d of the %d CPUs asked for, as this host has no more", host, m.CPUs))
		m.CPUs, m.AskedCPUs = host, m.CPUs
	}
	if m.Hardware, err = driver.Identify(ctx, spec); err == nil {
		m.Root, err = currentDisk(ctx, spec)
	}
	return m, err
}

// Boot starts a fresh machine with files laid over its image. The kernel
// really boots only the first time; machines start from a snapshot of that.
func Boot(ctx context.Context, driver Driver, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	description, err := describe(ctx, driver, spec)
	if err != nil {
		return nil, err
	}
	booted, err := bootedPath(spec, description)
	if err != nil {
		return nil, err
	}

	var m *machine
	for fresh := false; m == nil; {
		err := cached.Dir(ctx, string(booted), func(dir string) error {
			fresh = true
			cached.Trim(filepath.Dir(dir), bootedSuffix, keptBooted-1)
			return bootKernel(ctx, driver, spec, description, dir)
		})
		if err != nil {
			return nil, err
		}
		cached.Touch(string(booted))
		if m, err = load(ctx, driver, spec, description, booted); err == nil {
			break
		}
		if fresh || ctx.Err() != nil {
			return nil, err
		}
		notify(spec, "the cached booted snapshot does not load, so it is made again")
		if err := os.RemoveAll(string(booted)); err != nil {
			return nil, err
		}
	}
	if err := m.mount(ctx, files, spec.NoProcessTree); err != nil {
		return nil, m.abandon(fmt.Errorf("mounting the guest's files: %w", err))
	}
	return m, nil
}

// bootKernel boots a machine, and leaves a snapshot of it in dir.
func bootKernel(ctx context.Context, driver Driver, spec vmm.Spec, description manifest, dir string) error {
	notify(spec, "booting the kernel, for this and later sessions")
	initramfs, err := MemoryFile(spec.Dir)
	if err != nil {
		return err
	}
	defer initramfs.Close()
	if err := kernel.WriteInitramfs(initramfs, spec.Tools[vmm.ToolGuest], spec.Tools[ToolModules]); err != nil {
		return err
	}
	launch := Launch{Spec: spec, Initramfs: PathOf(initramfs), Args: kernelArgs}
	m, err := start(ctx, driver, launch, description, func(f *os.File) error { return ext4.Format(f, description.Disk) })
	if err != nil {
		return err
	}
	defer m.Close()
	parts, err := m.snapshot(true)
	if err != nil {
		return m.abandon(err)
	}
	defer ReleaseParts(parts...)
	return writeBooted(dir, parts)
}

// Restore continues from a snapshot.
func Restore(ctx context.Context, driver Driver, spec vmm.Spec, parts vmm.PartSource) (vmm.Machine, error) {
	var description manifest
	data, err := ReadPart(ctx, parts, partManifest)
	if err == nil {
		err = json.Unmarshal(data, &description)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the snapshot's manifest: %w", err)
	}
	if err := cmp.Or(description.checkSize(spec), description.Hardware.checkProcessor(HostProcessor())); err != nil {
		return nil, err
	}
	if err := description.Root.ensure(ctx, spec); err != nil {
		return nil, err
	}
	m, err := load(ctx, driver, spec, description, parts)
	if err != nil {
		return nil, err
	}
	m.stored = true
	return m, nil
}

func load(ctx context.Context, driver Driver, spec vmm.Spec, description manifest, parts vmm.PartSource) (*machine, error) {
	return start(ctx, driver, Launch{Spec: spec, Snapshot: parts}, description,
		func(f *os.File) error { return CopyPart(ctx, parts, partDisk, f) })
}

// start returns once the guest runs, unless the spec has it paused.
func start(ctx context.Context, driver Driver, launch Launch, description manifest, fillDrive func(*os.File) error) (*machine, error) {
	launch.Hardware, launch.Spec.CPUs, launch.Spec.Memory = description.Hardware, description.CPUs, description.Memory
	if err := description.Root.link(launch.Spec); err != nil {
		return nil, err
	}
	drive, err := createDrive(launch.Spec.Dir, fillDrive)
	if err != nil {
		return nil, fmt.Errorf("preparing the writable drive: %w", err)
	}
	monitor, err := driver.Start(ctx, launch)
	if err != nil {
		return nil, errors.Join(err, drive.file.Close())
	}
	m := newMachine(description, monitor, drive)
	if !launch.Spec.Paused {
		if err := m.Resume(ctx); err != nil {
			return nil, m.abandon(fmt.Errorf("waiting for the guest: %w", err))
		}
	}
	return m, nil
}

func notify(spec vmm.Spec, message string) {
	if spec.Notify != nil {
		spec.Notify(message)
	}
}
