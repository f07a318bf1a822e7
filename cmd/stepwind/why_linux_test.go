package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/why"
)

func TestWhyWithAHarness(t *testing.T) {
	c := newCLI(t)
	c.Start("fix", "touch wrong", "true")
	// It does the task unless the wrong turn was taken, or it is told how to recover.
	const harness = `"$STEPWIND_PROGRAM" exec "$STEPWIND_SESSION" -- "$STEPWIND_PROMPT
test -e wrong || touch done"`
	check := filepath.Join(t.TempDir(), "check.sh")
	require.NoError(t, os.WriteFile(check, []byte("test -e done"), 0o600))
	run := func(harness string, args ...string) outcome {
		return c.try(append(args, "--check", "sh check.sh", "--put", check+":check.sh", "--", harness)...)
	}

	ran := run(harness, "why", "fix", "--budget", "2", "--json")
	require.Contains(t, ran.stderr, "at most 2 runs")
	require.Contains(t, ran.stderr, "a larger --budget")
	require.Subset(t, decode[object](t, ran.stdout), object{"finding": "weak", "decisive_step": nil, "runs": 2.0})

	ran = run(harness, "why", "fix", "--jobs", "2", "--json")
	require.Contains(t, ran.stderr, "going on from 2 earlier runs")
	found := decode[why.Result](t, ran.stdout)
	require.Equal(t, new(1), found.DecisiveStep, found.Summary)
	require.True(t, strings.HasPrefix(*found.Example, "fix.from0."))
	require.Equal(t, []int{found.Points[0].Runs, 0}, []int{found.Points[0].Passes, found.Points[1].Passes})

	ran = run(harness, "why", "fix")
	require.NotContains(t, ran.stderr, "run 1 of", "a settled question costs nothing")
	require.Contains(t, ran.stdout, "◀ touch wrong")

	ran = run(harness, "retry", "fix@1", "--samples", "1", "--prompt", "rm wrong")
	require.Contains(t, ran.stdout, "1 of 1 run passed from fix@1")
	require.Contains(t, ran.stdout, "without the change 0 of")

	ran = run("echo rate limit >&2; exit 1", "why", "fix", "--jobs", "1", "--budget", "1", "--json")
	require.Equal(t, exitFailure, ran.code)
	require.Contains(t, ran.stderr, "not counted, as the harness ended with exit status 1: rate limit")
	require.Subset(t, decode[object](t, ran.stdout), object{"runs": 0.0, "broken": 1.0})

	const marksItself = `"$STEPWIND_PROGRAM" mark "$STEPWIND_SESSION" fail; exit 1`
	for range 2 {
		ran = run(marksItself, "why", "fix", "--budget", "1", "--json")
		require.Subset(t, decode[object](t, ran.stdout), object{"runs": 0.0, "broken": 1.0}, "its own verdict makes a broken run no failure")
	}

	require.Contains(t, c.try("why", "fix", "--check", "exit 125", "--", "true").stderr, "not known to have failed")
	require.Contains(t, c.try("why", "fix", "--check", "true", "--", "true").stderr, "no failure to explain")
	require.Contains(t, c.try("why", "fix", "--", "true").stderr, "give --check")
	require.Contains(t, c.try("retry", "fix", "--check", "true", "--", "true").stderr, "needs --samples")

	c.ok("branch", *found.Example, "kept")
	require.Len(t, decode[[]object](t, c.ok("list", "--json")), 2)
	require.Len(t, decode[[]object](t, c.ok("rm", "fix", "--samples", "--json")), found.Runs+2)
	require.Len(t, decode[[]object](t, c.ok("list", "--samples", "--json")), 2)
}
