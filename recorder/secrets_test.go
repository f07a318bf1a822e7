//go:build linux

package recorder_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/gvisor"
)

func TestASymlinkPutsNoSecretInAnError(t *testing.T) {
	r := recordertest.Open(t, recorder.Options{})
	_, err := r.New(t.Context(), api.NewSession{Name: "a", Backend: gvisor.Name, Secrets: map[string]string{"KEY": "made*up-value"}}, quiet)
	require.NoError(t, err)
	run(t, r, `mkdir "d-$KEY"; : > "f-$KEY"; ln -s "d-$KEY" dir; ln -s "f-$KEY" file; ln -s "../tmp/./$KEY.txt" dangling`)
	masked := r.Store().Masked(sessions.MaskSecrets)
	at, err := sessions.Resolve(masked, "a")
	require.NoError(t, err)
	view, err := files.Open(masked, recorder.Images(r.Store().Dir()), at)
	require.NoError(t, err)
	for name, want := range map[string]string{
		"dangling": "/tmp/*************.txt", "dir": "/d-************* ", "dir/none": "/d-*************/none", "file/below": "/f-************* ",
	} {
		entry, err := view.Stat(name)
		if err == nil {
			_, err = view.Read(entry)
		}
		require.ErrorContains(t, err, want)
	}
}

func TestATriedCallShowsNoSecret(t *testing.T) {
	r := recordertest.Open(t, recorder.Options{})
	_, err := r.New(t.Context(), api.NewSession{Name: "a", Backend: gvisor.Name, Paused: true, Secrets: map[string]string{"KEY": "made-up-value"}}, quiet)
	require.NoError(t, err)
	var agent sync.WaitGroup
	ctx, hangUp := context.WithCancel(t.Context())
	defer agent.Wait()
	defer hangUp()
	agent.Go(func() { _, _ = r.Exec(ctx, "a", api.Exec{Code: ": > f-$KEY"}, quiet) })
	var tried jsonview.Step
	require.Eventually(t, func() bool {
		tried, err = r.Try(t.Context(), "a", api.Try{}, quiet)
		return err == nil
	}, time.Minute, 20*time.Millisecond)
	require.Equal(t, "/workspace/f-*************", tried.Trace.FilesCreated[0].Path)
}
