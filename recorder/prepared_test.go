//go:build linux

package recorder_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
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

// A guess that is about to find no room must not pass for a machine that could make way.
func TestARestoreOfTheOnlyMachineOutlivesGuesses(t *testing.T) {
	r := recordertest.Open(t, recorder.Options{Backends: []vmm.Backend{&counted{}}, MaxMachines: 1})
	_, err := r.New(t.Context(), api.NewSession{Name: "a"}, api.Listener{})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var guessers sync.WaitGroup
	defer guessers.Wait()
	defer cancel()
	for range 2 {
		guessers.Go(func() {
			for ctx.Err() == nil {
				_, _ = r.Prepare(ctx, "a@0")
			}
		})
	}
	for range 8 {
		_, err := r.Restore(ctx, "a@0", api.Revive{}, api.Listener{})
		require.NoError(t, err)
	}
}

func TestAPreparedMachineGetsItsSessionsSecretsAndNetwork(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	backend := &counted{}
	r := recordertest.Open(t, recorder.Options{Backends: []vmm.Backend{backend}})
	for _, name := range []string{"a", "b"} {
		request := api.NewSession{Name: name, Secrets: map[string]string{"KEY": name + "-long-secret-value"}, AllowHosts: []string{server.Listener.Addr().String()}}
		_, err := r.New(t.Context(), request, api.Listener{})
		require.NoError(t, err)
	}
	ask := `echo ${KEY:0:1} $KEY; p=${http_proxy#http://}; p=${p%/}; exec 3<>/dev/tcp/${p/://}
		printf 'GET ` + server.URL + `/ HTTP/1.0\r\n\r\n' >&3; head -n 1 <&3`
	for _, c := range []struct {
		session, status string
		network         bool
		started         int
	}{{"b", "404", true, 1}, {"a", "403", false, 0}, {"a", "404", true, 0}} {
		prepared, err := r.Prepare(t.Context(), "a")
		require.NoError(t, err)
		require.True(t, prepared.Ready)
		before := len(backend.machines)
		outcome, err := r.Trial(t.Context(), c.session, api.Trial{Exec: api.Exec{Code: ask}, Network: c.network}, api.Listener{})
		require.NoError(t, err)
		require.Regexp(t, "^"+c.session+` .*KEY.*\nHTTP/1.. `+c.status, outcome.Stdout, outcome.Stderr)
		require.Len(t, backend.machines, before+c.started)
	}
}

func TestAPreparedMachineSaysThatItsImageStandsIn(t *testing.T) {
	r := open(t, recorder.Options{})
	session, err := r.Store().Session("a")
	require.NoError(t, err)
	require.NoError(t, r.Store().Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(session.ID, func(d *sessions.Details) { d.Config.ImageID = "host:" + strings.Repeat("0", 32) })
		return err
	}))
	prepared, err := r.Prepare(t.Context(), "a")
	require.NoError(t, err)
	require.True(t, prepared.Ready)
	var said string
	_, err = r.Branch(t.Context(), "a", api.Branch{Name: "b"}, api.Listener{Notice: func(notice string) { said += notice }})
	require.NoError(t, err)
	require.Contains(t, said, "stands in")
}
