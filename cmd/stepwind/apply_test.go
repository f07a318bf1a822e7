package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestApplyAndUndo(t *testing.T) {
	c, dir := newCLI(t), t.TempDir()
	sessionstest.Create(t, c.Store, "fix", sessionstest.Step{Write: map[string]string{"/workspace/a": "theirs\n", "/workspace/b\x1b[2J": "b"}})
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a"), []byte("ours\n"), 0o644))
	requireFiles := func(count int) {
		t.Helper()
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, count)
	}

	require.Contains(t, c.try("apply", "fix").stderr, "name the folder")
	require.Equal(t, 2, c.try("apply", "fix", dir, "--conflicts", "ours").code)
	refused := c.try("apply", "fix", dir)
	require.Equal(t, 1, refused.code)
	require.Equal(t, "conflict  a: another file of this name was made here\n", refused.stdout)
	foreseen := decode[applied](t, c.try("apply", "fix", dir, "--conflicts", "markers", "--dry-run", "--json").stdout)
	require.Equal(t, []appliedFile{{Path: "b\x1b[2J", Change: "created"}}, foreseen.Changes)
	requireFiles(1)

	marked := c.try("apply", "fix", dir, "--conflicts", "markers")
	require.Equal(t, 1, marked.code)
	require.NotContains(t, marked.stdout, "\x1b")
	requireFiles(2)
	c.ok("apply", "--undo", "--dry-run", dir)
	requireFiles(2)
	c.ok("apply", "--undo")
	requireFiles(1)
	require.Contains(t, c.try("apply", "--undo").stderr, "no apply to undo")
}
