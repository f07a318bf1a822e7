package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// moduleDir is where the initramfs holds modules, named in the order to load them.
const moduleDir = "/modules"

// settings are the guest kernel's, by their paths under /proc/sys.
var settings = map[string]string{
	// Changed files stay in the page cache until memory runs short, because a
	// snapshot finds changes to memory much sooner than changes to the drive.
	"vm/dirty_writeback_centisecs": "0",
	"vm/dirty_expire_centisecs":    "2000000000",
	"vm/dirty_background_ratio":    "20",
	"vm/dirty_ratio":               "40",
	// An idle guest should change no pages.
	"vm/stat_interval":            "3600",
	"vm/compaction_proactiveness": "0",
	// The journal watches every directory of the writable layer.
	"fs/inotify/max_user_watches":  "1048576",
	"fs/inotify/max_queued_events": "131072",
	"kernel/hostname":              "sandbox",
	// No two processes of a step should have the same PID.
	"kernel/pid_max": "4194304",
}

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// setUp takes a kernel that has just started to where it can talk to the host.
func setUp() error {
	err := mountAll(
		mount{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, ""},
		mount{"proc", "/proc", "proc", unix.MS_NOSUID | unix.MS_NODEV, ""},
		mount{"sysfs", "/sys", "sysfs", unix.MS_NOSUID | unix.MS_NODEV, ""},
	)
	if err != nil {
		return err
	}
	for name, value := range settings {
		if err := os.WriteFile("/proc/sys/"+name, []byte(value), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if err := errors.Join(loadModules(), raiseLoopback()); err != nil {
		return err
	}
	return mountDrives()
}

func loadModules() error {
	files, _ := filepath.Glob(moduleDir + "/*")
	for _, file := range files {
		module, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := unix.InitModule(module, ""); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("loading %s: %w", file, err)
		}
	}
	return os.RemoveAll(moduleDir)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("raising lo", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}

// awaitDevice returns the first path that matches, since drivers find devices in their own time.
func awaitDevice(pattern string) (string, error) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return found[0], nil
		}
	}
	return "", fmt.Errorf("%s did not appear: the kernel lacks a virtio driver", pattern)
}
