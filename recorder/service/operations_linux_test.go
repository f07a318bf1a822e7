package service_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/recorder/service"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// alike calls an operation straight on the store and through the daemon, which must agree.
func alike[Request, Reply any](t *testing.T, d *recordertest.Daemon, route api.Route[Request, Reply], target string, request Request) Reply {
	t.Helper()
	direct, err := route.Call(t.Context(), service.ForStore(func() (*store.Store, error) { return d.Store, nil }), target, request, quiet)
	require.NoError(t, err)
	served, err := route.Call(t.Context(), d, target, request, quiet)
	require.NoError(t, err)
	require.Equal(t, direct, served)
	return served
}

func TestFindingTheCause(t *testing.T) {
	d, ctx := recordertest.NewDaemon(t), t.Context()
	d.Start("a", `printf 'one\ntwo\n' > f`, "seq 1000", "sed -i s/two/2/ f")
	_, err := d.Stop(ctx, "a") // so that no snapshot's state changes between two reads
	require.NoError(t, err)

	blamed := alike(t, d, api.BlameRoute, "a", api.Blame{Path: "f"})
	require.Len(t, blamed.Lines, 2)
	require.Equal(t, []jsonview.BlameLine{
		{Line: 1, Step: new(1), Text: "one", Program: "bash", PID: blamed.Lines[0].PID}, {Line: 2, Step: new(3), Text: "2", Program: "sed", PID: blamed.Lines[1].PID},
	}, blamed.Lines)
	require.Equal(t, "sed -i s/two/2/ f", blamed.Steps[1].Command)
	history := alike(t, d, api.HistoryRoute, "a@2", api.History{Path: "f"})
	require.Len(t, history.Steps, 1)
	require.Equal(t, "/workspace/f", history.Steps[0].Trace.FilesCreated[0].Path)

	patched := alike(t, d, api.PatchRoute, "a", api.Patch{From: "a@1"})
	require.Contains(t, patched.Patch, "-two\n+2\n")
	var streamed strings.Builder
	rest, err := api.PatchRoute.Call(ctx, d, "a", api.Patch{From: "a@1", Stream: true}, api.Listener{Output: func(chunk sessions.Chunk) { streamed.Write(chunk.Data) }})
	require.NoError(t, err)
	require.Equal(t, []any{patched.Patch, "", 1}, []any{streamed.String(), rest.Patch, rest.Files})

	step := alike(t, d, api.StepRoute, "a@2", api.Paging{})
	require.Equal(t, step.Summary(), alike(t, d, api.StepsRoute, "a", api.Range{From: 2, Limit: 1}).Steps[0])
	require.Equal(t, jsonview.OutputPart{Text: "2\n3\n", Offset: 2, Size: int64(len(step.Stdout)), NextOffset: 6}, alike(t, d, api.OutputRoute, "a@2", api.OutputRange{Offset: 2, Limit: 4}))

	_, err = d.Branch(ctx, "a", api.Branch{Revive: api.Revive{Backend: "qemu"}}, quiet)
	require.ErrorIs(t, err, api.ReasonNeedsFilesOnly)
	_, err = d.File(ctx, "a", "missing")
	require.ErrorIs(t, err, api.ReasonNoFile)

	var heard []api.Checked
	check := api.Check{Command: "grep -q two f"}
	found, err := api.BisectRoute.Call(ctx, d, "a", api.Bisect{Check: check, Good: "1"}, api.Listener{Progress: func(p api.Progress) { heard = append(heard, p.Checked) }})
	require.NoError(t, err)
	require.Equal(t, []int{2, 3}, []int{found.LastGood, found.FirstBad})
	require.Equal(t, found.Trials, heard)

	web := httptest.NewServer(d.Proxy())
	defer web.Close()
	post := func(path, body string, header http.Header) *http.Response {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, web.URL+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header = header
		response, err := web.Client().Do(request)
		require.NoError(t, err)
		return response
	}
	response := post("/v1/refs/a/probe", `{"command": "seq 100000; grep -q two f", "from": 1}`, http.Header{})
	var probed api.Probed
	require.NoError(t, json.NewDecoder(response.Body).Decode(&probed))
	require.NoError(t, response.Body.Close())
	require.Equal(t, "broken at step 3, and never fixed", probed.Summary)
	require.True(t, probed.Trials[0].Truncated && len(probed.Trials[0].Stdout) == 256<<10 && strings.HasSuffix(probed.Trials[0].Stdout, "\n100000\n"))
}

func TestASearchEndsWhenItsClientHangsUp(t *testing.T) {
	r := recordertest.Open(t, recorder.Options{})
	operations := service.New(r)
	_, err := api.NewRoute.Call(t.Context(), operations, "", api.NewSession{Name: "a", Backend: "gvisor"}, quiet)
	require.NoError(t, err)
	connection, hangUp := context.WithTimeout(t.Context(), time.Second)
	defer hangUp()
	ctx := api.WithPeer(t.Context(), api.Peer{Connection: connection})
	_, err = api.ProbeRoute.Call(ctx, operations, "a", api.Probe{Check: api.Check{Command: "sleep 1000"}}, quiet)
	require.ErrorIs(t, err, context.Canceled)
}
