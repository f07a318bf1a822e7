package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/jsonview"
)

const claudeTranscript = "../../sessions/importer/testdata/claude.jsonl"

func TestImportShowAndExport(t *testing.T) {
	c := newCLI(t)
	imported := decode[[]object](t, c.ok("import", claudeTranscript, "--name", "greet", "--json"))
	require.Len(t, imported, 2)
	require.Subset(t, imported[0], object{"name": "greet", "steps": 5.0, "backend": "", "steps_added": 5.0})
	require.Regexp(t, `greet +5 +up to date`, c.ok("import", claudeTranscript))

	steps := decode[jsonview.Log](t, c.ok("log", "greet", "--json")).Steps
	require.True(t, steps[3].Refused)
	require.Equal(t, []string{"greet.agent1"}, steps[4].SubAgents)
	require.Contains(t, c.ok("show", "greet@3"), `+ print("héllo")`)

	exported := filepath.Join(t.TempDir(), "copy.json")
	require.NoError(t, os.WriteFile(exported, []byte(c.ok("export", "greet@3", "--atif")), 0o644))
	require.Regexp(t, `copy +3 +new +claude-code`, c.ok("import", exported))

	failed := c.try("import", "import_test.go")
	require.Equal(t, 1, failed.code)
	require.Contains(t, failed.stderr, "cannot import import_test.go: not a transcript")
	require.Len(t, decode[[]object](t, c.ok("list", "--json")), 3)
}

func TestImportABatch(t *testing.T) {
	const diff = "diff --git a/x b/x\n--- a/x\n+++ b/x\n"
	c, dir := newCLI(t), t.TempDir()
	run := func(status string) string {
		return fmt.Sprintf(`{"info":{"exit_status":%q,"submission":%q},"messages":[{"role":"user","content":%q},
			{"role":"assistant","extra":{"actions":["ls"]}},{"role":"user","extra":{"raw_output":"","returncode":0}}]}`, status, diff, strings.Repeat("Be exact. ", 500))
	}
	for name, text := range map[string]string{
		"a__b-1.traj.json": run("Submitted"), "a__b-2.traj.json": run("LimitsExceeded"),
		"report.json": `{"a__b-1":{"resolved":false,"tests_status":{"FAIL_TO_PASS":{"failure":["test_cents"]}}}}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	require.Regexp(t, `(?s)3 files: 2 imported, 0 empty, 1 skipped.*2 runs: 0 pass, 1 fail, 1 ungraded; 1 cut short`, c.try("import", dir, "--results", dir).stderr)
	require.Subset(t, decode[[]object](t, c.ok("import", dir, "--files", "--json"))[2], object{"status": "skipped"})
	require.Regexp(t, `^NAME.*\na__b-2 +1 +ungraded +limit .{0,150}\n$`, c.ok("list", "--where", "verdict=none"))
	require.Contains(t, c.ok("log", "a__b-1"), "Ending: submitted\nFailing: test_cents\n")
	require.Equal(t, diff, c.ok("patch", "a__b-1"))
}

func TestRerunEndsAWhatIfWithTheDiff(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("gVisor needs Linux")
	}
	c, script := newCLI(t), filepath.Join(t.TempDir(), "setup.sh")
	require.NoError(t, os.WriteFile(script, []byte("N=0\necho $N > limit\ntest $N -gt 0\n"), 0o644))
	c.ok("import", script)
	first := c.try("rerun", "setup", "--name", "live", "--backend", "gvisor")
	require.Contains(t, first.stderr, "image host, working directory /workspace, timeout 2m0s")

	whatIf := c.ok("rerun", "live", "--name", "fixed", "--from", "1", "--edit", "1=N=5")
	require.Contains(t, whatIf, "exit 0, but was exit 1")
	require.Regexp(t, `(?s)First divergence: at step 1.*limit \(changed\)`, whatIf)
	require.Equal(t, 2, c.try("rerun", "live", "--edit", "N=5").code)
}
