package diffview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Two runs of an agent nearly always diverge at once, in how they look around.
// This file finds the differences that can explain their outcomes.

// finding is such a difference. Its row is None if it has no place among the steps.
type finding struct {
	about    string
	row      int
	sentence string
}

func (c *Comparison) find(about string, row int, format string, args ...any) {
	c.findings = append(c.findings, finding{about, row, fmt.Sprintf(format, args...)})
}

func (c *Comparison) findLead(ctx context.Context) error {
	if c.Lead = c.FirstDivergence; c.Fork != None && c.FirstDivergence == None {
		return nil
	}
	outcomes := [...]Outcome{c.A.Outcome(), c.B.Outcome()}
	for side, outcome := range outcomes {
		if outcome.Ending.Abnormal() && Ending(outcome.Ending) != Ending(outcomes[1-side].Ending) {
			c.find("ending", None, "%s was cut short (%s).", sideNames[side], Ending(outcome.Ending))
		}
	}
	findEdits := c.findTranscriptEdits
	if c.Files.Known {
		findEdits = c.findRecordedEdits
	}
	if err := cmp.Or(findEdits(ctx), c.findTests()); err != nil {
		return err
	}
	for side, run := range c.runs() {
		if failing := run.Session.FailingTests(); len(failing) > 0 && outcomes[side].Basis == ByVerdict {
			c.find("grader", None, "The grader saw %s fail for %s.", someOf(failing, run.Session.Verdict.Tests.Failed), sideNames[side])
		}
	}
	if i := slices.IndexFunc(c.findings, func(f finding) bool { return f.row != None }); i >= 0 {
		c.Lead = c.findings[i].row
	}
	return nil
}

var sideNames = [2]string{"A", "B"}

// findRecordedEdits finds the first row to set apart a file of the workspace that still differs at the end.
func (c *Comparison) findRecordedEdits(ctx context.Context) error {
	differs := map[string]bool{}
	for _, change := range c.Files.Changes {
		differs[change.Path] = !strings.HasPrefix(c.A.Relative(change.Path), "/")
	}
	for i, row := range c.Rows {
		touches := func(side int, step *sessions.Step) bool {
			return step != nil && slices.ContainsFunc(c.effects[side][step.Number], func(e tree.Entry) bool { return differs[e.Path] })
		}
		if row.Status == Same || !touches(0, row.A) && !touches(1, row.B) {
			continue
		}
		state, err := c.StepFiles(ctx, i)
		if err != nil {
			return err
		}
		var names []string
		for _, change := range state.Changes {
			if differs[change.Path] {
				names = append(names, c.A.Relative(change.Path))
			}
		}
		if len(names) > 0 {
			c.find("edits", i, "Their edits part in %s: %s.", someOf(names, len(names)), c.explain(i))
			break
		}
	}
	return nil
}

func (c *Comparison) findTests() error {
	var results [2]testrun.Result
	var steps [2]int
	var said [2]string
	for side, run := range c.runs() {
		var err error
		if results[side], steps[side], err = run.LastTests(c.reader); err != nil {
			return err
		}
		if said[side] = fmt.Sprintf("%s at step %d", results[side], steps[side]); len(results[side].Failing) > 0 {
			said[side] += " (" + someOf(results[side].Failing, len(results[side].Failing)) + ")"
		}
		slices.Sort(results[side].Failing)
	}
	a, b := results[0], results[1]
	failing := 0
	if b.Failed > a.Failed {
		failing = 1
	}
	switch row := c.rowOf(failing, steps[failing]); {
	case a.Failed == b.Failed && slices.Equal(a.Failing, b.Failing):
	case a.Found() && b.Found():
		c.find("tests", row, "Their last test runs differ: A had %s, and B had %s.", said[0], said[1])
	default:
		c.find("tests", row, "Only %s's output shows a test run, and its last had %s.", sideNames[failing], said[failing])
	}
	return nil
}

// LastTests returns the last test run that a step printed, if any did, and that step's number.
func (r Run) LastTests(reader sessions.Reader) (testrun.Result, int, error) {
	const lastSteps = 200 // an older result says little about the end, and reading output is slow
	for _, step := range slices.Backward(r.Steps[max(1, len(r.Steps)-lastSteps):]) {
		if result, err := testrun.Of(reader, step.Record); err != nil || result.Found() {
			return result, step.Number, err
		}
	}
	return testrun.Result{}, 0, nil
}

// rowOf returns the row that has one side's step.
func (c *Comparison) rowOf(side, number int) int {
	return slices.IndexFunc(c.Rows, func(r Row) bool { return r.reached[side] == number })
}

// someOf lists the first of so many names, safely.
func someOf(names []string, total int) string {
	const shown, width = 2, 80
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, termtext.Fit(OneLine(name), width))
	}
	if total > len(parts) {
		return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), total-len(parts))
	}
	return strings.Join(parts, " and ")
}
