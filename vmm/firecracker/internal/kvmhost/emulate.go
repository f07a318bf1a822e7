package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/internal/helper"
	"github.com/stepwind/stepwind/vmm/internal/testimage"
	"github.com/stepwind/stepwind/vmm/kernel"
	"github.com/stepwind/stepwind/vmm/qemu"
)

// programDir lies outside the system directories, to keep the emulated host's own "host" image small.
const programDir = "/opt/bin"

// prologue runs as the emulated host's root, and leaves the program to an ordinary user.
const prologue = `chmod 666 /dev/kvm && cd /dev/shm && setpriv --reuid 65534 --regid 65534 --clear-groups `

var (
	backend = qemu.New(qemu.Options{EmulateKVM: true})

	// guestModules matches what a microVM's kernel may need.
	guestModules = regexp.MustCompile(`^(modules\.builtin$|virtio|vsock|vmw_vsock|overlay|ext4|jbd2|mbcache|crc16|crc32c_)`)
)

func emulate(ctx context.Context, argv, with []string) (code int, err error) {
	dir, err := os.MkdirTemp("", "kvmhost")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	// With two emulated CPUs, nested guests hang or die.
	spec := vmm.Spec{CPUs: 1, Memory: 8 << 30, Disk: 1 << 30, Dir: dir, CacheDir: filepath.Join(dir, "cache")}
	if spec.Tools, err = backend.Tools(ctx, spec); err != nil {
		return 0, err
	}
	root := filepath.Join(dir, "root")
	if err := assemble(root, append(with, spec.Tools[vmm.ToolGuest], argv[0])); err != nil {
		return 0, err
	}
	spec.Image = &image.Image{Ref: "kvmhost", ID: root, Mounts: []image.Mount{{Point: "/", Dirs: []string{root}}}}
	host, err := backend.Boot(ctx, spec, nil)
	if err != nil {
		return 0, err
	}
	defer host.Close()

	env := []string{"PATH=" + programDir + ":/usr/bin:/bin", helper.DirVariable + "=" + programDir, "HOME=/dev/shm", "TMPDIR=/dev/shm", testimage.EmulatedHost + "=1"}
	if err := host.Guest().Setup(ctx, guest.Setup{Env: env, Dir: "/workspace"}); err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go keepAwake(ctx, host.Guest())
	argv[0] = filepath.Join(programDir, filepath.Base(argv[0]))
	command := guest.Command{ID: "program", Lang: guest.Shell, Code: prologue + guest.Quote(argv...), MaxOutput: 64 << 20}
	result, err := host.Guest().Exec(ctx, command, func(o guest.Output) {
		if o.Stream == guest.Stdout {
			_, _ = os.Stdout.Write(o.Data)
		} else {
			_, _ = os.Stderr.Write(o.Data)
		}
	})
	return result.ExitCode, err
}

// keepAwake interrupts the emulated host now and then. QEMU can lose a timer
// interrupt as a nested guest exits, and the host then sleeps until the next of any kind.
func keepAwake(ctx context.Context, host *guest.Client) {
	for host.Ping(ctx) == nil {
		time.Sleep(time.Second)
	}
}

// assemble makes the emulated host's file system.
func assemble(root string, programs []string) error {
	tree, err := testimage.Build(root)
	if err != nil {
		return err
	}
	for _, name := range programs {
		program, err := exec.LookPath(name)
		if err != nil {
			return err
		}
		if err := tree.Install(program, filepath.Join(programDir, filepath.Base(name))); err != nil {
			return err
		}
	}

	path, err := kernel.Find("")
	if err != nil {
		return err
	}
	release, ok := strings.CutPrefix(filepath.Base(path), "vmlinuz-")
	if !ok {
		release = filepath.Base(filepath.Dir(path))
	}
	files := []string{path}
	err = filepath.WalkDir("/lib/modules/"+release+"/", func(file string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && guestModules.MatchString(d.Name()) {
			files = append(files, file)
		}
		return err
	})
	return errors.Join(err, tree.Add(files...))
}
