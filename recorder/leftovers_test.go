package recorder_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

func TestABadUploadIsRefusedBeforeTheMachineIsTouched(t *testing.T) {
	f := openFake(t, recorder.Options{})
	first := f.do(f.exec("one"))
	_, err := f.Repeat(t.Context(), "a", api.Repeat{Step: first.ID, Upload: "nope"}, api.Listener{})
	require.ErrorIs(t, err, api.ReasonNoUpload)
	_, err = f.New(t.Context(), api.NewSession{Name: "b", Workspace: ".."}, api.Listener{})
	require.ErrorIs(t, err, api.ReasonNoUpload)
	require.Empty(t, f.do(f.exec("two")).Notices)
	require.Equal(t, []string{"one", "two"}, f.history("a"))
}

func TestStoppingKeepsWhatTheNextStepMustTell(t *testing.T) {
	f := openFake(t, recorder.Options{})
	f.do(f.exec("one"))
	f.do(f.restore("a", api.Revive{FilesOnly: true}))
	require.Eventually(t, func() bool { live, _ := f.backend.Live(); return len(live) == 1 }, time.Minute, time.Millisecond)
	live, _ := f.backend.Live()
	live[0].Lock()
	live[0].Breaches = []guest.Breach{{Limit: guest.LimitMemory, Killed: "hog"}}
	live[0].Unlock()
	f.do(f.stop)

	step := f.do(f.exec("two"))
	require.Equal(t, "two | one two ", f.stdout(step))
	require.Equal(t, []sessions.Limit{sessions.LimitMemory}, step.Limits)
	require.Len(t, step.Notices, 2)
	require.Contains(t, step.Notices[0], "fresh machine")
	require.Contains(t, step.Notices[1], `killed "hog"`)
	require.Empty(t, f.do(f.exec("three")).Notices)
}

func TestAMachineThatFailsLeavesTheStepBefore(t *testing.T) {
	f := openFake(t, recorder.Options{})
	f.do(f.exec("one"))
	slow, machine := f.startSlow("slow")
	next := f.send(f.exec("next"))
	require.NoError(t, machine.Close())
	step := f.succeed(slow)
	require.Equal(t, []any{true, sessions.SnapshotFull}, []any{step.Interrupted, step.Snapshot})
	require.Equal(t, "one next | one next ", f.stdout(f.succeed(next)))
}

func TestADryRunClosesNoPreparedMachine(t *testing.T) {
	f := openFake(t, recorder.Options{})
	_, err := f.Prepare(t.Context(), "a")
	require.NoError(t, err)
	for _, dryRun := range []bool{true, false} {
		_, err = f.GC(t.Context(), api.GC{DryRun: dryRun}, api.Listener{})
		require.NoError(t, err)
		require.Equal(t, dryRun, f.HasPrepared())
	}
}

func TestUploadsThatNobodyUsesExpire(t *testing.T) {
	f := openFake(t, recorder.Options{})
	old, err := f.Upload(strings.NewReader("old"))
	require.NoError(t, err)
	recent, err := f.Upload(strings.NewReader("recent"))
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(filepath.Join(f.Store().Dir(), "run", "uploads", old.ID), time.Time{}, time.Now().Add(-2*time.Hour)))
	_, err = f.GC(t.Context(), api.GC{}, api.Listener{})
	require.NoError(t, err)
	require.ErrorIs(t, f.DeleteUpload(old.ID), api.ReasonNoUpload)
	require.NoError(t, f.DeleteUpload(recent.ID))
}

func TestASecretIsForgottenWithItsLastSession(t *testing.T) {
	f := openFake(t, recorder.Options{})
	known := func() bool {
		var log strings.Builder
		_, _ = f.Redacting(&log).Write([]byte("made-up-value"))
		return log.String() != "made-up-value"
	}
	_, err := f.New(t.Context(), api.NewSession{Name: "b", Secrets: map[string]string{"KEY": "made-up-value"}}, api.Listener{})
	require.NoError(t, err)
	_, err = f.Branch(t.Context(), "b", api.Branch{Name: "c"}, api.Listener{})
	require.NoError(t, err)
	for _, name := range []string{"b", "c"} {
		require.True(t, known())
		_, err = f.Remove(t.Context(), name)
		require.NoError(t, err)
	}
	require.False(t, known())
}
