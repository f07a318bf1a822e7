package rank

import (
	"cmp"
	"context"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/internal/effects"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
)

// FailureKind names a way of failing.
type FailureKind string

// The ways of failing. A run is of the first that it shows.
const (
	ByEnding       FailureKind = "ending"
	ByLoop         FailureKind = "loop"
	ByFailingTests FailureKind = "failing_tests"
	ByLastError    FailureKind = "last_error"
	Unexplained    FailureKind = "unexplained"
)

func (k FailureKind) String() string { return strings.ReplaceAll(string(k), "_", " ") }

// Failure is the runs that failed in one way.
type Failure struct {
	Kind FailureKind
	// Detail is the ending, the command, the test or the error, as one line that is safe for a terminal.
	Detail string
	Runs   []tasks.Run
}

// cause is how one run failed. Any of its details may be the one that it has in common with others.
type cause struct {
	kind    FailureKind
	details []string
}

// failed reports whether a run was graded a failure, or was cut short before anyone could grade it.
func failed(run tasks.Run) bool {
	return run.Result == diffview.Fail || run.Result == diffview.Unknown && diffview.Run{Position: *run.Position}.Outcome().Ending.Abnormal()
}

// Failures groups the runs that failed by how they did, the largest group first.
func Failures(ctx context.Context, r sessions.Reader, runs []tasks.Run) ([]Failure, error) {
	causes := make([]cause, len(runs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range runs {
		if !failed(runs[i]) {
			continue
		}
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			run, err := diffview.LoadRun(r, *runs[i].Position)
			if err != nil {
				return err
			}
			did, err := effects.Of(ctx, r, run.Session.Config.WorkDir, run.Steps)
			if err != nil {
				return err
			}
			loops, err := failingLoops(r, run, did)
			if err == nil {
				causes[i], err = causeOf(r, Entry{Run: run, Outcome: run.Outcome(), Flags: loops})
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return groupFailures(runs, causes), nil
}

func causeOf(r sessions.Reader, e Entry) (cause, error) {
	if ending := e.Outcome.Ending; ending.Abnormal() {
		return cause{ByEnding, []string{diffview.Ending(ending)}}, nil
	}
	for _, flag := range slices.Backward(e.Flags) {
		if flag.Kind == FailingLoop && !passedLater(e.Run, flag.Step) {
			return cause{ByLoop, []string{e.Run.Steps[flag.Step].Command}}, nil
		}
	}
	if e.Check != nil {
		if failing := testrun.Parse(e.Check.Output).Failing; len(failing) > 0 {
			return cause{ByFailingTests, failing}, nil
		}
		if line := errorLine(e.Check.Output); line != "" {
			return cause{ByLastError, []string{line}}, nil
		}
	}
	if failing := e.Run.Session.FailingTests(); len(failing) > 0 && e.Outcome.Basis == diffview.ByVerdict {
		return cause{ByFailingTests, failing}, nil
	}
	tests, _, err := e.Run.LastTests(r)
	if err != nil || len(tests.Failing) > 0 {
		return cause{ByFailingTests, tests.Failing}, err
	}
	return lastError(r, e.Run)
}

// passedLater reports whether a step's command worked when it was last tried.
func passedLater(run diffview.Run, number int) bool {
	for _, step := range slices.Backward(run.Steps[number:]) {
		if step.Command == run.Steps[number].Command {
			return !step.Failed()
		}
	}
	return false
}

// lastError looks only near the end, since a run may well have got over an earlier error.
func lastError(r sessions.Reader, run diffview.Run) (cause, error) {
	const lastSteps, lastBytes = 5, 16 << 10
	for _, step := range slices.Backward(run.Steps[max(1, len(run.Steps)-lastSteps):]) {
		if !step.Failed() || passedLater(run, step.Number) {
			continue
		}
		if step.TimedOut {
			return cause{ByLastError, []string{"timed out"}}, nil
		}
		for _, data := range [...]blob.Blob{step.Output.Stderr.Data, step.Output.Stdout.Data} {
			end, err := io.ReadAll(io.NewSectionReader(blob.NewReader(r, data), max(0, data.Size-lastBytes), min(data.Size, lastBytes)))
			if line := errorLine(end); line != "" || err != nil {
				return cause{ByLastError, []string{line}}, err
			}
		}
	}
	return cause{Unexplained, []string{"no failing test or error near the end"}}, nil
}

var (
	errorWords = lazy(`\w(?:Error|Exception)\b`, `(?i)\b(?:error|fatal|panic)\b[:\[]`, `(?i)\b(?:not found|no such file|permission denied|segmentation fault)`)
	// numbers matches what may differ between two reports of one error.
	numbers = lazy(`\b(?:0x[0-9a-f]+|\d+)\b`)
)

func errorLine(output []byte) string {
	for _, line := range slices.Backward(termtext.Lines(output, false)) {
		if errorWords().MatchString(line) {
			return line
		}
	}
	return ""
}

// groupFailures files each run under the one of its details that the most runs have. A run without a cause did not fail.
func groupFailures(runs []tasks.Run, causes []cause) []Failure {
	key := func(kind FailureKind, detail string) string {
		if kind == ByLastError {
			detail = numbers().ReplaceAllString(detail, "0")
		}
		return string(kind) + strings.TrimSpace(detail)
	}
	shared := map[string]int{}
	for _, c := range causes {
		for _, detail := range c.details {
			shared[key(c.kind, detail)]++
		}
	}
	groups := map[string]Failure{}
	for i, c := range causes {
		if len(c.details) == 0 {
			continue
		}
		detail := slices.MaxFunc(c.details, func(a, b string) int {
			return cmp.Or(shared[key(c.kind, a)]-shared[key(c.kind, b)], strings.Compare(b, a))
		})
		group := groups[key(c.kind, detail)]
		groups[key(c.kind, detail)] = Failure{c.kind, cmp.Or(group.Detail, diffview.OneLine(detail)), append(group.Runs, runs[i])}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b Failure) int {
		return cmp.Or(len(b.Runs)-len(a.Runs), cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Detail, b.Detail))
	})
}
