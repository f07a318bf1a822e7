package qemu

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheAcceleratorCanBeTurnedOff(t *testing.T) {
	usual := hostAccelerator
	hostAccelerator = func() string { return "hvf" }
	t.Cleanup(func() { hostAccelerator = usual })

	t.Setenv(emulateVariable, "")
	require.Equal(t, "hvf", driver{}.accelerator())
	t.Setenv(emulateVariable, "1")
	require.Equal(t, emulation, driver{}.accelerator())
}
