//go:build linux

package recorder_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
)

func TestALargeFileIsPatchedAndStillScanned(t *testing.T) {
	r := open(t, recorder.Options{}, "seq -w 1 400000 >big", "printf X | dd of=big bs=1 seek=1000000 conv=notrunc", "mv big log", "echo more >>log")
	_, want := run(t, r, "cat log")
	require.Equal(t, []any{2_800_005, "X", "more\n"}, []any{len(want), want[1_000_000:1_000_001], want[2_800_000:]})
	require.True(t, want == fileAt(t, r.Store(), "a", "/workspace/log"))

	// Half of it is no credential, so it is found only by reading across the edge of the change.
	token := sessionstest.Token()
	step, _ := run(t, r, "printf ' "+token[:10]+"' >>log")
	require.Empty(t, step.Findings)
	step, _ = run(t, r, "echo "+token[10:]+" >>log")
	require.Len(t, step.Findings, 1)
	require.Equal(t, []any{"/workspace/log", 400_002}, []any{step.Findings[0].Path, step.Findings[0].Line})
}

// The tree of a resume point belongs to no step, and the machine's next step replaces it.
func TestACollectionKeepsTheFilesThatAMachineHasYetToRead(t *testing.T) {
	w := watch()
	r := open(t, recorder.Options{Backends: []vmm.Backend{w}}, "true")
	result, err := (<-w.machines).Guest().Exec(t.Context(), guest.Command{ID: "between", Lang: guest.Shell, Code: "mkdir d; echo unread >d/f; echo read >g"}, func(guest.Output) {})
	require.NoError(t, err)
	require.Zero(t, result.ExitCode)
	_, err = r.Stop(t.Context(), "a")
	require.NoError(t, err)
	run(t, r, "cat g; echo changed >g")

	copies := vmm.FilesDir(storedir.Cache(r.Store().Dir()))
	require.DirExists(t, copies)
	_, err = r.GC(t.Context(), api.GC{}, quiet)
	require.NoError(t, err)
	require.NoDirExists(t, copies)
	_, got := run(t, r, "cat d/f")
	require.Equal(t, "unread\n", got)
}
