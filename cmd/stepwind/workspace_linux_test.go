package main

import (
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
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

func TestASecondCopyOfAFolderEqualsAWholeOne(t *testing.T) {
	c, host := newCLI(t), t.TempDir()
	key := "AKIA" + "QYLPMN5HGZ3T7BXE"
	plantFiles(t, host, map[string]string{"same/key": "id=" + key + "\n", "same/plain": "1", "src/edited": "old", "src/gone": "", "was-a-file": "", "was-a-dir/x": "", "left-out": ""})
	time.Sleep(50 * time.Millisecond) // a file that changed within the clock's last tick is always sent again
	start := func(name string, flags ...string) sessions.Step {
		c.ok(append([]string{"new", name, "--backend", "gvisor", "--no-toolchain", "--workspace", host}, flags...)...)
		at, err := sessions.Resolve(c.Store, name)
		require.NoError(t, err)
		return at.Step
	}
	start("first")
	edit := exec.Command("sh", "-ec", `cp -p src/edited old; printf new >src/edited; touch -r old src/edited; rm old src/gone
		rm -r was-a-file was-a-dir; mkdir was-a-file; touch was-a-file/x was-a-dir; chmod 700 src; ln -s same link`)
	edit.Dir = host
	require.NoError(t, edit.Run())

	second := start("second", "--exclude", "left-out")
	require.NoError(t, os.RemoveAll(filepath.Join(c.Store.Dir(), "cache")))
	whole := start("whole", "--exclude", "left-out")
	const listing = `find . -mindepth 1 -printf '%p %y %m %l\n' | sort; stat -c '%n %Y' same src same/plain; cat src/edited same/plain`
	require.Equal(t, c.ok("exec", "whole", "--", listing), c.ok("exec", "second", "--", listing))
	require.Equal(t, whole.Counts, second.Counts)
	require.Equal(t, whole.Findings, second.Findings)
	require.Equal(t, whole.Masks, second.Masks)
	require.NotEmpty(t, second.Masks)
	trace, err := second.LoadTrace(c.Store)
	require.NoError(t, err)
	require.Zero(t, trace.WritersUnknown, "no process wrote the files that were kept")
	// A file that was sent again would have been changed just now.
	require.Equal(t, c.ok("exec", "second", "--", "stat -c %y same/plain"), c.ok("exec", "second", "--", "stat -c %z same/plain"))

	c.ok("rm", "whole")
	start("orphan", "--exclude", "left-out")
	require.Equal(t, "new", c.ok("exec", "orphan", "--", "cat src/edited"), "with its base deleted, the copy is whole")
}

func TestASecondCopyOfAFolderReliesOnNothingDamaged(t *testing.T) {
	c, host := newCLI(t), t.TempDir()
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	plantFiles(t, host, map[string]string{"noise": string(noise)})
	time.Sleep(50 * time.Millisecond)
	c.ok("new", "old", "--backend", "gvisor", "--no-toolchain", "--workspace", host)
	packs, err := filepath.Glob(filepath.Join(c.Store.Dir(), "packs", "data", "*"))
	require.NoError(t, err)
	pack, err := os.OpenFile(packs[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = pack.WriteAt([]byte("damage"), 500_000)
	require.NoError(t, errors.Join(err, pack.Close()))

	c.ok("new", "fresh", "--backend", "gvisor", "--no-toolchain", "--workspace", host)
	require.Equal(t, sha256.Sum256(noise), sha256.Sum256([]byte(c.ok("cat", "fresh", "noise"))))
}
