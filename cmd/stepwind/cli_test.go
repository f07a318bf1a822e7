package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/recordertest"
)

// cli runs the built binary against a store of its own.
type cli struct {
	*recordertest.Daemon
	t *testing.T
	// env, if it is set, says where the store is, in place of --store.
	env []string
}

type outcome struct {
	stdout, stderr string
	code           int
}

func newCLI(t *testing.T) cli { return cli{Daemon: recordertest.NewDaemon(t), t: t} }

func (c cli) with(env ...string) cli {
	c.env = slices.Concat(c.env, env)
	return c
}

func (c cli) command(args ...string) *exec.Cmd {
	if c.env != nil {
		command := exec.Command(c.Program, args...)
		command.Env = append(command.Environ(), c.env...)
		return command
	}
	return exec.Command(c.Program, append([]string{"--store", c.Store.Dir()}, args...)...)
}

func (c cli) try(args ...string) outcome {
	c.t.Helper()
	command := c.command(args...)
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(c.t, err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// ok runs a command that must succeed, and returns its standard output.
func (c cli) ok(args ...string) string {
	c.t.Helper()
	result := c.try(args...)
	require.Zero(c.t, result.code, "%v\n%s", args, result.stderr)
	return result.stdout
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

type object = map[string]any
