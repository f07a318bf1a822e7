package fleet_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/member"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/vmmtest/fake"
)

func TestAFailedMachineIsReportedAfterAMove(t *testing.T) {
	f := newFleet(t)
	backend := &fake.Backend{Run: f.run}
	first := f.recorder("first", func(_ *fleet.Recorder, backends *[]vmm.Backend) { (*backends)[0] = backend })
	u := f.gateway(long)
	u.create("fix", "write f kept")
	machines, _ := backend.Live()
	require.NoError(t, errors.Join(machines[0].Close(), first.stop()))
	f.recorder("second", nil)
	step := u.run("fix", "read f")
	require.Equal(t, "kept", step.Stdout)
	require.Contains(t, strings.Join(step.Notices, "\n"), "so fix goes on from step 1, without what background jobs did since")
	require.Empty(t, u.run("fix", "read f").Notices)
}

func TestAnEarlierCrashIsNotReportedAfterADrain(t *testing.T) {
	f := newFleet(t)
	first := f.recorder("first", nil)
	u := f.gateway(long)
	session := u.create("fix", "set x 1")
	require.NoError(t, first.stop())
	f.start("second", func(ctx context.Context, settings fleet.Settings) error {
		// A container that is restarted finds the store that it died with.
		markers := storedir.Run(settings.Store, "live")
		if err := errors.Join(os.MkdirAll(markers, 0o700), os.WriteFile(filepath.Join(markers, session.ID), nil, 0o600)); err != nil {
			return err
		}
		settings.Recorder = &fleet.Recorder{Name: "second", Address: "0", LeaseTime: long}
		return member.Run(ctx, settings, []vmm.Backend{&fake.Backend{Run: f.run}})
	})
	require.Empty(t, u.run("fix", "get x").Notices)
}

func TestReadersDoNotTurnADrainIntoALoss(t *testing.T) {
	f := newFleet(t)
	owner := f.recorder("r", nil)
	u := f.gateway(long)
	u.create("fix", "set x 1")
	ctx, cancel := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	for range 8 {
		readers.Go(func() {
			for ctx.Err() == nil {
				_, _ = api.SessionRoute.Call(ctx, u, "fix", api.None{}, api.Listener{}) // each asks the owner for an upload
			}
		})
	}
	for i := range 5 {
		require.NoError(t, owner.stop())
		owner = f.recorder(strings.Repeat("r", i+2), nil)
		require.Empty(t, u.run("fix", "get x").Notices)
	}
}

func TestAPrunedSessionLeavesTheListOnceItIsMissed(t *testing.T) {
	f := newFleet(t)
	only := f.recorder("only", nil)
	f.gateway(long).create("old")
	require.NoError(t, only.stop())
	u := f.gateway(long)
	require.Equal(t, []string{"old"}, u.names())
	r, err := remote.Open(f.bucket, remote.Listener{})
	require.NoError(t, err)
	_, err = r.Prune(t.Context(), remote.PruneOptions{Names: []string{"old"}})
	require.NoError(t, err)
	_, err = u.try("old", "get x")
	require.ErrorIs(t, err, api.ReasonNoSession)
	require.NotContains(t, err.Error(), "did you mean")
	require.Empty(t, u.names())
}
