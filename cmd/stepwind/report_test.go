package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestReport(t *testing.T) {
	c := newCLI(t)
	sessionstest.Create(t, c.Store, "a", sessionstest.Step{Command: "first"}, sessionstest.Step{Command: "second"}, sessionstest.Step{Command: "third"})
	sessionstest.Branch(t, c.Store, "a@1", "b", sessionstest.Step{Command: "other"})
	for steps, want := range map[string]string{"2": "## Step 2\n", "..2": "Steps 0 to 2", "2..": "Steps 2 to 3", "1..-1": "Steps 1 to 2"} {
		require.Contains(t, c.ok("report", "a", "--steps", steps), want)
	}
	for steps, want := range map[string]string{"3..1": "comes after the last", "2..9": "0 to 3", "1-2": "A..B", "": "is empty"} {
		result := c.try("report", "a", "--steps", steps)
		require.NotZero(t, result.code)
		require.Contains(t, result.stderr, want)
	}
	require.Equal(t, "Comparison of a with b", decode[object](t, c.ok("report", "a", "b", "--json"))["title"])

	file := filepath.Join(t.TempDir(), "report.html")
	require.Empty(t, c.ok("report", "a", "--html", file))
	page, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(page), "first")
}

func TestHistoryOfATranscriptSaysWhatIsUnknown(t *testing.T) {
	c := newCLI(t)
	imported := func(r *sessions.Record) { r.HasFiles = false }
	sessionstest.Create(t, c.Store, "run", sessionstest.Step{Command: "sed -i 1d src/a.py", Edit: imported}, sessionstest.Step{Command: "cat data.py a.pyc", Edit: imported})
	result := c.try("history", "run", "src/a.py")
	require.Contains(t, result.stdout, "sed -i 1d")
	require.NotContains(t, result.stdout, "cat")
	require.Contains(t, result.stderr, "does not show which files 2 steps changed: `stepwind rerun run")
	require.Contains(t, c.try("history", "run", "b.py").stderr, "is known to have touched")
}
