package rank

import (
	"encoding/json"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Scripts depend on the keys below: add, but never rename.

type rankingJSON struct {
	Check   string      `json:"check,omitempty"`
	Runs    []entryJSON `json:"runs"`
	GroupBy string      `json:"group_by,omitempty"`
	Groups  []groupJSON `json:"groups"`
	// The table's own groups and group_by give way to those above.
	*tasks.JSON
	Failures []failureJSON `json:"failures"`
}

type failureJSON struct {
	Kind     FailureKind `json:"kind"`
	Detail   string      `json:"detail"`
	Count    int         `json:"count"`
	Sessions []string    `json:"sessions"`
}

type entryJSON struct {
	Rank         int                 `json:"rank"`
	Session      string              `json:"session"`
	Labels       map[string]string   `json:"labels"`
	Outcome      diffview.Result     `json:"outcome"`
	Basis        diffview.Basis      `json:"outcome_basis"`
	Ending       sessions.EndingKind `json:"ending,omitempty"`
	EndingDetail string              `json:"ending_detail,omitempty"`
	LastExitCode *int                `json:"last_exit_code"`
	FailingTests []string            `json:"failing_tests,omitempty"`
	Score        *float64            `json:"score"`
	Steps        int                 `json:"steps"`
	FailedSteps  int                 `json:"failed_steps"`
	DurationMS   int64               `json:"duration_ms"`
	FilesChanged int                 `json:"files_changed"`
	LinesAdded   int                 `json:"lines_added"`
	LinesDeleted int                 `json:"lines_deleted"`
	Tokens       *int64              `json:"tokens"`
	CostUSD      *float64            `json:"cost_usd"`
	Flags        []Flag              `json:"flags"`
	Check        *checkJSON          `json:"check,omitempty"`
}

type checkJSON struct {
	ExitCode     *int     `json:"exit_code"`
	TimedOut     bool     `json:"timed_out"`
	DurationMS   int64    `json:"duration_ms"`
	Output       string   `json:"output"`
	OutputBase64 []byte   `json:"output_base64,omitempty"`
	Notices      []string `json:"notices"`
	Error        string   `json:"error,omitempty"`
}

type groupJSON struct {
	tasks.Group
	ByLastExit       int      `json:"by_last_exit_code"`
	MedianSteps      float64  `json:"median_steps"`
	MedianDurationMS int64    `json:"median_duration_ms"`
	MedianTokens     *float64 `json:"median_tokens"`
	MedianCostUSD    *float64 `json:"median_cost_usd"`
}

// MarshalJSON writes what `stepwind compare --json` prints.
func (r *Ranking) MarshalJSON() ([]byte, error) {
	out := rankingJSON{Check: r.Command, Runs: []entryJSON{}, GroupBy: r.GroupBy, Groups: []groupJSON{}, Failures: []failureJSON{}}
	for i, e := range r.Entries {
		out.Runs = append(out.Runs, entryJSON{
			Rank: i + 1, Session: e.Run.Session.Name, Labels: jsonview.NewSession(e.Run.Session).Labels,
			Outcome: e.Outcome.Result, Basis: e.Outcome.Basis, Score: e.Outcome.Score,
			Ending: e.Outcome.Ending.Kind, EndingDetail: e.Outcome.Ending.Detail, LastExitCode: e.Run.Step.ExitCode, FailingTests: e.Run.Session.FailingTests(),
			Steps: e.Steps, FailedSteps: e.FailedSteps, DurationMS: e.Duration.Milliseconds(),
			FilesChanged: e.FilesChanged, LinesAdded: e.LinesAdded, LinesDeleted: e.LinesDeleted,
			Tokens: e.Tokens, CostUSD: e.CostUSD, Flags: jsonview.List(e.Flags), Check: newCheckJSON(e.Check),
		})
	}
	for _, g := range r.Groups {
		out.Groups = append(out.Groups, groupJSON{
			Group: r.Rates(g), ByLastExit: g.ByLastExit, MedianSteps: g.MedianSteps,
			MedianDurationMS: g.MedianDuration.Milliseconds(), MedianTokens: g.MedianTokens, MedianCostUSD: g.MedianCostUSD,
		})
	}
	if r.Paired() {
		out.JSON = r.Table.JSON()
	}
	for _, f := range r.Failures {
		names := make([]string, len(f.Runs))
		for i, run := range f.Runs {
			names[i] = run.Name()
		}
		out.Failures = append(out.Failures, failureJSON{f.Kind, f.Detail, len(names), names})
	}
	return json.Marshal(out)
}

func newCheckJSON(c *Check) *checkJSON {
	if c == nil {
		return nil
	}
	out := &checkJSON{ExitCode: c.ExitCode, TimedOut: c.TimedOut, DurationMS: c.Duration.Milliseconds(), Notices: jsonview.List(c.Notices)}
	out.Output, out.OutputBase64 = jsonview.Text(string(c.Output))
	if c.Err != nil {
		out.Error = c.Err.Error()
	}
	return out
}
