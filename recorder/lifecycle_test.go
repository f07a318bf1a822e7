//go:build linux

package recorder_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

func TestAKilledDaemonLosesNoAcknowledgedStep(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a")
	for i := 1; i <= 4; i++ {
		step := d.Run("a", "sh", fmt.Sprint("echo ", i, " >> log; wc -l < log"))
		require.Equal(t, fmt.Sprintln(i), step.Stdout)
		require.True(t, i == 1 || len(step.Notices) > 0, "going on after a crash is said")
		d.Kill() // most often before the snapshot is stored
	}
	d.Run("a", "sh", "true")
	head, err := d.Store.Session("a")
	require.NoError(t, err)
	steps, err := d.Store.Steps(head.Head, 1, 4)
	require.NoError(t, err)
	for _, step := range steps {
		require.True(t, step.Snapshot == sessions.SnapshotFull || step.Snapshot == sessions.SnapshotFiles && step.SnapshotNote != "", step.Snapshot)
		outcome, err := d.Trial(t.Context(), step.ID, api.Trial{Exec: api.Exec{Code: "wc -l < log"}}, quiet)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintln(step.Number), outcome.Stdout)
	}
}

// watched is gVisor with a handle on its machines.
type watched struct {
	gvisor.Backend
	machines chan vmm.Machine
}

func watch() watched { return watched{machines: make(chan vmm.Machine, 16)} }

func (w watched) note(machine vmm.Machine, err error) (vmm.Machine, error) {
	w.machines <- machine
	return machine, err
}

func (w watched) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	return w.note(w.Backend.Boot(ctx, spec, files))
}

func (w watched) Restore(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	return w.note(w.Backend.Restore(ctx, spec, files, parts))
}

func open(t *testing.T, options recorder.Options, commands ...string) *recorder.Recorder {
	r := recordertest.Open(t, options)
	_, err := r.New(t.Context(), api.NewSession{Name: "a", Backend: gvisor.Name}, quiet)
	require.NoError(t, err)
	for _, command := range commands {
		run(t, r, command)
	}
	return r
}

// run records a step in session a, and waits for its snapshot.
func run(t *testing.T, r *recorder.Recorder, code string) (sessions.Step, string) {
	t.Helper()
	step, err := r.Exec(t.Context(), "a", api.Exec{Code: code}, quiet)
	require.NoError(t, err)
	step, err = r.Settled(t.Context(), step.ID)
	require.NoError(t, err)
	stdout, err := step.Output.Stdout.Read(r.Store())
	require.NoError(t, err)
	return step, string(stdout)
}

func TestAMachineThatDies(t *testing.T) {
	backend := watch()
	r := open(t, recorder.Options{Backends: []vmm.Backend{backend}}, "kept=yes; echo old > f")

	step, err := r.Exec(t.Context(), "a", api.Exec{Code: "echo new > f; echo so far; sleep 600"}, api.Listener{Output: func(sessions.Chunk) {
		require.NoError(t, (<-backend.machines).Close())
	}})
	require.NoError(t, err)
	require.True(t, step.Interrupted)
	require.Nil(t, step.ExitCode)
	require.EqualValues(t, len("so far\n"), step.Output.Stdout.Data.Size)
	_, output := run(t, r, "echo $kept; cat f")
	require.Equal(t, "yes\nold\n", output)

	require.NoError(t, (<-backend.machines).Close())
	step, output = run(t, r, "echo $kept")
	require.Equal(t, "yes\n", output)
	require.Contains(t, strings.Join(step.Notices, ""), "the machine had failed")
}

// lateJob writes its file after the step that starts it has ended.
const lateJob = "(sleep 0.3; echo late > f; exec sleep 600) &"

func TestStoppingKeepsBackgroundWork(t *testing.T) {
	backend := watch()
	r := open(t, recorder.Options{Backends: []vmm.Backend{backend}}, lateJob)
	machine := <-backend.machines
	require.Eventually(t, func() bool {
		state, err := machine.Guest().State(t.Context())
		return err == nil && len(state.Processes) == 1 && state.Processes[0].Command == "sleep 600"
	}, time.Minute, 20*time.Millisecond)
	_, err := r.Stop(t.Context(), "a")
	require.NoError(t, err)
	require.Empty(t, r.Machines())

	point, err := r.Store().ResumePoint(mustSession(t, r).ID)
	require.NoError(t, err)
	require.NotNil(t, point.Snapshot)
	step, output := run(t, r, "cat f; kill -0 $!")
	require.Equal(t, []any{"late\n", 0, 1, 2}, []any{output, *step.ExitCode, step.Counts.Created, step.Number})
	require.Empty(t, step.Notices)
}

