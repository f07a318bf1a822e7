package main

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecordLookAndGoBack(t *testing.T) {
	c := newCLI(t)
	project := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(project, "in.txt"), []byte("host\n"), 0o644))
	c.ok("new", "fix", "--backend", "gvisor", "--workspace", project, "--env", "WHO=me", "--label", "model=small", "--task", "Fix it")

	require.Equal(t, outcome{"host\nme\n", "oops\n", 3}, c.try("exec", "fix", "--", "cat in.txt; echo $WHO; echo oops >&2; echo guest > in.txt; (exit 3)"))
	require.Equal(t, "a b|$x|'|", c.ok("exec", "fix", "--", "printf", "%s|", "a b", "$x", "'"))
	c.ok("put", "fix", filepath.Join(project, "in.txt"), "/data/")
	onHost, err := os.ReadFile(filepath.Join(project, "in.txt"))
	require.NoError(t, err)
	require.Equal(t, "host\n", string(onHost))

	log := decode[struct {
		Session object
		Steps   []object
	}](t, c.ok("log", "fix", "--json"))
	require.Len(t, log.Steps, 3)
	require.Subset(t, log.Steps[0], object{"step": 1.0, "kind": "exec", "lang": "sh", "exit_code": 3.0, "timed_out": false, "truncated": false, "stderr": "oops\n"})
	require.Subset(t, log.Steps[0]["trace"], object{
		"source": "host", "files_created": []any{}, "bytes_written": 6.0, "files_read": []any{object{"path": "/workspace/in.txt"}},
	})
	modified := log.Steps[0]["trace"].(object)["files_modified"].([]any)
	require.Len(t, modified, 1)
	require.Subset(t, modified[0], object{"path": "/workspace/in.txt", "old_size": 5.0, "new_size": 6.0})
	require.Subset(t, log.Steps[2], object{"kind": "write", "command": "put /data/in.txt"})
	require.Contains(t, c.ok("log", "fix", "--trace"), "~ /workspace/in.txt (read)")

	c.ok("tag", "fix@1", "edited")
	c.ok("note", "fix@edited", "here")
	c.ok("mark", "fix", "fail", "--score", "0.5")
	require.JSONEq(t, `{"session": "fix", "step": 1, "kept_as": "fix.1", "files_only": false}`, c.ok("restore", "fix@edited", "--json"))
	c.ok("branch", "fix@0", "other")
	c.ok("stop", "other")
	c.ok("daemon", "stop")

	// Looking needs no daemon.
	require.Equal(t, "host\n", c.ok("cat", "other", "in.txt"))
	require.Equal(t, "guest\n", c.ok("cat", log.Steps[2]["id"].(string), "in.txt"))
	require.Contains(t, c.ok("ls", "fix.1", "/data"), "in.txt")
	require.Contains(t, c.ok("show", "fix"), "note: here")
	out := t.TempDir()
	c.ok("export", "fix.1", "/data", out)
	require.FileExists(t, filepath.Join(out, "in.txt"))
	failed := decode[[]object](t, c.ok("list", "--json", "--where", "model=small", "--where", "verdict=fail"))
	require.Len(t, failed, 1)
	require.Subset(t, failed[0], object{"name": "fix.1", "steps": 3.0, "backend": "gvisor", "state": "stopped"})
	require.Contains(t, c.ok("daemon", "status"), "not running")

	c.ok("rm", "fix")
	require.Equal(t, "guest\n", c.ok("exec", "fix.1", "--", "cat in.txt"))
	require.Contains(t, c.ok("log", "fix.1"), "marked fail at step 3")
	require.Contains(t, c.ok("list", "--json"), `"verdict_step": 3`)
}

