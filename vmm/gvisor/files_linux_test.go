package gvisor_test

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

//go:embed testdata/twins.py
var twinsScript string

func python(t *testing.T, b *vmmtest.Box, code string) vmmtest.Step {
	t.Helper()
	step := b.Record(guest.Command{Lang: guest.Python, Code: code})
	require.Zero(t, step.ExitCode, "%s\n%s%s", code, step.Stdout, step.Stderr)
	return step
}

// gVisor's own tmpfs is the model. It is in the snapshot's memory, so it also says what a restore must give.
func TestRandomCallsDoWhatTheyDoOnATmpfs(t *testing.T) {
	suite := hostSuite(t)
	root := t.TempDir()
	for _, name := range []string{"a/a/a", "a/a/b", "a/b", "b/a", "c"} {
		path := filepath.Join(root, "twin", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "%70000s", name), 0o644))
	}
	suite.Spec.Image.Mounts[0].Dirs = append(suite.Spec.Image.Mounts[0].Dirs, root)
	rounds := 8
	if vmmtest.FullSize() {
		rounds = 40
	}
	b := suite.Boot(t)
	python(t, b, twinsScript)
	for round := range rounds {
		python(t, b, fmt.Sprintf("play(%d)", 10+round*round*20))
		if round%3 != 0 {
			b = b.Reopen()
		}
		if round%2 == 1 { // otherwise the next round starts with nothing looked up
			python(t, b, "compare()")
		}
	}
	python(t, b, "assert len(worked) == len(CALLS), worked")
}

// patterned writes a file of three pieces, no two blocks of which are alike.
const patterned = "seq -w 1 1200000 >big"

func TestAChangeToALargeFileIsSentAsAPatch(t *testing.T) {
	b := hostSuite(t).Boot(t)
	b.Run(patterned)
	for _, code := range []string{
		"echo more >>big", "printf X | dd of=big bs=1 seek=5000000 conv=notrunc", "mv big moved", "chmod 600 moved", "ln moved big", "truncate -s 9000001 big",
		`python3 -c "import mmap; f = open('big', 'r+b'); mmap.mmap(f.fileno(), 0)[4194300:4194308] = b'crossing'"`,
	} {
		step := b.Run(code)
		require.LessOrEqual(t, step.Sent, int64(128<<10), code)
		b = b.Reopen()
	}
	want := "seq -w 1 1200000 | head -c 9000001 | cmp -l - big | wc -l; tail -c +4194301 moved | head -c 8"
	require.Equal(t, "9\ncrossing", b.Run(want).Stdout)
}

func TestARestoreFetchesOnlyWhatIsUsed(t *testing.T) {
	suite := hostSuite(t)
	suite.Spec.CacheDir = t.TempDir()
	pieces := func() []string {
		found, err := filepath.Glob(filepath.Join(vmm.FilesDir(suite.Spec.CacheDir), "*"))
		require.NoError(t, err)
		return found
	}
	point := suite.Boot(t).Run(patterned + "; for i in $(seq 50); do echo $i >small$i; done").Point
	const read, want = "ls -l >/dev/null; cat small7; tail -n 1 big", "7\n1200000\n"
	for range 2 {
		require.Equal(t, want, point.Restore(t).Run(read).Stdout)
		require.Len(t, pieces(), 2, "which the forks share")
	}

	for _, piece := range pieces() {
		data, err := os.ReadFile(piece)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(piece, make([]byte, len(data)), 0o600))
	}
	b := point.Restore(t)
	require.Equal(t, want, b.Run(read).Stdout, "damaged pieces are made again")
	require.NoError(t, os.RemoveAll(suite.Spec.CacheDir))
	require.Equal(t, want+"8\n", b.Run(read+"; cat small8").Stdout, "and so are missing ones")
}

func TestTheDiskStaysAsFullAfterEitherKindOfStart(t *testing.T) {
	suite := hostSuite(t)
	suite.Spec.Disk = 16 << 20
	const used = "stat -f -c %a/%d ."
	b := suite.Boot(t)
	step := b.Run(patterned + "; echo x >small; ln small twin; " + used)
	for _, b := range []*vmmtest.Box{b, step.Point.Restore(t), step.Point.BootFiles(t)} {
		require.Equal(t, step.Stdout, b.Run("dd if=/dev/zero of=big bs=1M count=9 conv=notrunc 2>/dev/null; "+used).Stdout, "overwriting takes no more")
		require.Contains(t, b.Run("! cp /dev/zero second").Stderr, "No space left")
		b.Run("rm big second; head -c 15M /dev/zero >third; truncate -s 30M holes")
	}
}

func TestSocketsAndAttributesOutlastARestore(t *testing.T) {
	b := hostSuite(t).Boot(t)
	python(t, b, `import os, socket
os.mkdir('d'); server = socket.socket(socket.AF_UNIX); server.bind('d/socket'); server.listen()
open('d/f', 'w').close(); os.setxattr('d/f', 'user.note', b'kept'); os.rename('d', 'e')`)
	step := python(t, b.Reopen(), "client = socket.socket(socket.AF_UNIX); client.connect('e/socket'); os.getxattr('e/f', 'user.note')")
	require.Equal(t, "b'kept'\n", step.Stdout)
}
