package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAGuestLeadsNoCommandOutside(t *testing.T) {
	c := newCLI(t)
	host, out := t.TempDir(), t.TempDir()
	const secret = "only the host may read this"
	canary := filepath.Join(host, "canary")
	require.NoError(t, os.WriteFile(canary, []byte(secret), 0o644))
	c.Start("a")

	socket := filepath.Join(c.Store.Dir(), "daemon.sock")
	require.FileExists(t, socket)
	private := strings.Join([]string{canary, c.Store.Dir(), socket}, " ")
	require.Empty(t, c.ok("exec", "a", "--", `for path in `+private+`; do ls -d $path /proc/1/root$path; done 2>/dev/null; grep '\.sock' /proc/net/unix; true`))

	c.Run("a", "sh", fmt.Sprintf(`ln -s %s dir; ln -s %s file; ln -s ../../../../../..%[2]s up; ln -s %s store
		mkdir -- '.. ' -rf; echo odd > '.. /..\canary'; mkfifo fifo; mkdir /data/holes; truncate -s 1P /data/holes/huge`, host, canary, c.Store.Dir()))
	c.Run("a", "sh", "rm dir file; mkdir dir; echo guest | tee file dir/canary dir/new")
	for _, line := range []string{"cat a@2 file", "cat a@2 up", "cat a@2 dir/canary", "cat a@2 store/stepwind.db", "cat a@2 " + canary, "ls a@2 store/", "export a@2 dir " + out} {
		result := c.try(strings.Fields(line)...)
		require.Equal(t, exitFailure, result.code, line)
		require.Contains(t, result.stderr, "there is no ", line)
	}
	for _, line := range []string{"patch a@2", "patch a@2 a@3", "show a@2", "log a --trace", "diff a@2 a@3", "ls a /data/holes"} {
		require.NotContains(t, c.ok(strings.Fields(line)...), secret, line)
	}

	// The first export leaves links to the host where the second has files and directories.
	c.ok("export", "a@2", ".", out)
	c.ok("export", "a@3", ".", out, "--force")
	require.FileExists(t, filepath.Join(out, "dir", "new"))
	c.ok("restore", "a@2", "--files-only")
	require.NotContains(t, c.try("exec", "a", "--", "cat file up; echo guest | tee file dir/new").stdout, secret)

	text, err := os.ReadFile(canary)
	require.NoError(t, err)
	require.Equal(t, secret, string(text))
	require.NoFileExists(t, filepath.Join(host, "new"))
}
