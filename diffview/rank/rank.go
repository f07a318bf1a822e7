// Package rank orders runs of one task by how they ended and what they cost,
// and flags what deserves a second look.
package rank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/sessions"
)

// Options say how runs are judged and grouped.
type Options struct {
	// Verifier, if set, decides every run's outcome.
	Verifier *Verifier
	// GroupBy is a label whose values name the groups.
	GroupBy string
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

func (c Check) outcome() diffview.Outcome {
	outcome := diffview.Outcome{Result: diffview.Fail, Basis: diffview.ByCheck}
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
}

// Ranking holds runs, and groups of them, best first.
type Ranking struct {
	// Command is the verifier's, if there was one.
	Command string
	Entries []Entry
	GroupBy string
	Groups  []Group
}

// Rank judges and orders the runs that lead to the given positions. A verifier
// that cannot run leaves that run's outcome unknown, and its error in the Check.
func Rank(ctx context.Context, r sessions.Reader, positions []sessions.Position, options Options) (*Ranking, error) {
	if err := checkLabel(positions, options.GroupBy); err != nil {
		return nil, err
	}
	positions = distinct(positions)
	ranking := &Ranking{Entries: make([]Entry, len(positions)), GroupBy: options.GroupBy}
	parallel := 2
	if v := options.Verifier; v != nil {
		ranking.Command, parallel = v.Command, max(1, v.Parallel)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, at := range positions {
		group.Go(func() (err error) {
			if ranking.Entries[i], err = newEntry(ctx, r, at, options.Verifier); err != nil {
				return fmt.Errorf("%s: %w", at, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(ranking.Entries, compareEntries)
	if options.GroupBy != "" {
		ranking.Groups = groups(ranking.Entries, options.GroupBy)
	}
	return ranking, nil
}

// distinct leaves out a run that is named again, by whatever ref.
func distinct(positions []sessions.Position) (once []sessions.Position) {
	seen := map[[2]string]bool{}
	for _, at := range positions {
		if key := [2]string{at.Session.ID, at.Step.ID}; !seen[key] {
			seen[key], once = true, append(once, at)
		}
	}
	return once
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

func newEntry(ctx context.Context, r sessions.Reader, at sessions.Position, verifier *Verifier) (e Entry, err error) {
	if e.Run, err = diffview.LoadRun(r, at); err != nil {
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
		check, err := verifier.Run(ctx, at)
		check.Err = err
		e.Check, e.Outcome = &check, check.outcome()
	}
	return e, ctx.Err()
}

// compareEntries orders by outcome and score; then a run that left its tests
// alone comes first, and then the cheaper, the shorter and the quicker.
func compareEntries(a, b Entry) int {
	return cmp.Or(
		cmp.Compare(a.standing(), b.standing()),
		cmp.Compare(orElse(b.Outcome.Score, math.Inf(-1)), orElse(a.Outcome.Score, math.Inf(-1))),
		cmp.Compare(a.weakenedTests(), b.weakenedTests()),
		cmp.Compare(orElse(a.CostUSD, math.Inf(1)), orElse(b.CostUSD, math.Inf(1))),
		cmp.Compare(a.Steps, b.Steps),
		cmp.Compare(a.Duration, b.Duration),
	)
}

// standing puts a mere exit code nearer the middle than a judgement.
func (e Entry) standing() int {
	sign := map[diffview.Result]int{diffview.Pass: -1, diffview.Fail: 1}[e.Outcome.Result]
	if e.Outcome.Basis == diffview.ByLastExit {
		return sign
	}
	return 2 * sign
}

func (e Entry) weakenedTests() int {
	if slices.ContainsFunc(e.Flags, func(f Flag) bool { return f.Kind.WeakensTests() }) {
		return 1
	}
	return 0
}

func orElse(value *float64, otherwise float64) float64 {
	if value == nil {
		return otherwise
	}
	return *value
}
