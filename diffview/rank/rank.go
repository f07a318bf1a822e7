// Package rank orders runs by how they ended and what they cost, groups their
// failures, and flags what deserves a second look.
package rank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/sessions"
)

// Options say how runs are judged and grouped.
type Options struct {
	// Verifier, if set, decides every run's outcome.
	Verifier *Verifier
	// GroupBy is a label whose values name the groups.
	GroupBy string
	// PairBy is a label whose values name the tasks.
	PairBy string
}

// Verifier is a command that passes or fails a run.
type Verifier struct {
	Command string
	// Run runs the command on a copy of a run's last state. Parallel calls may overlap.
	Run      func(context.Context, sessions.Position) (Check, error)
	Parallel int
}

// Check is what came of running a verifier.
type Check struct {
	// ExitCode is nil if the command did not end by itself.
	ExitCode *int
	TimedOut bool
	Duration time.Duration
	Output   []byte
	// Notices tell of anything lost or weakened, such as a fork without its memory.
	Notices []string
	// Err says why the verifier could not be run at all.
	Err error
}

func (c Check) outcome(ending sessions.Ending) diffview.Outcome {
	outcome := diffview.Outcome{Result: diffview.Fail, Basis: diffview.ByCheck, Ending: ending}
	ended := sessions.Record{ExitCode: c.ExitCode, TimedOut: c.TimedOut}
	switch outcome.Detail = diffview.Exit(ended); {
	case c.Err != nil || outcome.Detail == "":
		outcome.Result, outcome.Detail = diffview.Unknown, "could not run"
	case !ended.Failed():
		outcome.Result = diffview.Pass
	}
	return outcome
}

// Entry is one run's line in a ranking.
type Entry struct {
	Run     diffview.Run
	Outcome diffview.Outcome
	Check   *Check
	Usage
	Flags []Flag
	// Task and Group are the run's values of the labels PairBy and GroupBy.
	Task, Group string
}

// Ranking holds runs, and groups of them, best first.
type Ranking struct {
	// Command is the verifier's, if there was one.
	Command string
	Entries []Entry
	GroupBy string
	Groups  []Group
	// Table has the pass rates. Unless its PairBy is set, each run is a task of its own.
	Table    *tasks.Table
	Failures []Failure
}

// Rank judges and orders the runs that lead to the given positions. A verifier
// that cannot run leaves that run's outcome unknown, and its error in the Check.
func Rank(ctx context.Context, r sessions.Reader, positions []sessions.Position, options Options) (*Ranking, error) {
	table, err := tasks.Load(ctx, r, positions, tasks.Query{PairBy: options.PairBy, GroupBy: options.GroupBy})
	if err != nil {
		return nil, err
	}
	runs := table.Runs
	ranking := &Ranking{Entries: make([]Entry, len(runs)), GroupBy: options.GroupBy}
	parallel := runtime.GOMAXPROCS(0)
	if v := options.Verifier; v != nil {
		ranking.Command, parallel = v.Command, max(1, v.Parallel)
	}
	causes := make([]cause, len(runs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := range runs {
		group.Go(func() error {
			e, err := newEntry(ctx, r, runs[i], options.Verifier)
			ranking.Entries[i], runs[i].Result = e, e.Outcome.Grade()
			if err == nil && failed(runs[i]) {
				causes[i], err = causeOf(r, e)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", runs[i].Position, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	ranking.Table, ranking.Failures = tasks.New(runs, table.Query), groupFailures(runs, causes)
	if options.GroupBy != "" || options.PairBy != "" {
		ranking.Groups = groups(ranking.Table, ranking.Entries)
	}
	slices.SortStableFunc(ranking.Entries, compareEntries)
	return ranking, nil
}

// CheckErrors says which runs the verifier could not be run on, and why.
func (r *Ranking) CheckErrors() error {
	var errs []error
	for _, e := range r.Entries {
		if e.Check != nil && e.Check.Err != nil {
			errs = append(errs, fmt.Errorf("could not check %s: %w", e.Run.Name(), e.Check.Err))
		}
	}
	return errors.Join(errs...)
}

func newEntry(ctx context.Context, r sessions.Reader, run tasks.Run, verifier *Verifier) (e Entry, err error) {
	if err := ctx.Err(); err != nil {
		return e, err
	}
	e.Task, e.Group = run.Task, run.Group
	if e.Run, err = diffview.LoadRun(r, *run.Position); err != nil {
		return e, err
	}
	if e.Usage, err = measure(ctx, r, e.Run); err != nil {
		return e, err
	}
	if e.Flags, err = FindFlags(ctx, r, e.Run); err != nil {
		return e, err
	}
	e.Outcome = e.Run.Outcome()
	if verifier != nil {
		check, err := verifier.Run(ctx, e.Run.Position)
		check.Err = err
		e.Check, e.Outcome = &check, check.outcome(e.Outcome.Ending)
	}
	return e, ctx.Err()
}

// compareEntries orders by outcome and score; then a run that was not cut short comes first,
// then one that left its tests alone, and then the cheaper, the shorter and the quicker.
func compareEntries(a, b Entry) int {
	return cmp.Or(
		cmp.Compare(a.standing(), b.standing()),
		cmp.Compare(orElse(b.Outcome.Score, math.Inf(-1)), orElse(a.Outcome.Score, math.Inf(-1))),
		falseFirst(a.Outcome.Ending.Abnormal(), b.Outcome.Ending.Abnormal()),
		falseFirst(a.weakenedTests(), b.weakenedTests()),
		cmp.Compare(orElse(a.CostUSD, math.Inf(1)), orElse(b.CostUSD, math.Inf(1))),
		cmp.Compare(a.Steps, b.Steps),
		cmp.Compare(a.Duration, b.Duration),
	)
}

// standing puts the runs that nobody graded between the passes and the failures, by what signs they show.
func (e Entry) standing() int {
	switch o := e.Outcome; {
	case o.Grade() == diffview.Pass:
		return 0
	case o.Grade() == diffview.Fail:
		return 4
	case o.Ending.Abnormal() || o.Result == diffview.Fail:
		return 3
	case o.Ending.Kind == sessions.Submitted || o.Basis == diffview.ByLastExit && e.Run.Step.ExitCode != nil:
		return 1
	}
	return 2
}

func (e Entry) weakenedTests() bool {
	return slices.ContainsFunc(e.Flags, func(f Flag) bool { return f.Kind.WeakensTests() })
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func orElse(value *float64, otherwise float64) float64 {
	if value == nil {
		return otherwise
	}
	return *value
}