func TestExitCodesAndAdvice(t *testing.T) {
	c := newCLI(t)
	c.Start("fix-auth", "true")
	for line, want := range map[string]struct {
		code   int
		stderr string
	}{
		"exec fix-auth --timeout 200ms -- sleep 60": {124, "allow longer with --timeout"},
		"exec fix-auht -- true":                     {125, "did you mean fix-auth?"},
		"exec fix-auth@0 -- true":                   {125, "stepwind branch fix-auth@0 NAME"},
		"exec fix-auth --lang ruby -- 1":            {125, "choose sh, python or node"},
		"exec fix-auth":                             {125, "missing its CODE"},
		"run missing.py":                            {125, "no such file"},
		"show fix-auth@9":                           {1, "its steps are 0 to"},
		"new fix-auth":                              {1, "already exists"},
		"new a@b":                                   {1, "may not hold @ or /"},
		"new b --workspace /no/such/dir":            {1, "read the workspace"},
		"new b --backend xen":                       {1, "choose from auto"},
		"tag fix-auth 7":                            {1, "is a number"},
		"cat fix-auth nothing":                      {1, "there is no /workspace/nothing"},
		"new b --memory lots":                       {2, "such as 512M"},
		"new b --env WHO":                           {2, "KEY=VALUE"},
		"mark fix-auth maybe":                       {2, "pass or fail"},
		"restore":                                   {2, "missing its REF"},
		"lsit":                                      {2, "list"},
	} {
		result := c.try(strings.Fields(line)...)
		require.Equal(t, want.code, result.code, line)
		require.Contains(t, result.stderr, want.stderr, line)
		require.Empty(t, result.stdout, line)
	}
}

func TestCtrlCEndsTheStepAndKeepsTheSession(t *testing.T) {
	c := newCLI(t)
	c.Start("a")
	command := c.command("exec", "a", "--timeout", "0", "--", "kept=yes; echo started; sleep 600")
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started\n", line, "output comes while the step runs")
	require.NoError(t, command.Process.Signal(os.Interrupt))
	require.Error(t, command.Wait())
	require.Equal(t, 130, command.ProcessState.ExitCode())
	require.Equal(t, "yes\n", c.ok("exec", "a", "--", "echo $kept"))
}

func TestRecordedEscapesStayText(t *testing.T) {
	c := newCLI(t)
	const escapes = "\x1b[2J\x1b[?1049h\x1b]8;;x\x07\x1b]52;c;eA==\x07\u009b2J"
	c.Start("a", "printf '%s\\377' '"+escapes+"' | tee '"+escapes+"'; sh -c 'sleep 600; :' '"+escapes+"' &")
	c.ok("note", "a", escapes)
	for _, line := range []string{"log a --trace", "show a", "ls a", "log a --json"} {
		require.NotRegexp(t, "[\x1b\x07\u009b]", c.ok(strings.Fields(line)...), line)
	}
	step := decode[struct {
		Stdout []byte `json:"stdout_base64"`
	}](t, c.ok("show", "a", "--json"))
	require.Equal(t, escapes+"\xff", string(step.Stdout))
}

func TestRunAndCutOutput(t *testing.T) {
	c := newCLI(t)
	step := decode[struct {
		Stdout    string
		Truncated bool
	}](t, c.ok("run", "--backend", "gvisor", "--json", "-c", "seq 1 2000000"))
	require.True(t, step.Truncated)
	require.Regexp(t, `(?s)^1\n2\n.*\[stepwind: \d+ bytes of output left out\].*\n2000000\n$`, step.Stdout)
	require.Subset(t, decode[[]object](t, c.ok("list", "--json"))[0], object{"name": "run.1", "state": "stopped"})
}

func TestDemo(t *testing.T) {
	c := newCLI(t)
	result := c.try("demo", "--backend", "gvisor")
	require.Zero(t, result.code, result.stderr)
	recalled := c.ok("show", "demo@5", "--json")
	require.Contains(t, recalled, "5 prices in memory")
	require.Equal(t, decode[object](t, recalled)["stdout"], decode[object](t, c.ok("show", "demo-fixed@5", "--json"))["stdout"])
	require.Contains(t, c.ok("show", "demo"), "FAIL")
	require.Contains(t, c.ok("show", "demo-fixed"), "PASS")
	require.Contains(t, result.stdout, "This throws away two real orders.")
	require.Contains(t, result.stdout, "demo@6 is the decisive step")
	require.Contains(t, result.stdout, "stepwind diff demo demo.from5.")
	require.Contains(t, c.ok("report", "demo"), "demo@6 is the decisive step")
}
