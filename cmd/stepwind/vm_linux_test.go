package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/kernel"
	"github.com/stepwind/stepwind/vmm/qemu"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

func TestVirtualMachineAndMovingBetweenBackends(t *testing.T) {
	vmmtest.NeedBackend(t, qemu.New(qemu.Options{}))
	installed, err := kernel.Find("")
	require.NoError(t, err)
	c, image := newCLI(t), vmmtest.SmallImage(t)

	notKernel := filepath.Join(t.TempDir(), "vmlinuz")
	require.NoError(t, os.WriteFile(notKernel, []byte("text"), 0o644))
	require.Contains(t, c.try("new", "bad", "--backend", "qemu", "--image", image, "--kernel", notKernel).stderr, "not a Linux kernel")
	require.Contains(t, c.try("new", "bad", "--backend", "gvisor", "--kernel", installed).stderr, "that takes --kernel")

	c.ok("new", "vm", "--backend", "qemu", "--image", image, "--kernel", installed)
	step := decode[object](t, c.ok("exec", "vm", "--json", "--", "kept=yes; echo qemu > f"))
	require.Equal(t, "guest", step["trace"].(object)["source"])
	c.ok("exec", "vm", "--", "kept=no; rm f")
	c.ok("restore", "vm@1")
	require.Equal(t, "yes qemu\n", c.ok("exec", "vm", "--", "echo $kept $(cat f)"))

	require.Contains(t, c.try("branch", "vm", "moved", "--backend", "gvisor").stderr, "--files-only")
	c.ok("branch", "vm", "moved", "--backend", "gvisor", "--files-only")
	c.ok("exec", "moved", "--", "echo gvisor > g")
	c.ok("restore", "moved", "--backend", "qemu", "--files-only")
	require.Equal(t, "qemu\ngvisor\nLinux\n", c.ok("exec", "moved", "--", "cat f g; [ -b /dev/vda ] && uname"))
}
