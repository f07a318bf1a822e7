package gvisor_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

func hostSuite(t testing.TB) vmmtest.Suite {
	vmmtest.Programs(t)
	require.NoError(t, gvisor.Backend{}.Probe(t.Context()))
	host, err := image.NewCache(t.TempDir()).Resolve(t.Context(), image.Host, nil)
	require.NoError(t, err)
	return vmmtest.Suite{Backend: gvisor.Backend{}, Spec: vmm.Spec{Image: host, CPUs: 2, Memory: 512 << 20, Disk: 256 << 20}}
}

func TestSuite(t *testing.T) { hostSuite(t).Run(t) }

func TestTheHostIsOutOfReach(t *testing.T) {
	t.Setenv("STEPWIND_TEST_SECRET", "hunter2")
	private := filepath.Join(t.TempDir(), "private")
	require.NoError(t, os.WriteFile(private, []byte("hunter2"), 0o644))
	b := hostSuite(t).Boot(t)

	seen := b.Run("env; cat /proc/1/environ " + private + "; ls -A /home /root /usr/local/etc; true").Stdout
	require.NotContains(t, seen, "hunter2")
	require.Contains(t, seen, "/home:\n\n/root:\n")

	b.Run("echo x > /usr/local/bin/stepwind-test-marker; rm /usr/bin/env; ! rm -f /.stepwind/guest")
	require.NoFileExists(t, "/usr/local/bin/stepwind-test-marker")
	require.FileExists(t, "/usr/bin/env")

	require.Equal(t, "lo\n", b.Run(`sed -n 's/^ *\([a-z0-9]*\):.*/\1/p' /proc/net/dev`).Stdout)
}

func TestAnImageWithADeepMountPoint(t *testing.T) {
	suite := hostSuite(t)
	root, inner := t.TempDir(), t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(root, "srv/deep/point"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(inner, "old"), []byte("image\n"), 0o644))
	img := suite.Spec.Image
	img.Mounts[0].Dirs = append(img.Mounts[0].Dirs, root)
	img.Mounts = append(img.Mounts, image.Mount{Point: "/srv/deep/point", Dirs: []string{inner}})

	b := suite.Boot(t)
	step := b.Run("cd /srv/deep/point; echo guest >> old; ln old twin")
	require.Equal(t, "image\n", step.Changed["/srv/deep/point/old"].Before.Data)
	step = b.Reopen().Run("echo again >> twin")
	require.Equal(t, "image\nguest\nagain\n", step.Changed["/srv/deep/point/old"].After.Data)
}

func TestBusyBoxOutlivesAJobThatEndsBetweenSteps(t *testing.T) {
	suite := hostSuite(t)
	busybox, _ := exec.LookPath("busybox")
	program, err := elf.Open(busybox)
	if err != nil || program.Section(".interp") != nil {
		t.Skip("no statically linked busybox is installed")
	}
	require.NoError(t, program.Close())
	data, err := os.ReadFile(busybox)
	require.NoError(t, err)
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "bin"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(root, "bin/sh"), data, 0o755))
	require.NoError(t, os.Symlink("sh", filepath.Join(root, "bin/sleep")))
	suite.Spec.Image, err = image.NewCache(t.TempDir()).Resolve(t.Context(), root, nil)
	require.NoError(t, err)

	b := suite.Boot(t)
	b.Exec(guest.Command{Lang: guest.Shell, Code: "greet() { echo hi; }; /bin/sleep 1 &"})
	require.Eventually(t, func() bool {
		state, err := b.Guest().State(t.Context())
		return err == nil && len(state.Processes) == 0
	}, time.Minute, 300*time.Millisecond)
	step := b.Run("greet")
	require.Equal(t, "hi\n", step.Stdout)
	require.Empty(t, step.Result.Notices)
}

func TestTheMachineHasTheSizeAskedFor(t *testing.T) {
	suite := hostSuite(t)
	suite.Spec.CPUs, suite.Spec.Disk = 1, 16<<20
	b := suite.Boot(t)
	require.Regexp(t, `^1\nMemTotal: +524288 kB\n$`, b.Run("nproc; grep MemTotal /proc/meminfo").Stdout)
	require.Contains(t, b.Run("! head -c 32M /dev/zero > big").Stderr, "No space left")
}

func TestATerminalRefusesAnOffsetAsOnLinux(t *testing.T) {
	step := hostSuite(t).Boot(t).Record(guest.Command{Lang: guest.Python, Code: `import os; os.pwrite(os.openpty()[1], b"a", 0)`})
	require.Contains(t, step.Stderr, "Illegal seek")
}
