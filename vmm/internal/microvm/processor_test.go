package microvm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMemoryNeedsTheSameModelOfProcessor(t *testing.T) {
	const core = "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\nmodel name\t: Xeon\nstepping\t: 7\ncpu MHz\t\t: 2500\nflags\t\t: fpu\n\n"
	taken := Hardware{HardwareProcessor: processorIn(core)}
	require.NoError(t, taken.checkProcessor(processorIn(core+strings.NewReplacer("2500", "3100", "fpu", "fpu ibpb").Replace(core))))
	require.ErrorContains(t, taken.checkProcessor(processorIn(strings.Replace(core, "85", "106", 1))), "model 106")
	require.NoError(t, Hardware{}.checkProcessor(processorIn(core)))

	const arm = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n"
	require.Error(t, Hardware{HardwareProcessor: processorIn(arm)}.checkProcessor(processorIn(strings.Replace(arm, "d0c", "d40", 1))))
}
