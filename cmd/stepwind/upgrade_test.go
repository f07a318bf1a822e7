package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

// olderDaemon answers on a new store's socket as the release's daemon does, until it is told to stop.
func olderDaemon(t *testing.T, machines string) (c cli, dir string) {
	dir, err := os.MkdirTemp("", "older") // short enough for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "daemon.sock"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path == api.ShutdownRoute.Path {
				_ = listener.Close()
			}
			fmt.Fprintf(w, `{"result": {"pid": 1, "machines": [%s]}}`, machines)
		}))
	}()
	return newCLI(t).with("STEPWIND_HOME=" + dir), dir
}

func TestAnIdleOlderDaemonIsStopped(t *testing.T) {
	c, dir := olderDaemon(t, "")
	require.Equal(t, "[]\n", c.ok("list", "--json"))
	require.NoFileExists(t, filepath.Join(dir, "daemon.sock"))
}

func TestABusyOlderDaemonKeepsItsStore(t *testing.T) {
	c, dir := olderDaemon(t, `{"session_id": "a"}`)
	for _, line := range []string{"list", "exec a -- true", "daemon start"} {
		result := c.try(strings.Fields(line)...)
		require.NotZero(t, result.code, line)
		require.Regexp(t, "^stepwind: .*`stepwind daemon stop`.*\n$", result.stderr, line)
	}
	require.Contains(t, c.ok("daemon", "status"), "1 live machine")
	require.Contains(t, c.try("doctor").stdout, "Next: run `stepwind doctor --fix`")
	require.Contains(t, c.try("doctor", "--fix").stderr, "nothing was changed")
	require.NoFileExists(t, filepath.Join(dir, "stepwind.db"))

	c.ok("daemon", "stop")
	c.ok("list")
}
