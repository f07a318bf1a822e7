package tui

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
)

func TestInterruptingAnAgentsStep(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("agent", "true")
	u := start(t, Options{Reader: d.Store, Client: d.Client, Refs: []string{"agent"}}, 100, 30)
	u.press("X").sees("running no step")

	started, interrupted := make(chan struct{}), make(chan bool, 1)
	hasStarted := sync.OnceFunc(func() { close(started) })
	go func() {
		defer hasStarted()
		step, _ := d.Exec(t.Context(), "agent", api.NewExec("sh", "echo go; sleep 1000", 0), api.Listener{Output: func(sessions.Chunk) { hasStarted() }})
		interrupted <- step.Interrupted
	}()
	<-started
	u.refresh().press("X").sees("Interrupted the running step of agent")
	require.True(t, <-interrupted)
}
