//go:build linux

package recorder_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/vmm"
)

func TestPreparedMachinesAreUsedOnceAndMakeWay(t *testing.T) {
	backend := &counted{}
	r := recordertest.Open(t, recorder.Options{Backends: []vmm.Backend{backend}, MaxMachines: 3, MaxPrepared: 2})
	_, err := r.New(t.Context(), api.NewSession{Name: "a"}, api.Listener{})
	require.NoError(t, err)
	for i := range 3 {
		_, err := r.Exec(t.Context(), "a", api.Exec{Code: "n=" + strconv.Itoa(i+1)}, api.Listener{})
		require.NoError(t, err)
	}
	prepare := func(ref string) bool {
		prepared, err := r.Prepare(t.Context(), ref)
		require.NoError(t, err)
		return prepared.Ready
	}
	// try returns what a fork prints, and how many machines were started for it.
	try := func(ref string) (string, int) {
		before := len(backend.machines)
		outcome, err := r.Trial(t.Context(), ref, api.Trial{Exec: api.Exec{Code: "echo $n; n=spoilt"}}, api.Listener{})
		require.NoError(t, err)
		return strings.TrimSpace(outcome.Stdout), len(backend.machines) - before
	}
	requireTrial := func(ref, output string, started int) {
		t.Helper()
		got, count := try(ref)
		require.Equal(t, []any{output, started}, []any{got, count})
	}

	for _, ref := range []string{"a@1", "a@1", "a@2"} {
		require.True(t, prepare(ref))
	}
	require.Len(t, backend.machines, 3)
	requireTrial("a@1", "1", 0)
	requireTrial("a@1", "1", 1)

	require.True(t, prepare("a@0") && prepare("a@1"), "the oldest guess makes way for a new one")
	requireTrial("a@3", "3", 1)
	require.Len(t, r.Machines(), 1, "a guess makes way before a session's machine does")
	_, err = r.Restore(t.Context(), "a@1", api.Revive{}, api.Listener{})
	require.NoError(t, err)
	require.False(t, r.HasPrepared())
	step, err := r.Exec(t.Context(), "a", api.Exec{Code: "[ $n = 1 ]"}, api.Listener{})
	require.NoError(t, err)
	require.Zero(t, *step.ExitCode)
	requireTrial("a", "1", 1)

	for _, name := range []string{"b", "c"} {
		_, err = r.Branch(t.Context(), "a", api.Branch{Name: name}, api.Listener{})
		require.NoError(t, err)
	}
	require.False(t, prepare("a@0"), "a guess stops no session's machine")
	require.Equal(t, 3, backend.peak)
}
