package tui

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
)

func TestBisectProbeAndRerun(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("s", "touch needed", "rm needed", "touch other")
	u := start(t, Options{Reader: d.Store, Client: d.Client, Refs: []string{"s"}}, 120, 30)
	u.sees("ran touch other pid").press("P").answer("test -e needed").sees("fixed at step 1, then broken at step 2", "0 ✗✓✗✗ 3")
	u.press("esc B enter").sees("s@2 is the first bad step", "deleted needed")
	u.press("R s").answer("without").sees("needed").press("esc").sees("s as without", "skipped")
}

func TestChecksGoRoundASnapshotThatCannotBeRestored(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("s", "touch one", "touch two", "touch bad")
	distrust := func(ref string) {
		at, err := sessions.Resolve(d.Store, ref)
		require.NoError(t, err)
		var snapshot *sessions.Snapshot
		require.Eventually(t, func() bool {
			snapshot, _ = d.Store.Snapshot(at.Step.ID)
			return snapshot != nil
		}, time.Minute, 10*time.Millisecond)
		snapshot.Foreign = true
		batch := d.Store.MemoryBatch()
		defer batch.Close()
		require.NoError(t, batch.CommitSnapshot(at.Step.ID, *snapshot))
	}
	distrust("s@1")
	u := start(t, Options{Reader: d.Store, Client: d.Client, Refs: []string{"s"}}, 120, 30)
	u.press("B").answer("test ! -e bad").sees("s@3 is the first bad step")
	u.press("esc P enter").sees("broken at step 3", "leaving aside 1 step that cannot be restored", "? skip 1 touch one")

	distrust("s@3")
	u.press("esc B enter").sees("Check files only", "too few steps can be restored").press("y").sees("(files only)", "s@3 is the first bad step")
}
