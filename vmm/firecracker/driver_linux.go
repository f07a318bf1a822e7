package firecracker

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/microvm"
	"github.com/stepwind/stepwind/vmm/internal/vmwire"
)

// Names in a machine's directory.
const (
	apiSocket   = "api.sock"
	vsockSocket = "vsock.sock"
)

const (
	guestCID = 3
	// kernelArgs spare the kernel a search for a keyboard and a PCI bus.
	kernelArgs = "reboot=k pci=off i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd " + vmwire.Vsock
)

type driver struct{ images *images }

func newDriver() microvm.Driver { return driver{&images{byKey: map[string]*sharedImage{}}} }

func (driver) Identify(ctx context.Context, spec vmm.Spec) (microvm.Hardware, error) {
	version, err := checkVersion(ctx, spec.Tools[vmm.ToolRuntime])
	return microvm.Hardware{"firecracker": version, microvm.HardwareProcessor: microvm.HostProcessor()}, err
}

func (d driver) Start(ctx context.Context, launch microvm.Launch) (microvm.Monitor, error) {
	dir, err := os.Open(launch.Spec.Dir)
	if err != nil {
		return nil, err
	}
	m := &monitor{dir: dir, memorySize: launch.Spec.Memory, releaseImage: func() {}}
	for _, name := range []string{apiSocket, vsockSocket} {
		_ = os.Remove(m.path(name)) // left by a start that failed
	}
	// Seccomp is on unless a flag turns it off. The SDK's own runner would pass that flag.
	argv := []string{launch.Spec.Tools[vmm.ToolRuntime], "--api-sock", apiSocket, "--level", "error"}
	if m.process, err = microvm.StartProcess("Firecracker", launch.Spec.Dir, argv); err != nil {
		_ = dir.Close()
		return nil, err
	}
	defer context.AfterFunc(ctx, m.process.Kill)()

	if launch.Snapshot == nil {
		err = m.boot(ctx, launch)
	} else {
		err = m.load(ctx, launch, d.images)
	}
	if err != nil {
		err = m.process.Abandon(err)
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *monitor) boot(ctx context.Context, launch microvm.Launch) error {
	drive := func(id, path string, readOnly bool) models.Drive {
		return models.Drive{DriveID: &id, PathOnHost: &path, IsReadOnly: &readOnly, IsRootDevice: sdk.Bool(false)}
	}
	return m.start(ctx, sdk.Config{
		KernelImagePath: launch.Spec.Tools[microvm.ToolKernel],
		InitrdPath:      launch.Initramfs,
		KernelArgs:      launch.Args + " " + kernelArgs,
		Drives:          []models.Drive{drive("root", microvm.RootDrive, true), drive("writable", microvm.WritableDrive, false)},
		VsockDevices:    []sdk.VsockDevice{{ID: "channel", Path: vsockSocket, CID: guestCID}},
		MachineCfg: models.MachineConfiguration{
			VcpuCount:       sdk.Int64(int64(launch.Spec.CPUs)),
			MemSizeMib:      sdk.Int64(launch.Spec.Memory >> 20),
			TrackDirtyPages: true,
		},
	}, sdk.CreateMachineHandler, sdk.CreateBootSourceHandler, sdk.AttachDrivesHandler, sdk.AddVsocksHandler)
}

func (m *monitor) load(ctx context.Context, launch microvm.Launch, images *images) error {
	state, err := microvm.MemoryFile(launch.Spec.Dir)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := microvm.CopyPart(ctx, launch.Snapshot, microvm.PartDevices, state); err != nil {
		return err
	}
	memory, release, err := images.acquire(ctx, launch.Snapshot, launch.Spec.CacheDir)
	if err != nil {
		return err
	}
	m.image, m.releaseImage, m.paused = memory, release, true
	return m.start(ctx, sdk.Config{Snapshot: sdk.SnapshotConfig{
		MemFilePath:         microvm.PathOf(memory),
		SnapshotPath:        microvm.PathOf(state),
		EnableDiffSnapshots: true, // or else a Diff quietly holds whatever is resident
	}}, sdk.LoadSnapshotHandler)
}

// start runs the given handlers alone. The SDK's default ones look for files
// in this process's directory, and shuffle the kernel's arguments.
func (m *monitor) start(ctx context.Context, config sdk.Config, handlers ...sdk.Handler) error {
	if err := m.awaitAPI(ctx); err != nil {
		return err
	}
	config.SocketPath, config.ForwardSignals = m.path(apiSocket), []os.Signal{}
	var err error
	if m.machine, err = sdk.NewMachine(ctx, config, m.connect(config.SocketPath)...); err != nil {
		return err
	}
	m.machine.Handlers = sdk.Handlers{FcInit: sdk.HandlerList{}.Append(handlers...)}
	return m.machine.Start(ctx)
}

func (m *monitor) awaitAPI(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", m.path(apiSocket))
		if err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(time.Millisecond):
		case <-m.process.Done():
			return fmt.Errorf("no API socket: %w", err)
		case <-ctx.Done():
			return fmt.Errorf("no API socket: %w", ctx.Err())
		}
	}
}

// path reaches a file through the directory's descriptor, because a socket's address holds only 107 bytes.
func (m *monitor) path(name string) string { return filepath.Join(microvm.PathOf(m.dir), name) }
