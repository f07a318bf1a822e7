package diffview

import (
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/diffview/internal/noise"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
)

// judgeRows gives each row its status.
func (c *Comparison) judgeRows(ctx context.Context) error {
	const batch = 64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from := c.firstOwn() - 1; from < len(c.Rows); from += batch {
		group.Go(func() (err error) {
			for i := from; i < min(from+batch, len(c.Rows)) && err == nil; i++ {
				err = c.judge(ctx, i)
			}
			return err
		})
	}
	return group.Wait()
}

func (c *Comparison) judge(ctx context.Context, index int) error {
	row := &c.Rows[index]
	a, b := row.A, row.B
	switch {
	case b == nil:
		row.Status = OnlyA
		return nil
	case a == nil:
		row.Status = OnlyB
		return nil
	}
	row.OtherExit = endedDifferently(a.Record, b.Record)
	if !c.sameCommand(a, b) {
		row.Status = OtherCommand
		return nil
	}
	output, err := c.compareOutput(a, b)
	if err != nil {
		return err
	}
	files, err := c.StepFiles(ctx, index)
	if err != nil {
		return err
	}
	row.OtherOutput, row.OtherFiles = output == different, len(files.Changes) > 0
	row.Status = OtherResult
	if !row.OtherExit && !row.OtherOutput && !row.OtherFiles {
		row.Status, row.Noisy = Same, output == noisy || a.Command != b.Command || files.LeftOut.Noisy > 0
	}
	return nil
}

// endedDifferently never counts an unknown exit code as a difference.
func endedDifferently(a, b sessions.Record) bool {
	if a.ExitCode != nil && b.ExitCode != nil {
		return Exit(a) != Exit(b)
	}
	// A tool that reports failures, and reported none, is known to have worked.
	if a.Call.Failed || a.Call.Refused || b.Call.Failed || b.Call.Refused {
		return a.Failed() != b.Failed()
	}
	unknown := func(r sessions.Record) bool { return r.Kind == sessions.KindExec && Exit(r) == "" }
	return a.Failed() != b.Failed() && !unknown(a) && !unknown(b)
}

func (c *Comparison) sameCommand(a, b *sessions.Step) bool {
	if a.Kind != b.Kind || a.Lang != b.Lang {
		return false
	}
	return a.Command == b.Command || c.masker != nil && c.masker.Command(a.Command) == c.masker.Command(b.Command)
}

// likeness is how two texts or files compare.
type likeness int

const (
	identical likeness = iota
	noisy
	different
)

// compareOutput passes over background output, whose step is a matter of timing.
func (c *Comparison) compareOutput(a, b *sessions.Step) (likeness, error) {
	if a.Output.Stdout == b.Output.Stdout && a.Output.Stderr == b.Output.Stderr {
		return identical, nil
	}
	if c.masker == nil || max(outputSize(a), outputSize(b)) > textdiff.MaxBytes {
		return different, nil
	}
	// Each agent's tools confirm a write in their own words.
	if authors(a) && !a.Failed() && !b.Failed() {
		return noisy, nil
	}
	lines, err := outputLines(c.exact(), a, b)
	if err != nil || !c.masker.SameLines(lines[0], lines[1], a.Command) {
		return different, err
	}
	return noisy, nil
}

// authors reports whether a step was given the contents that it wrote.
func authors(step *sessions.Step) bool {
	return step.Kind == sessions.KindWrite || step.Kind == sessions.KindEdit
}

func outputSize(step *sessions.Step) int64 {
	if step == nil {
		return 0
	}
	return step.Output.Stdout.Data.Size + step.Output.Stderr.Data.Size
}

// exact is for judging, since two credentials have the same mask. Nothing that it reads is shown.
func (c *Comparison) exact() sessions.Reader { return sessions.Masked(c.reader, sessions.Exact) }

// outputLines returns stdout and then stderr, since how they interleave is
// chance and a transcript may not tell them apart.
func outputLines(r sessions.Reader, a, b *sessions.Step) (lines [2][]string, err error) {
	for side, step := range [...]*sessions.Step{a, b} {
		if step == nil {
			continue
		}
		for _, stream := range [...]sessions.Stream{step.Output.Stdout, step.Output.Stderr} {
			data, err := stream.Read(r)
			if err != nil {
				return lines, err
			}
			lines[side] = slices.Concat(lines[side], termtext.Lines(data, false))
		}
	}
	return lines, nil
}

// SameOutput reports whether two steps printed the same, noise aside.
func SameOutput(r sessions.Reader, a, b sessions.Position) (bool, error) {
	alone := func(at sessions.Position) noise.Run {
		return Run{Position: at, Steps: []sessions.Step{at.Step}}.noise()
	}
	c := Comparison{reader: r, masker: noise.New(alone(a), alone(b))}
	output, err := c.compareOutput(&a.Step, &b.Step)
	return output != different, err
}
