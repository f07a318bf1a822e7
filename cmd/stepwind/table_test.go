package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestComparingByLabels(t *testing.T) {
	c := newCLI(t)
	for model, results := range map[string]string{"small": "pf?", "large": "ppp", "old": "fff"} {
		for i, result := range results {
			details := sessions.Details{Labels: map[string]string{"instance": fmt.Sprint("bug-", i), "model": model}}
			if result != '?' {
				details.Verdict = &sessions.Verdict{Pass: result == 'p'}
			}
			sessionstest.Transcript(t, c.Store, fmt.Sprint(model, i), details, "", sessionstest.Step{Command: "ls"})
		}
	}
	two := func(more ...string) []string {
		return append([]string{"compare", "--where", "model=small", "--where", "model=large", "--pair-by", "instance", "--group-by", "model"}, more...)
	}

	type pair struct {
		Key      string
		Outcomes map[string]string
	}
	for _, flags := range [][]string{{"--json"}, {"--json", "--stat"}} {
		got := decode[struct {
			Pairs  []pair
			Groups []object
			Test   object `json:"paired_test"`
		}](t, c.ok(two(flags...)...))
		assert.Equal(t, []pair{
			{"bug-1", map[string]string{"large": "pass", "small": "fail"}},
			{"bug-0", map[string]string{"large": "pass", "small": "pass"}},
			{"bug-2", map[string]string{"large": "pass", "small": "unknown"}},
		}, got.Pairs)
		assert.Subset(t, got.Groups[1], object{"value": "small", "runs": 3.0, "passes": 1.0, "ungraded": 1.0, "pass_rate": 0.5})
		assert.Subset(t, got.Test, object{"tasks": 2.0, "significant": false})
	}
	assert.Regexp(t, `(?s)1  only large passes.*bug-2 +pass +not graded.*Median steps`, c.ok(two()...))

	sheet := filepath.Join(t.TempDir(), "table.csv")
	c.ok(two("--csv", sheet)...)
	written, err := os.ReadFile(sheet)
	require.NoError(t, err)
	assert.Contains(t, string(written), "\nbug-1,pass,fail,1,1,0,1\n")
	assert.Equal(t, string(written), c.ok(two("--csv")...))
	assert.Contains(t, c.ok("compare", "--csv", "small2", "old0"), "\n1,small2,,unknown,")

	assert.Contains(t, c.try(two("--where", "model=tiny")...).stderr, "no session has model=tiny: its values are large, old, small")
	for _, args := range [][]string{{"compare"}, two("small0"), two("--csv", "--json"), {"compare", "small0", "--stat"}} {
		assert.Equal(t, 2, c.try(args...).code, args)
	}
}
