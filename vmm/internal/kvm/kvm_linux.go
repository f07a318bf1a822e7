package kvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const createVM = 0xae01 // KVM_CREATE_VM

// Probe reports whether this user can run machines under KVM. Its error names the cure.
func Probe() error {
	if runtime.GOARCH == "amd64" {
		if cpuinfo, err := os.ReadFile("/proc/cpuinfo"); err == nil && !hasExtensions(string(cpuinfo)) {
			return errors.New("the CPU shows neither vmx nor svm, so KVM cannot run a stock kernel; " +
				"turn on virtualisation in the firmware, or nested virtualisation if this host is a VM")
		}
	}
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no /dev/kvm; load the kvm_intel or kvm_amd module, or give this container the device")
	case errors.Is(err, fs.ErrPermission):
		return errors.New("this user may not open /dev/kvm; run `sudo usermod -aG kvm $USER`, log in again, and run `stepwind daemon stop`, since a daemon keeps its old groups")
	case err != nil:
		return err
	}
	defer device.Close()

	vm, err := unix.IoctlRetInt(int(device.Fd()), createVM)
	for errors.Is(err, unix.EINTR) {
		vm, err = unix.IoctlRetInt(int(device.Fd()), createVM)
	}
	if err != nil {
		return fmt.Errorf("KVM cannot create a machine (%w); stop any other hypervisor, such as VirtualBox", err)
	}
	return unix.Close(vm)
}
