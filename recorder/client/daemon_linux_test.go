package client_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
)

func TestADaemonThatDies(t *testing.T) {
	d, ctx := recordertest.NewDaemon(t), t.Context()
	d.Start("a")
	pid := func() int {
		status, err := d.Status(ctx)
		require.NoError(t, err)
		require.NotZero(t, status.PID)
		return status.PID
	}

	t.Run("before it reads a request is replaced", func(t *testing.T) {
		dying := pid()
		require.NoError(t, syscall.Kill(dying, syscall.SIGSTOP)) // its socket still takes connections
		time.AfterFunc(300*time.Millisecond, func() { _ = syscall.Kill(dying, syscall.SIGKILL) })
		step := d.Run("a", "sh", "echo once >> log; cat log")
		require.Equal(t, []any{1, "once\n"}, []any{step.Step, step.Stdout})
	})

	t.Run("during a step is reported, and the step is not sent again", func(t *testing.T) {
		dying := pid()
		_, err := d.Exec(ctx, "a", api.Exec{Code: "echo started; sleep 20"}, api.Listener{
			Output: func(sessions.Chunk) { _ = syscall.Kill(dying, syscall.SIGKILL) },
		})
		require.ErrorIs(t, err, api.ReasonDisconnected)
		session, err := d.Session(ctx, "a")
		require.NoError(t, err)
		require.Equal(t, 1, session.Steps)
	})
}
