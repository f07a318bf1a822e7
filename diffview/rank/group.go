package rank

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/tasks"
)

// Group sums up the runs that share a label's value.
type Group struct {
	// Value is empty for the runs that lack the label.
	Value string
	// Passes counts only the runs that a check or a verdict passed.
	Runs, Passes int
	// ByLastExit counts the runs that nobody graded.
	ByLastExit     int
	MedianSteps    float64
	MedianDuration time.Duration
	// These are over the runs that state them, and nil if none does.
	MedianTokens, MedianCostUSD *float64
}

// groups needs the entries in the order of the table's runs.
func groups(table *tasks.Table, entries []Entry) (groups []Group) {
	members := map[string][]Entry{}
	for i, run := range table.Runs {
		if run.Task != "" || table.PairBy == "" {
			members[run.Group] = append(members[run.Group], entries[i])
		}
	}
	for value, entries := range members {
		groups = append(groups, newGroup(value, entries))
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(
			cmp.Compare(b.Passes*a.Runs, a.Passes*b.Runs),
			cmp.Compare(orElse(a.MedianCostUSD, math.Inf(1)), orElse(b.MedianCostUSD, math.Inf(1))),
			cmp.Compare(a.MedianSteps, b.MedianSteps),
			cmp.Compare(a.Value, b.Value),
		)
	})
	return groups
}

func newGroup(value string, entries []Entry) Group {
	g := Group{Value: value, Runs: len(entries)}
	var steps, durations, tokens, costs []float64
	for _, e := range entries {
		if e.Outcome.Result == diffview.Pass {
			g.Passes++
		}
		if e.Outcome.Basis == diffview.ByLastExit {
			g.ByLastExit++
		}
		steps, durations = append(steps, float64(e.Steps)), append(durations, float64(e.Duration))
		if e.Tokens != nil {
			tokens = append(tokens, float64(*e.Tokens))
		}
		if e.CostUSD != nil {
			costs = append(costs, *e.CostUSD)
		}
	}
	g.MedianSteps, g.MedianDuration = *median(steps), time.Duration(*median(durations))
	g.MedianTokens, g.MedianCostUSD = median(tokens), median(costs)
	return g
}

func median(values []float64) *float64 {
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	return new((values[(len(values)-1)/2] + values[len(values)/2]) / 2)
}

// Paired reports whether the runs are set out by task.
func (r *Ranking) Paired() bool { return r.Table != nil && r.Table.PairBy != "" }

// Rates returns a group's pass rates.
func (r *Ranking) Rates(g Group) tasks.Group {
	if r.Table != nil {
		if i := slices.IndexFunc(r.Table.Groups, func(rates tasks.Group) bool { return rates.Value == g.Value }); i >= 0 {
			return r.Table.Groups[i]
		}
	}
	return tasks.Group{Value: g.Value, Runs: g.Runs, Passes: g.Passes, Fails: g.Runs - g.Passes - g.ByLastExit, Ungraded: g.ByLastExit}
}
