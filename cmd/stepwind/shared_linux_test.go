package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/shared/sharedtest"
)

func localFiles(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	return dir
}

func TestSharedFilesInAPostmortem(t *testing.T) {
	c, other := newCLI(t), newCLI(t)
	local := localFiles(t, map[string]string{"old/notes": "old\n", "new/mem/notes": "new\n", "new/plain": "plain\n", "run": "echo ran\n"})
	c.ok("shared", "put", "team", local+"/old")
	c.ok("shared", "put", "skills", local+"/run")
	c.ok("new", "a", "--backend", "gvisor", "--shared", "mem=team", "--shared", "/skills=skills:ro")
	require.Equal(t, "old\nran\n", c.ok("exec", "a", "--", "cat mem/notes; /skills/run"))
	c.ok("put", "a", local+"/new", ".")
	require.Equal(t, "new\nplain\n", c.ok("exec", "a", "--", "cat mem/notes plain"))
	require.Contains(t, c.try("put", "a", local+"/run", "/skills").stderr, "/skills is shared read-only")
	c.ok("put", "a", local+"/run", "mem")
	c.ok("shared", "rm", "team", "notes")
	require.Equal(t, "run\n", c.ok("exec", "a", "--", "ls mem"))
	require.Equal(t, "old\n", c.ok("shared", "cat", "team", "notes", "--version", "1"))

	c.ok("rerun", "a", "--name", "again")
	c.ok("rerun", "a", "--name", "branched", "--from", "2")
	require.Equal(t, "new\n", c.ok("cat", "branched", "mem/notes"))
	require.Len(t, decode[[]object](t, c.ok("shared", "log", "team", "--json")), 4, "a rerun writes to its own copy")
	c.ok("rerun", "a", "--name", "asked", "--shared", "mem=team")
	require.Equal(t, "asked@2", decode[object](t, c.ok("shared", "cat", "team", "notes", "--json"))["author"])
	c.ok("gc")
	c.ok("check")

	// Another store has no such space, and still shows what the agent knew.
	file := filepath.Join(t.TempDir(), "a.stepwind")
	c.ok("bundle", "a", "-o", file)
	other.ok("import", file)
	require.Equal(t, "old\n", other.ok("cat", "a@1", "mem/notes"))
	require.Contains(t, other.ok("ls", "a@5", "mem"), "notes")
	require.Contains(t, other.ok("show", "a@3"), "/workspace/mem: team, version 2")
	require.Contains(t, other.ok("log", "a", "--trace"), "/workspace/mem/run (9 B; team, version 3)")
	require.Contains(t, other.ok("history", "a", "mem/notes"), "team, version 2")
	require.Regexp(t, `- +1 +old`, other.ok("blame", "a@1", "mem/notes"))
	require.Regexp(t, `2 +put .* new`, other.ok("blame", "a@3", "mem/notes"))
	require.Contains(t, other.try("blame", "a@1", "mem/notes").stderr, "from outside this session")
	require.Empty(t, other.try("blame", "a@3", "mem/notes").stderr, "every line has its step")
	require.Regexp(t, `changed +mem/notes`, other.ok("diff", "a@1", "a@3"))
	require.Regexp(t, `deleted in B +mem/notes`, other.ok("diff", "a@5", "a"))
	other.ok("branch", "a@1", "kept", "--files-only", "--shared", "mem=team:private")
	require.Equal(t, "old\n", other.ok("exec", "kept", "--", "cat mem/notes"))
	other.ok("restore", "a", "--files-only")
	require.Contains(t, other.try("put", "a", local+"/run", "mem/mine").stderr, "--shared /workspace/mem=team:private")
	require.Equal(t, "mine\n", other.ok("exec", "a", "--", "ls mem"))
	require.Equal(t, "[]\n", other.ok("shared", "ls", "--json"))

	for flag, why := range map[string]string{"mem": "a directory and a space", "mem=a/b": "cannot name a space", "mem=a:rw": "no mode", ".=a": "whole workspace", "/proc/x=a": "cannot be a shared path", "/data/x=a": "overlaps"} {
		require.Contains(t, c.try("new", "bad", "--backend", "gvisor", "--shared", "/data=b", "--shared", flag).stderr, why)
	}
}

func TestSharedCommandsRefuseWhatTheyCannotMean(t *testing.T) {
	c := newCLI(t)
	c.ok("shared", "put", "team", localFiles(t, map[string]string{"f": "one\n"}))
	for why, args := range map[string][]string{
		"team has no version 2: its latest is 1": {"cat", "team", "f", "--version", "2"},
		"typo has no version 1":                  {"ls", "typo", "--version", "1"},
		"cannot be negative":                     {"ls", "team", "--version", "-1"},
		"needs a SPACE":                          {"ls", "--version", "1"},
		"PATH is empty":                          {"rm", "team", ""},
	} {
		failed := c.try(append([]string{"shared"}, args...)...)
		require.NotZero(t, failed.code, args)
		require.Contains(t, failed.stderr, why)
	}
	require.Equal(t, "one\n", c.ok("shared", "cat", "team", "f"))
	c.ok("shared", "rm", "team", "/")
	require.Equal(t, "[]\n", c.ok("shared", "ls", "team", "--json"))
}

func TestATeamsDatabaseAndItsOutage(t *testing.T) {
	url, stop := sharedtest.Postgres(t)
	c, teammate := newCLI(t), newCLI(t)
	local := localFiles(t, map[string]string{"own/f": "own\n", "team/g": "team\n"})
	c.ok("shared", "put", "team", local+"/own")
	c.ok("new", "a", "--backend", "gvisor", "--shared", "mem=team")
	teammate.ok("shared", "database", url)
	teammate.ok("shared", "put", "team", local+"/team")
	require.Equal(t, "team\n", teammate.ok("shared", "cat", "team", "g", "--version", "1"))

	said := c.ok("shared", "database", url)
	moved := c.try("exec", "a", "--", "cat mem/*")
	require.Equal(t, "team\n", moved.stdout)
	require.Contains(t, moved.stderr, "not the one that this session saw before")

	stop()
	stale := c.try("exec", "a", "--", "cat mem/*")
	require.Equal(t, "team\n", stale.stdout)
	require.Contains(t, stale.stderr, "may be out of date")
	for _, args := range [][]string{{"put", "a", local + "/own", "mem"}, {"new", "b", "--backend", "gvisor", "--shared", "mem=team"}, {"shared", "ls"}, {"shared", "database", url + "&port=x"}} {
		failed := c.try(args...)
		require.Equal(t, 1, failed.code, args)
		said += failed.stderr
	}
	require.NotContains(t, said+c.ok("shared", "database", "sqlite")+c.ok("log", "a", "--json"), sharedtest.Password)
}
