package microvm

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
)

func TestASnapshotKeepsItsSize(t *testing.T) {
	spec := vmm.Spec{CPUs: runtime.NumCPU() + 1, Memory: 513 << 20, Disk: 1 << 30}
	taken := sizeOf(spec)
	taken.CPUs = runtime.NumCPU()
	require.NoError(t, taken.checkSize(spec), "what was rounded or cut down is no change")
	for _, other := range []vmm.Spec{{CPUs: spec.CPUs, Memory: 1 << 30, Disk: spec.Disk}, {CPUs: spec.CPUs, Memory: spec.Memory, Disk: 2 << 30}} {
		require.ErrorContains(t, taken.checkSize(other), "--memory 512M --disk 1024M")
	}
}
