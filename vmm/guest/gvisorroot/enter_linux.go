package gvisorroot

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
)

// Enter mounts the sandbox's files and makes them the root.
func Enter() error {
	if err := unix.Mount(FileSystem, MountPoint, FileSystem, 0, ""); err != nil {
		return fmt.Errorf("mount the sandbox's files: %w", err)
	}
	for _, dir := range []string{guest.Dir, "/proc", "/sys", "/dev"} {
		if info, err := os.Lstat(MountPoint + dir); err != nil || !info.IsDir() {
			return fmt.Errorf("%s must be a directory in the sandbox's files", dir)
		}
		if err := unix.Mount(dir, MountPoint+dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("mount %s: %w", dir, err)
		}
	}
	// The old root lands on top of the new one, and is taken off again.
	if err := errors.Join(os.Chdir(MountPoint), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/")); err != nil {
		return fmt.Errorf("enter the sandbox's files: %w", err)
	}
	return nil
}
