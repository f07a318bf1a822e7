package diffview

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
)

// maxMaskedLines bounds the output in which OutputDiff looks for noise, which is slow.
const maxMaskedLines = 20_000

// CommandDiff compares the commands of a row, with syntax colours.
func (c *Comparison) CommandDiff(ctx context.Context, row int) (*textdiff.Diff, error) {
	r := c.Rows[row]
	var lines [2][]string
	for side, step := range [...]*sessions.Step{r.A, r.B} {
		if step != nil {
			lines[side] = slices.Collect(strings.Lines(strings.TrimSuffix(step.Command, "\n") + "\n"))
		}
	}
	d, err := textdiff.CompareLines(ctx, lines[0], lines[1], nil)
	if err == nil {
		d.Highlight(ctx, map[string]string{"sh": "step.sh", "python": "step.py", "node": "step.js"}[cmp.Or(r.A, r.B).Lang])
	}
	return d, err
}

// OutputDiff compares what the steps of a row printed. Lines that differ only
// in noise count as unchanged, unless the comparison is strict.
func (c *Comparison) OutputDiff(ctx context.Context, row int) (*textdiff.Diff, error) {
	r := c.Rows[row]
	if a, b := outputSize(r.A), outputSize(r.B); max(a, b) > textdiff.MaxBytes {
		note := "too large to show, " + termtext.Bytes(a) + " in A and " + termtext.Bytes(b) + " in B"
		return &textdiff.Diff{Summarised: true, Notes: []string{note}}, nil
	}
	lines, err := outputLines(c.reader, r.A, r.B)
	if err != nil {
		return nil, err
	}
	for side := range lines {
		for i := range lines[side] {
			lines[side][i] += "\n"
		}
	}
	var key func(string) string
	if c.masker != nil && r.A != nil && r.B != nil && len(lines[0])+len(lines[1]) <= maxMaskedLines {
		key = func(line string) string { return c.masker.Line(line, r.A.Command) }
	}
	d, err := textdiff.CompareLines(ctx, lines[0], lines[1], key)
	if err == nil && r.OtherOutput && d.Added+d.Deleted == 0 {
		d.Notes = append(d.Notes, "the output differs in colours, overwritten text, line endings or stream")
	}
	return d, err
}

// FileLines compares the two sides of a change.
func (c *Comparison) FileLines(ctx context.Context, change Change) (*textdiff.Diff, error) {
	return textdiff.CompareFiles(ctx, c.reader, change.A, change.B)
}

// FileDiff is FileLines with syntax colours, which take far longer.
func (c *Comparison) FileDiff(ctx context.Context, change Change) (*textdiff.Diff, error) {
	d, err := c.FileLines(ctx, change)
	if err == nil {
		d.Highlight(ctx, change.Path)
	}
	return d, err
}
