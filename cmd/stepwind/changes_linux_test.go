package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABranchHasTheLimitsThatItAsksFor(t *testing.T) {
	c := newCLI(t)
	c.ok("new", "a", "--backend", "gvisor", "--no-toolchain", "--memory", "64M", "--disk", "8M", "--cpus", "1")
	c.ok("exec", "a", "--", "kept=yes")
	const fill, hold = "head -c 12M /dev/zero | tr '\\0' x >big", "dd if=/dev/zero of=/dev/null bs=100M count=30"
	require.Contains(t, c.try("exec", "a", "--", fill).stderr, "disk limit of 8 MiB; `stepwind branch a@1 NAME --disk 16M`")
	require.Contains(t, c.try("exec", "a", "--", "rm big; "+hold).stderr, "`stepwind branch a@2 NAME --memory 128M`")

	c.ok("branch", "a@1", "b", "--memory", "256M", "--disk", "16M", "--cpus", "2")
	require.Equal(t, "yes\n", c.ok("exec", "b", "--", fill+" && "+hold+" && echo $kept"))
	c.ok("restore", "b@0")
	c.ok("exec", "b", "--", fill)
	require.Contains(t, c.try("branch", "a", "c", "--memory", "1M").stderr, "from 64M")
}

func TestABranchHasTheHostsAndSecretsThatItAsksFor(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached") }))
	defer server.Close()
	c := newCLI(t)
	c = c.with("STEPWIND_HOME="+c.Store.Dir(), "http_proxy=", "HTTP_PROXY=", "KEY=first-value")
	c.ok("new", "a", "--backend", "gvisor", "--no-toolchain", "--secret", "KEY")
	if c.try("exec", "a", "--", "old=$KEY; command -v curl && command -v python3").code != 0 {
		t.Skip("the host lacks curl or Python")
	}
	c.ok("exec", "a", "--lang", "python", "--", "import os")

	c.with("KEY=second-value", "MORE=third-value").ok("branch", "a", "b", "--allow-host", server.Listener.Addr().String(), "--secret", "KEY", "--secret", "MORE")
	fetch := "curl -fsS " + server.URL
	require.Equal(t, "'sec thi'\n", c.ok("exec", "b", "--lang", "python", "--", "os.environ['KEY'][:3] + ' ' + os.environ['MORE'][:3]"))
	require.Regexp(t, `^\[secret:KEY\] \[secret:KEY_earlier_\d\] \[secret:MORE\]\nreached$`, c.ok("exec", "b", "--", "echo $KEY $old $MORE; "+fetch))
	require.NotContains(t, c.ok("exec", "b", "--", "env"), "earlier")
	require.NotZero(t, c.try("exec", "a", "--", fetch).code, "the parent gains nothing")

	c.ok("branch", "b", "offline", "--no-network")
	require.Contains(t, c.try("exec", "offline", "--", fetch).stderr, "403")
	c.ok("daemon", "stop")
	c.ok("restore", "b@0")
	require.Equal(t, "sec reached", c.ok("exec", "b", "--", `printf '%.3s ' $KEY; `+fetch), "a step from before the branch gets them too")
}

func TestASnapshotOutlastsAnUpgradeOfTheHost(t *testing.T) {
	c, tools := newCLI(t), t.TempDir()
	install := func(dir, program string) {
		source, err := exec.LookPath(program)
		require.NoError(t, err)
		data, err := os.ReadFile(source)
		require.NoError(t, err)
		require.NoError(t, os.RemoveAll(filepath.Join(tools, dir, "cat")))
		plantFiles(t, tools, map[string]string{dir + "/cat": string(data)})
	}
	install("replaced", "cat")
	install("removed", "cat")
	c.ok("new", "a", "--backend", "gvisor", "--no-toolchain", "--with", tools+"/replaced", "--with", tools+"/removed")
	c.ok("exec", "a", "--", "exec 7> >("+tools+"/replaced/cat | "+tools+"/removed/cat >out); echo one >&7; until [ -s out ]; do sleep 0.05; done")
	install("replaced", "ls")
	c.ok("exec", "a", "--", "true") // its snapshot is taken after the upgrade, but uses the file from before
	require.NoError(t, os.RemoveAll(tools+"/removed"))
	c.ok("daemon", "stop")
	c.ok("gc")

	for _, step := range []string{"1", "2"} {
		require.Contains(t, c.try("branch", "a@"+step, "b"+step).stderr, "keeps their earlier versions")
		require.Equal(t, "one\ntwo\n", c.ok("exec", "b"+step, "--", "echo two >&7; until grep -q two out; do sleep 0.05; done; cat out"))
	}
	c.ok("branch", "a", "fresh", "--files-only")
	require.Equal(t, "out\n", c.ok("exec", "fresh", "--", tools+"/replaced/cat"))

	for _, name := range []string{"b1", "b2", "fresh", "a"} {
		c.ok("rm", name)
	}
	c.ok("gc")
	left, err := filepath.Glob(c.Store.Dir() + "/images/kept/*/*")
	require.NoError(t, err)
	require.Empty(t, left)
}