func mustSession(t *testing.T, r *recorder.Recorder) sessions.Session {
	session, err := r.Store().Session("a")
	require.NoError(t, err)
	return session
}

func TestAnIdleMachineIsStoppedWithNothingLost(t *testing.T) {
	r := open(t, recorder.Options{IdleTimeout: 50 * time.Millisecond}, "kept=yes")
	require.Eventually(t, func() bool { return len(r.Machines()) == 0 }, time.Minute, 10*time.Millisecond)
	_, output := run(t, r, "echo $kept")
	require.Equal(t, "yes\n", output)
}

func TestCancellingInterruptsAndStillRecords(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a")
	ctx, cancel := context.WithCancel(t.Context())
	step, err := d.Exec(ctx, "a", api.NewExec("", "kept=yes; echo go; sleep 600", 0), api.Listener{Output: func(sessions.Chunk) { cancel() }})
	require.NoError(t, err)
	require.Equal(t, []any{true, 130, "go\n"}, []any{step.Interrupted, *step.ExitCode, step.Stdout})
	require.Equal(t, "yes\n", d.Run("a", "sh", "echo $kept").Stdout)
}

func TestConcurrentStepsTakeTurns(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a")
	var group sync.WaitGroup
	outputs := make([]string, 7)
	for range len(outputs) - 1 {
		group.Go(func() {
			step, _ := d.Exec(t.Context(), "a", api.Exec{Code: "n=$((n + 1)); printf $n"}, quiet)
			outputs[step.Step] = step.Stdout
		})
	}
	group.Wait()
	require.Equal(t, "123456", strings.Join(outputs, ""))
}

func TestAnUpgradeStrandsNothing(t *testing.T) {
	programs, helpers := vmmtest.Programs(t), t.TempDir()
	for _, name := range []string{"stepwind-gvisor", "stepwind-guest"} {
		require.NoError(t, os.Symlink(filepath.Join(programs, name), filepath.Join(helpers, name)))
	}
	t.Setenv("STEPWIND_HELPERS", helpers)
	r := open(t, recorder.Options{}, "kept=yes; echo file > f")
	for _, name := range []string{"stepwind-gvisor", "stepwind-guest"} {
		require.NoError(t, os.Remove(filepath.Join(helpers, name)))
		require.NoError(t, os.Symlink(filepath.Join(programs, "stepwind"), filepath.Join(helpers, name))) // a successor that can restore nothing
	}

	_, err := r.Restore(t.Context(), "a", api.Revive{}, quiet)
	require.NoError(t, err)
	_, output := run(t, r, "echo $kept")
	require.Equal(t, "yes\n", output)

	require.NoError(t, os.RemoveAll(filepath.Join(r.Store().Dir(), "tools")))
	_, err = r.Restore(t.Context(), "a@1", api.Revive{}, quiet)
	require.ErrorContains(t, err, "is not in the store")
	require.ErrorContains(t, err, "`stepwind restore a@1 --files-only`")
	require.Equal(t, 2, mustSession(t, r).Steps, "a failed restore changes nothing")
	require.Equal(t, "file\n", fileAt(t, r.Store(), "a@1", "f"))
}

func TestDriftInTheHostImageRefusesMemory(t *testing.T) {
	r := open(t, recorder.Options{})
	step, _ := run(t, r, "true")
	snapshot, err := r.Store().Snapshot(step.ID)
	require.NoError(t, err)
	require.NotEmpty(t, snapshot.ImageFiles, "the shell and its libraries are mapped")

	snapshot.ImageFiles[0].Size++ // as an upgrade of that package would look
	batch := r.Store().MemoryBatch()
	defer batch.Close()
	require.NoError(t, batch.CommitSnapshot(step.ID, *snapshot))
	_, err = r.Branch(t.Context(), "a", api.Branch{Name: "b"}, quiet)
	require.ErrorContains(t, err, snapshot.ImageFiles[0].Path+", which has changed since")
	_, err = r.Branch(t.Context(), "a", api.Branch{Name: "b", Revive: api.Revive{FilesOnly: true}}, quiet)
	require.NoError(t, err)
}
