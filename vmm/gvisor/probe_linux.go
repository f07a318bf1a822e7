package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Probe implements vmm.Backend. It makes the namespaces and mounts that a machine needs.
func (b Backend) Probe(ctx context.Context) error {
	_, err := b.Unenforced(ctx)
	return err
}

// Unenforced implements vmm.Limited.
func (b Backend) Unenforced(ctx context.Context) (notices []string, err error) {
	tools, err := b.Tools(ctx, vmm.Spec{})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", vmm.ErrUnavailable, err)
	}
	empty, err := os.MkdirTemp("", "stepwind-probe")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(empty)

	process, err := startSupervisor(tools[vmm.ToolRuntime])
	if err == nil {
		config := control.Config{Mounts: []image.Mount{{Point: "/", Dirs: []string{empty}}}, Guest: tools[vmm.ToolGuest], Dir: empty, CPUs: 1, Disk: 1 << 20}
		if err = process.call(ctx, control.OpPrepare, config, nil); err == nil {
			err = process.call(ctx, control.OpUnenforced, nil, func(s *wire.Stream) error { return s.Receive(&notices) })
		}
		err = errors.Join(err, process.kill())
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %w", vmm.ErrUnavailable, err, namespaceCure())
	}
	return notices, nil
}

// namespaceCure names the setting that keeps user namespaces from us, if one does.
func namespaceCure() error {
	for _, setting := range []struct{ name, open string }{{"kernel.unprivileged_userns_clone", "1"}, {"user.max_user_namespaces", "15000"}} {
		if sysctl(setting.name) == "0" {
			return fmt.Errorf("this host restricts user namespaces: allow them with `sudo sysctl -w %s=%s`", setting.name, setting.open)
		}
	}
	if needsProfile() {
		return ErrAppArmor
	}
	return errors.New("gVisor needs Linux 5.11 or later with user namespaces; a container must be run with --privileged")
}

// sysctl returns a setting of the kernel's, or nothing if it has no such setting.
func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}
