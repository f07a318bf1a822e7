package vmmtest

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/kvm"
	"github.com/stepwind/stepwind/vmm/internal/testimage"
)

// NeedBackend skips a test if the host lacks a backend, and fails it if the backend is there but cannot run.
func NeedBackend(t testing.TB, backend vmm.Backend) {
	t.Helper()
	err := backend.Probe(t.Context())
	if errors.Is(err, vmm.ErrAbsent) {
		t.Skipf("%s is NOT tested here: %v", backend.Info().Name, err)
	}
	require.NoError(t, err, "%s is installed, so it must work", backend.Info().Name)
}

// SmallImage returns the reference of an image that has this host's shell,
// Python and Node, and that a virtual machine can copy in a moment.
func SmallImage(t testing.TB) string {
	t.Helper()
	ref, err := testimage.Ref(t.TempDir())
	require.NoError(t, err)
	return ref
}

// Emulated reports whether virtual machines run here on an emulated CPU.
func Emulated() bool { return kvm.Probe() != nil || os.Getenv(testimage.EmulatedHost) != "" }
