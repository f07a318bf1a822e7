package qemu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/kvm"
	"github.com/stepwind/stepwind/vmm/internal/microvm"
	"github.com/stepwind/stepwind/vmm/internal/vmwire"
)

const (
	emulation = "tcg"
	// emulateVariable, with any value, turns KVM and HVF off. Some hosts claim one under which QEMU fails.
	emulateVariable = "STEPWIND_QEMU_EMULATE"
)

// host describes QEMU for this architecture. The emulated CPUs are named
// models, because "max" changes from one version of QEMU to the next.
var host = map[string]struct{ program, debianPackage, machine, options, emulatedCPU string }{
	"amd64": {"qemu-system-x86_64", "qemu-system-x86", "q35", "sata=off,smbus=off,smm=off,vmport=off", "EPYC,check=off"},
	"arm64": {"qemu-system-aarch64", "qemu-system-arm", "virt", "gic-version=max", "cortex-a72"},
}[runtime.GOARCH]

type driver struct{ emulateKVM bool }

var hostAccelerator = sync.OnceValue(func() string {
	if runtime.GOOS == "darwin" {
		if out, _ := exec.Command("/usr/sbin/sysctl", "-n", "kern.hv_support").Output(); strings.TrimSpace(string(out)) == "1" {
			return "hvf"
		}
	}
	if kvm.Probe() == nil {
		return "kvm"
	}
	return emulation
})

func (d driver) accelerator() string {
	if d.emulateKVM || os.Getenv(emulateVariable) != "" {
		return emulation
	}
	return hostAccelerator()
}

func (d driver) Identify(ctx context.Context, _ vmm.Spec) (microvm.Hardware, error) {
	program, err := findQEMU()
	if err != nil {
		return nil, err
	}
	machines, err := exec.CommandContext(ctx, program, "-machine", "help").Output()
	if err != nil {
		return nil, fmt.Errorf("%s -machine help: %w", program, err)
	}
	versioned := regexp.MustCompile(`(?m)^` + host.machine + ` .*\(alias of (\S+)\)`).FindSubmatch(machines)
	if versioned == nil {
		return nil, fmt.Errorf("%s has no %s machine", program, host.machine)
	}
	h := microvm.Hardware{"machine": string(versioned[1]), "accelerator": d.accelerator(), "cpu": "host"}
	if h["accelerator"] == emulation {
		h["cpu"] = host.emulatedCPU
	} else {
		h[microvm.HardwareProcessor] = microvm.HostProcessor()
	}
	if d.emulateKVM {
		h["cpu"] += ",+svm,+npt"
	}
	return h, nil
}

// The descriptors that QEMU is started with.
const (
	controlFD = "3"
	channelFD = "4"
)

func commandLine(program string, launch microvm.Launch, memoryPath string) []string {
	h, spec := launch.Hardware, launch.Spec
	argv := []string{
		program, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-machine", h["machine"] + ",memory-backend=ram," + host.options,
		"-accel", h["accelerator"], "-cpu", h["cpu"], "-smp", strconv.Itoa(spec.CPUs), "-m", fmt.Sprintf("%dM", spec.Memory>>20),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,share=on,size=%d,mem-path=%s", spec.Memory, strings.ReplaceAll(memoryPath, ",", ",,")),
		"-chardev", "socket,id=control,fd=" + controlFD, "-mon", "control,mode=control",
		"-drive", "id=root,if=none,format=raw,readonly=on,file=" + microvm.RootDrive, "-device", "virtio-blk-pci,drive=root",
		// The drive is captured from the host's page cache, so flushing it would gain nothing.
		"-drive", "id=writable,if=none,format=raw,cache=unsafe,file=" + microvm.WritableDrive, "-device", "virtio-blk-pci,drive=writable",
		"-chardev", "socket,id=channel,fd=" + channelFD,
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=channel,nr=1",
	}
	if runtime.GOOS == "linux" {
		argv = append(argv, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny")
	}
	if launch.Snapshot != nil {
		return append(argv, "-S", "-incoming", "defer")
	}
	args := launch.Args + " " + vmwire.Serial
	if runtime.GOARCH == "arm64" {
		args += " console=ttyAMA0"
	}
	if h["accelerator"] == emulation {
		// An emulator does not speculate, and on a busy host its timers fail the kernel's checks.
		args += " mitigations=off no_timer_check tsc=reliable"
	}
	if strings.Contains(h["cpu"], "+svm") {
		args += " init_on_free=0 transparent_hugepage=always" // such a host is not snapshotted, and is slow enough
	}
	return append(argv, "-kernel", spec.Tools[microvm.ToolKernel], "-initrd", launch.Initramfs, "-append", args)
}
