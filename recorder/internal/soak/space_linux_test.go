package soak

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

func (h harness) size() (total int64) {
	h.t.Helper()
	require.NoError(h.t, h.Shutdown(h.t.Context()))
	require.NoError(h.t, filepath.WalkDir(h.Store.Dir(), func(path string, entry fs.DirEntry, err error) error {
		// The programs and the image are the same throughout, and would hide a leak of less than their size.
		if err != nil || entry.Name() == "tools" || entry.Name() == "images" {
			return fs.SkipDir
		}
		// The database's log is there only because this test has the store open.
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), "stepwind.db-") {
			total += info.Size()
		}
		return nil
	}))
	return total
}

func TestDeletingALongSessionGivesItsSpaceBack(t *testing.T) {
	steps := 30
	if vmmtest.FullSize() {
		steps = 500
	}
	h := newHarness(t)
	h.Start("kept", appendToLog("kept1"), appendToLog("kept2"))
	h.ok("gc") // which also moves the database's log into it
	before := h.size()
	h.Start("long")
	for i := range steps {
		h.Run("long", "sh", fmt.Sprintf("head -c 20000 /dev/urandom > f%d", i))
	}
	grown := h.size()
	h.requireFlatRestores("long", steps)
	h.ok("rm", "long")
	h.ok("gc")
	after := h.size()
	t.Logf("%d bytes, then %d after %d steps, and %d after rm and gc", before, grown, steps, after)
	require.Greater(t, grown, before+int64(steps)*20000)
	require.LessOrEqual(t, after, before+before/20)
	h.requireSound()
	h.requireRestorable(map[string]bool{})
}

// requireFlatRestores restores the first step and the last. The objects that
// each one's memory is read from stand in for time, which a benchmark measures.
func (h harness) requireFlatRestores(session string, last int) {
	var reads []int
	for _, number := range []int{1, last} {
		at, err := sessions.Resolve(h.Store, fmt.Sprint(session, "@", number))
		require.NoError(h.t, err)
		outcome, err := h.Trial(h.t.Context(), at.Step.ID, api.Trial{Exec: api.Exec{Code: "ls | wc -l"}}, api.Listener{})
		require.NoError(h.t, err)
		require.Equal(h.t, fmt.Sprintln(number), outcome.Stdout)
		snapshot, err := h.Store.Snapshot(at.Step.ID)
		require.NoError(h.t, err)
		count := 0
		for _, part := range snapshot.Parts {
			require.NoError(h.t, blob.Walk(h.Store.Memory(), part, func(int64, blob.Blob) (bool, error) { count++; return true, nil }))
		}
		reads = append(reads, count)
	}
	h.t.Logf("memory is in %d objects at step 1, and %d at step %d", reads[0], reads[1], last)
	require.Less(h.t, reads[1]-reads[0], 8<<20/vmm.PageSize, "the machine's own memory may grow by 8 MiB, whatever the depth")
}

func TestCollectingSparesWhatALiveMachineCountsOn(t *testing.T) {
	h := newHarness(t)
	h.Start("a", appendToLog("a1"))
	h.ok("snapshot", "delete", "a@0", "a@1")
	h.ok("gc")
	h.Run("a", "sh", appendToLog("a2"))
	h.ok("stop", "a")
	h.requireSound()
	tried := map[string]bool{}
	h.requireRestorable(tried)
	require.Len(t, tried, 1)
}

const smallDiskVariable = "STEPWIND_TEST_SMALL_DISK"

// onSmallDisk runs the test again in namespaces of its own, where its temporary
// directory is a small file system. It reports whether this is that run.
func onSmallDisk(t *testing.T) bool {
	if dir := os.Getenv(smallDiskVariable); dir != "" {
		require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=200m,mode=0700"))
		t.Setenv("TMPDIR", dir)
		t.Setenv("GOTMPDIR", dir)
		return true
	}
	vmmtest.Programs(t)
	dir, err := os.MkdirTemp("", "disk")
	require.NoError(t, err)
	defer os.Remove(dir)
	command := exec.Command(os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), smallDiskVariable+"="+dir)
	const capSysAdmin = 21
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{capSysAdmin},
	}
	output, err := command.CombinedOutput()
	if command.ProcessState == nil {
		t.Skipf("a small disk needs a user namespace: %v", err)
	}
	require.NoError(t, err, "%s", output)
	t.Logf("%s", output)
	return false
}

// fill takes all but some of the small disk's free space, until the file that it returns is removed.
func fill(t *testing.T, leave int64) string {
	var disk syscall.Statfs_t
	dir := os.Getenv(smallDiskVariable)
	require.NoError(t, syscall.Statfs(dir, &disk))
	require.LessOrEqual(t, int64(disk.Blocks)*disk.Bsize, int64(200<<20), "only the small disk is ever filled")
	path := filepath.Join(dir, "filler")
	if err := os.WriteFile(path, bytes.Repeat([]byte{1}, int(max(0, int64(disk.Bavail)*disk.Bsize-leave))), 0o600); err != nil {
		require.ErrorIs(t, err, syscall.ENOSPC)
	}
	return path
}

func TestAFullDiskSpoilsNothing(t *testing.T) {
	if !onSmallDisk(t) {
		return
	}
	h := newHarness(t)
	h.Start("a", appendToLog("first"))
	outcomes := map[string]int{}
	for i, leave := range []int64{0, 150 << 10, 300 << 10, 450 << 10, 1 << 20} {
		filler := fill(t, leave)
		command, _, stderr := h.command("exec", "a", "--", appendToLog(fmt.Sprint("full", i)))
		err := command.Run()
		head, resolveErr := sessions.Resolve(h.Store, "a")
		require.NoError(t, resolveErr)
		if err != nil {
			require.Regexp(t, "disk is full|no space left", stderr.String())
			outcomes["refused"]++
		} else {
			require.Contains(t, h.logAt(head.Step), fmt.Sprint("full", i))
			// Stopping waits for the snapshot, and may itself fail.
			command, _, _ := h.command("stop", "a")
			_ = command.Run()
			head, _ = sessions.Resolve(h.Store, "a")
			outcomes[string(head.Step.Snapshot)]++
		}
		require.NoError(t, os.Remove(filler))
		step := h.Run("a", "sh", appendToLog(fmt.Sprint("freed", i)))
		require.Equal(t, h.logAt(head.Step)+fmt.Sprintf("freed%d\n", i), step.Stdout)
	}
	t.Log(outcomes)
	require.NotZero(t, outcomes["refused"])
	require.NotZero(t, outcomes["files"]+outcomes["pending"], "no snapshot failed")
	h.requireNoLeaks()
	h.requireSound()
	h.requireRestorable(map[string]bool{})

	// With no room at all, the way out is still open.
	h.Start("big", "head -c 20000000 /dev/urandom > big")
	require.NoError(t, h.Shutdown(t.Context()))
	fill(t, 0)
	h.ok("rm", "big")
	h.ok("gc")
	h.Run("a", "sh", appendToLog("last"))
	h.requireSound()
}
