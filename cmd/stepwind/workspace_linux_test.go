package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWorktreesSubfolderIsTakenAsItIs(t *testing.T) {
	c, host := newCLI(t), t.TempDir()
	plantFiles(t, host, map[string]string{"repo/api/settings": "1\n", "repo/api/data/rows": "", "repo/.gitignore": "*.log\n"})
	prepare := exec.Command("sh", "-ec", `git init -q; git add .gitignore api/settings; git -c user.name=T -c user.email=t@example.com commit -qm first
		git worktree add -q ../topic; mv api/data ../topic/api; touch ../topic/api/old.log`)
	prepare.Dir = host + "/repo"
	if output, err := prepare.CombinedOutput(); err != nil {
		t.Skipf("git cannot make a worktree here: %s", output)
	}
	dir, err := filepath.EvalSymlinks(host + "/topic/api")
	require.NoError(t, err)
	c.ok("new", "a", "--backend", "gvisor", "--no-toolchain", "--workspace", dir, "--exclude", "data/")

	require.Equal(t, "old.log\nsettings\n M settings\nsecond\nfirst\n", c.ok("exec", "a", "--", "ls; echo 2 >settings; git status --short; git commit -qam second; git log --format=%s"))
	c.ok("branch", "a", "b", "--files-only")
	require.Equal(t, "2\n", c.ok("exec", "b", "--", "cat "+dir+"/settings"), "the folder's own path leads to the copy")
	branch, err := c.Store.Session("b")
	require.NoError(t, err)
	require.Equal(t, []string{dir, "api/"}, []string{branch.Source.Dir, branch.Source.Prefix})
}
