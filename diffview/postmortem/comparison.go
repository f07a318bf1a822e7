package postmortem

import (
	"context"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
)

// Comparison is how two runs differ.
type Comparison struct {
	Summary []string `json:"summary"`
	Rows    []Row    `json:"rows"`
	// Files are the diffs from A's final files to B's.
	Files []Diff `json:"files"`
}

// Row is a step of A opposite a step of B. A side's number is zero if it has none.
type Row struct {
	Status diffview.Status `json:"status"`
	Sides  [2]Side         `json:"sides"`
	// Parting is set on the row where the runs' edits or test results part, or else on the first that differs.
	Parting bool `json:"parting,omitempty"`
}

// Side is a step in brief.
type Side struct {
	Number  int    `json:"step"`
	Command string `json:"command"`
	Exit    string `json:"exit,omitempty"`
	Failed  bool   `json:"failed,omitempty"`
}

// compare also returns the number of each run's step where they part, or diffview.None.
func (w *writer) compare(ctx context.Context, a, b sessions.Position) (*Comparison, [2]int, error) {
	parting := [2]int{diffview.None, diffview.None}
	c, err := diffview.Compare(ctx, w.reader, a, b, diffview.Options{})
	if err != nil {
		return nil, parting, err
	}
	out := &Comparison{Summary: each(c.Summary(), line), Rows: []Row{}, Files: []Diff{}}
	if leftOut := c.LeftOut(); leftOut != "" {
		out.Summary = append(out.Summary, "Left out: "+leftOut+".")
	}
	for i, row := range c.Rows {
		written, wanted := Row{Status: row.Status, Parting: i == c.Lead}, w.options.Steps == nil
		for side, step := range [...]*sessions.Step{row.A, row.B} {
			if step == nil {
				continue
			}
			if written.Sides[side], err = w.side(*step, row.OtherExit); err != nil {
				return nil, parting, err
			}
			if c.Lead != diffview.None && i >= c.Lead && parting[side] == diffview.None {
				parting[side] = step.Number
			}
			wanted = wanted || w.options.Steps.First <= step.Number && step.Number <= w.options.Steps.Last
		}
		if wanted {
			out.Rows = append(out.Rows, written)
		}
	}
	changes := c.Files.Changes
	if more := len(changes) - maxDiffs; more > 0 {
		out.Summary = append(out.Summary, "The diffs of "+termtext.Count(more, "more file")+" are left out.")
	}
	for _, change := range changes[:min(len(changes), maxDiffs)] {
		diff, err := c.FileLines(ctx, change)
		if err != nil {
			return nil, parting, err
		}
		out.Files = append(out.Files, newDiff(c.A.Relative(change.Path), change.Label(), diff))
	}
	return out, parting, nil
}

// side tells how a step ended only if it failed, or if the step opposite ended otherwise.
func (w *writer) side(step sessions.Step, otherExit bool) (Side, error) {
	tests, err := testrun.Of(w.reader, step.Record)
	side := Side{Number: step.Number, Failed: step.Failed() || tests.Failed > 0, Command: Step{Command: source(step.Command)}.Headline()}
	if side.Failed || otherExit {
		side.Exit = diffview.Exit(step.Record)
	}
	if tests.Failed > 0 {
		side.Exit = strings.TrimPrefix(fmt.Sprintf("%s, %d failed", side.Exit, tests.Failed), ", ")
	}
	return side, err
}
