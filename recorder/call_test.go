//go:build linux

package recorder_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

func TestAKeyCoversTheWholeRequestAndTellsOfARestore(t *testing.T) {
	d, ctx := debug(t), t.Context()
	exec := api.Exec{Code: "true", Caller: api.Caller{IdempotencyKey: "exec"}}
	first, err := d.Exec(ctx, "a", exec, quiet)
	require.NoError(t, err)
	for _, change := range []func(*api.Exec){
		func(e *api.Exec) { e.Subshell = true }, func(e *api.Exec) { e.TimeoutMS = 5 },
		func(e *api.Exec) { e.State = json.RawMessage("1") }, func(e *api.Exec) { e.Via = "b" },
	} {
		other := exec
		change(&other)
		_, err := d.Exec(ctx, "a", other, quiet)
		require.ErrorIs(t, err, sessions.ErrConflict, other)
	}

	edit := api.Edit{Path: "keep", Old: "a", New: "b", Harness: api.Harness{Caller: api.Caller{IdempotencyKey: "edit"}}}
	_, err = d.Edit(ctx, "a", edit, quiet)
	require.NoError(t, err)
	edit.All = true
	_, err = d.Edit(ctx, "a", edit, quiet)
	require.ErrorIs(t, err, sessions.ErrConflict)

	dir := t.TempDir()
	put := func() error {
		upload, err := d.UploadPath(ctx, dir, quiet)
		require.NoError(t, err)
		_, err = d.Put(ctx, "a", api.Put{Upload: upload.ID, Path: "in", Caller: api.Caller{IdempotencyKey: "put"}}, quiet)
		return err
	}
	require.NoError(t, put())
	require.NoError(t, put(), "the same files, uploaded again")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "new"), nil, 0o600))
	require.ErrorIs(t, put(), sessions.ErrConflict)

	again, err := d.Exec(ctx, "a", exec, quiet)
	require.NoError(t, err)
	require.Equal(t, first.Notices, again.Notices)
	_, err = d.Restore(ctx, "a@1", api.Revive{}, quiet)
	require.NoError(t, err)
	again, err = d.Exec(ctx, "a", exec, quiet)
	require.NoError(t, err)
	require.Equal(t, first.ID, again.ID)
	require.Contains(t, strings.Join(again.Notices, "\n"), "a restore has since undone")
}

func TestHangingUpWithdrawsACallQueuedBehindAHeldOne(t *testing.T) {
	d := debug(t, sessions.Condition{On: sessions.OnCommand, Pattern: "held"})
	_, answer := d.hold(d.exec("echo held"))
	web := httptest.NewServer(d.Proxy())
	defer web.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, web.URL+"/v1/sessions/a/exec", strings.NewReader(`{"code": "touch late"}`))
	require.NoError(t, err)
	request.Header.Set("Accept", api.StreamType)
	queued, err := web.Client().Do(request)
	require.NoError(t, err)
	var message api.Message
	require.NoError(t, json.NewDecoder(queued.Body).Decode(&message))
	require.Equal(t, new(true), message.Held)
	require.NoError(t, queued.Body.Close())
	web.Close() // which waits until the hang-up has been passed on
	_, err = d.Status(t.Context())
	require.NoError(t, err)

	d.decide(api.Decide{Continue: true}, answer)
	require.Equal(t, "keep\n", d.Run("a", "sh", "ls").Stdout)
}
