package client_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheClientLinksNoRecorderServerOrBackend(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	linked := strings.Fields(string(listed))
	const module = "github.com/stepwind/stepwind/"
	require.Contains(t, linked, module+"recorder/api")
	for _, name := range []string{"recorder", "recorder/service", "recorder/server", "recorder/daemon", "vmm/gvisor", "vmm/firecracker", "vmm/qemu"} {
		require.NotContains(t, linked, module+name)
	}
}
