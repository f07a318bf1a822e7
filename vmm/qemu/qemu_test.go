package qemu_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/microvm/microvmtest"
	"github.com/stepwind/stepwind/vmm/qemu"
)

func TestQEMU(t *testing.T) {
	microvmtest.Run(t, qemu.New(qemu.Options{}).WithKernel(os.Getenv("STEPWIND_TEST_KERNEL")))
}

// The suite is skipped for the one and fails for the other.
func TestAMissingQEMUIsToldFromOneThatCannotBoot(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	backend := qemu.New(qemu.Options{}).WithKernel(filepath.Join(dir, "no-kernel"))
	require.ErrorIs(t, backend.Probe(t.Context()), vmm.ErrAbsent)
	require.ErrorIs(t, backend.Probe(t.Context()), vmm.ErrUnavailable)

	for _, program := range []string{"qemu-system-x86_64", "qemu-system-aarch64"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, program), nil, 0o755))
	}
	require.ErrorIs(t, backend.Probe(t.Context()), vmm.ErrUnavailable)
	require.NotErrorIs(t, backend.Probe(t.Context()), vmm.ErrAbsent)
}
