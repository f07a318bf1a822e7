package gvisor

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

func TestASandboxStartedThroughTheHelper(t *testing.T) {
	vmmtest.Programs(t)
	usual := needsProfile
	needsProfile = func() bool { return true }
	t.Cleanup(func() { needsProfile = usual })

	host, err := image.NewCache(t.TempDir()).Resolve(t.Context(), image.Host, nil)
	require.NoError(t, err)
	b := vmmtest.Suite{Backend: Backend{}, Spec: vmm.Spec{Image: host, CPUs: 1, Memory: 512 << 20, Disk: 256 << 20}}.Boot(t)
	b.Run("echo kept > /tmp/note")
	require.Equal(t, "kept\n", b.Reopen().Run("cat /tmp/note").Stdout)

	_, err = startSupervisor("/no/such/runtime")
	require.ErrorContains(t, err, "no such file")
	require.ErrorIs(t, namespaceCure(), ErrAppArmor)
}

func TestAppArmorProfiles(t *testing.T) {
	packaged, err := profileFor(packagedHelper)
	require.NoError(t, err)
	shipped, err := os.ReadFile("../../deploy/packages/apparmor-profile")
	require.NoError(t, err)
	require.Equal(t, string(shipped), packaged.Text)

	own, err := profileFor("/opt/my tools/stepwind-gvisor")
	require.NoError(t, err)
	require.NotEqual(t, packaged.Name, own.Name)
	require.Contains(t, own.Text, ` "/opt/my tools/stepwind-gvisor" `)

	for _, path := range []string{"/opt/*/x", "/opt/a\"b/x", "/opt/a\nb/x", "/opt/{a,b}/x"} {
		_, err := profileFor(path)
		require.ErrorContains(t, err, "plainer name", path)
	}
}
