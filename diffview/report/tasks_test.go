package report

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestABatch(t *testing.T) {
	const formula = "=1+\"<b>\",\x1b[2J"
	s := sessionstest.Open(t)
	var all []sessions.Session
	for _, run := range []struct {
		name, instance, model string
		verdict               *sessions.Verdict
	}{
		{"atlas-large", "atlas", "large", &sessions.Verdict{Pass: true}}, {"atlas-small", "atlas", "small", &sessions.Verdict{}},
		{"ledger-large", formula, "large", &sessions.Verdict{Pass: true}}, {"ledger-small", formula, "small", nil},
	} {
		details := sessions.Details{Labels: map[string]string{"instance": run.instance, "model": run.model}, Verdict: run.verdict}
		all = append(all, sessionstest.Transcript(t, s, run.name, details, "", step{Command: "echo " + run.name}))
	}

	var ranking *rank.Ranking
	for _, pairBy := range []string{"", "instance"} {
		var err error
		ranking, err = rank.Rank(t.Context(), s, tasks.Heads(all), rank.Options{GroupBy: "model", PairBy: pairBy})
		require.NoError(t, err)
		var page bytes.Buffer
		require.NoError(t, HTML(t.Context(), &page, s, ranking))
		assert.ElementsMatch(t, []string{"A is atlas-small, B is atlas-large", "A is ledger-small, B is ledger-large"},
			regexp.MustCompile(`A is \S+, B is [a-z-]+`).FindAllString(page.String(), -1))
		assert.NotRegexp(t, "<b>|\x1b", page.String())
	}

	var text, sheet bytes.Buffer
	require.NoError(t, Tasks(&text, ranking.Table, Options{}))
	assert.Equal(t, `model  Passes  Not graded  Pass rate (95% interval)
large     2/2           -  100.0% (34-100%)
small     0/1           1  0.0% (0-79%)

Tasks  Result
    1  only large passes
    1  not graded for both

On the 1 task graded for both, large is ahead by 100.0 points, better on 1 and worse on 0. That could well be chance (paired test, p = 1).

instance          large  small
atlas             pass   fail
=1+"<b>",\x1b[2J  pass   not graded
`, text.String())

	require.NoError(t, TasksCSV(&sheet, ranking.Table))
	rows, err := csv.NewReader(&sheet).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, [][]string{
		{"instance", "large", "small", "large passes", "large graded", "small passes", "small graded"},
		{"atlas", "pass", "fail", "1", "1", "0", "1"},
		{`'=1+"<b>",\x1b[2J`, "pass", "unknown", "1", "1", "0", "0"},
	}, rows)
}
