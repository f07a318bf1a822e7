package main

import (
	"bufio"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// startUntilItSpeaks starts a command, and returns once it has printed a line on either stream.
func (c cli) startUntilItSpeaks(args ...string) *exec.Cmd {
	c.t.Helper()
	command := c.command(args...)
	output, err := command.StdoutPipe()
	require.NoError(c.t, err)
	command.Stderr = command.Stdout
	require.NoError(c.t, command.Start())
	c.t.Cleanup(func() { _ = command.Process.Kill() })
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(c.t, err)
	return command
}

func TestAKilledRmDeletesNothingAndAnyClientInterruptsAStep(t *testing.T) {
	c := newCLI(t)
	c.Start("a")
	require.Equal(t, api.Interrupted{}, decode[api.Interrupted](t, c.ok("interrupt", "a", "--json")))
	step := c.startUntilItSpeaks("exec", "a", "--timeout", "0", "--", "echo started; sleep 1000")
	rm := c.startUntilItSpeaks("rm", "a") // which says what it waits for
	require.NoError(t, rm.Process.Kill())
	require.Error(t, rm.Wait())

	require.True(t, decode[api.Interrupted](t, c.ok("interrupt", "a", "--json")).Interrupted)
	require.Error(t, step.Wait())
	require.Equal(t, "still here\n", c.ok("exec", "a", "--", "echo still here"))
	listed := decode[jsonview.Timeline](t, c.ok("log", "a", "--json", "--summary")).Steps
	require.Len(t, listed, 2)
	require.Equal(t, []any{true, int64(len("started\n"))}, []any{listed[0].Interrupted, listed[0].StdoutBytes})
	require.Contains(t, c.try("interrupt", "b").stderr, `no session is named "b"`)
}
