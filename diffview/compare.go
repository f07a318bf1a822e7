// Package diffview compares two runs: it aligns their steps, finds where they
// diverged, and lists the files that differ. It reads the store alone, and
// needs no event loop. Its subpackages diff text, write reports and patches,
// and rank many runs.
package diffview

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/diffview/internal/align"
	"github.com/stepwind/stepwind/diffview/internal/noise"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Status says how the two sides of a row relate.
type Status string

// The statuses.
const (
	Same         Status = "same"
	OtherResult  Status = "result" // the same command, with another outcome
	OtherCommand Status = "command"
	OnlyA        Status = "only_a"
	OnlyB        Status = "only_b"
)

// Symbol returns the status as a sign of at most two cells.
func (s Status) Symbol() string {
	return map[Status]string{Same: "==", OtherResult: "~", OtherCommand: "!=", OnlyA: "<", OnlyB: ">"}[s]
}

// None stands for a row or step that does not exist.
const None = -1

// Row is a step of A opposite a step of B. Either is nil if the other has no counterpart.
type Row struct {
	A, B   *sessions.Step
	Status Status
	// Shared is set if both are one step, from before the runs forked.
	Shared bool
	// OtherExit is set if the two ended differently. OtherOutput and OtherFiles
	// say what else makes a row an OtherResult.
	OtherExit, OtherOutput, OtherFiles bool
	// Noisy is set if the row is Same only because noise is left out.
	Noisy bool

	// reached holds the number of each run's last step up to and including this row.
	reached [2]int
}

// Comparison is two runs side by side. It is safe for concurrent use.
type Comparison struct {
	A, B Run
	// Fork is the last step that the runs share, or None if they are unrelated.
	Fork int
	// Rows starts at step 1.
	Rows []Row
	// These are indexes into Rows, or None. FirstDivergence is the first row that
	// is not Same. FirstResult is the first pair in which one command had two
	// results, or two commands ended differently. FirstFiles is the first row
	// after which the files differ; it is None if they did from the start.
	FirstDivergence, FirstCommand, FirstResult, FirstFiles int
	// Lead is the row at which the runs' edits or test results part, or else FirstDivergence.
	Lead int
	// Start and Files compare the files before the first row and after the last.
	Start, Files State

	reader sessions.Reader
	names  sessions.MaskedNames
	filter filter
	masker *noise.Masker // nil if strict
	// effects holds what each step since the fork changed, by side and number.
	effects [2][][]tree.Entry
	// authored holds the paths whose contents were given, and so hold no noise.
	authored map[string]bool
	// patches holds what each transcript handed in, by file.
	patches  [2]map[string]string
	findings []finding
}

// Compare aligns the runs that lead to two positions.
func Compare(ctx context.Context, r sessions.Reader, a, b sessions.Position, options Options) (*Comparison, error) {
	filter, err := newFilter(options, a.Session.Config, b.Session.Config)
	if err != nil {
		return nil, err
	}
	c := &Comparison{reader: r, filter: filter, authored: map[string]bool{}}
	if err := c.load(ctx, [2]sessions.Position{a, b}); err != nil {
		return nil, err
	}
	if !options.Strict {
		c.masker = noise.New(c.A.noise(), c.B.noise())
	}
	for _, stage := range []func(context.Context) error{c.compareEnds, c.align, c.judgeRows, c.findFirsts, c.findLead} {
		if err := stage(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Comparison) runs() [2]*Run { return [2]*Run{&c.A, &c.B} }

func bothSides(do func(side int) error) error {
	var group errgroup.Group
	for side := range 2 {
		group.Go(func() error { return do(side) })
	}
	return group.Wait()
}

func (c *Comparison) load(ctx context.Context, at [2]sessions.Position) error {
	err := bothSides(func(side int) (err error) {
		*c.runs()[side], err = LoadRun(c.reader, at[side])
		return err
	})
	if err != nil {
		return err
	}
	for _, run := range c.runs() {
		if err := c.names.Add(c.reader, run.Steps...); err != nil {
			return err
		}
	}
	c.Fork = None
	for next := 0; next < min(len(c.A.Steps), len(c.B.Steps)) && c.A.Steps[next].ID == c.B.Steps[next].ID; next++ {
		c.Fork = next
	}
	return bothSides(func(side int) error { return c.loadEffects(ctx, side) })
}

// firstOwn is the number of the first step that the runs do not share.
func (c *Comparison) firstOwn() int { return max(c.Fork, 0) + 1 }

func (c *Comparison) loadEffects(ctx context.Context, side int) error {
	steps := c.runs()[side].Steps
	c.effects[side] = make([][]tree.Entry, len(steps))
	for number := c.firstOwn(); number < len(steps) && ctx.Err() == nil; number++ {
		if steps[number].Counts.Changed() == 0 {
			continue
		}
		trace, err := steps[number].LoadTrace(c.reader)
		if err != nil {
			return err
		}
		effects := make([]tree.Entry, 0, len(trace.Files))
		for _, change := range trace.Files {
			effects = append(effects, tree.Entry{Path: change.Path, File: change.After})
			if change.From != "" {
				effects = append(effects, tree.Entry{Path: change.From})
			}
		}
		c.effects[side][number] = effects
	}
	return ctx.Err()
}

func (c *Comparison) align(ctx context.Context) error {
	first := c.firstOwn()
	reached := [2]int{first - 1, first - 1}
	for n := 1; n < first; n++ {
		c.Rows = append(c.Rows, Row{A: &c.A.Steps[n], B: &c.B.Steps[n], Status: Same, Shared: true, reached: [2]int{n, n}})
	}
	pairs, err := align.Steps(ctx, c.describe(0), c.describe(1))
	for _, pair := range pairs {
		var row Row
		if pair.A != align.Gap {
			reached[0] = first + pair.A
			row.A = &c.A.Steps[reached[0]]
		}
		if pair.B != align.Gap {
			reached[1] = first + pair.B
			row.B = &c.B.Steps[reached[1]]
		}
		row.reached = reached
		c.Rows = append(c.Rows, row)
	}
	return err
}

// describe gives the aligner one run's own steps. Options do not affect it.
func (c *Comparison) describe(side int) []align.Step {
	run := c.runs()[side]
	var described []align.Step
	for _, step := range run.Steps[c.firstOwn():] {
		one := align.Step{
			Command: step.Command, Code: step.Kind == sessions.KindExec && step.Lang != "sh" && step.Lang != "",
			Failed: step.Failed(), Output: step.Output.Stdout.Data.Root,
		}
		for _, effect := range c.effects[side][step.Number] {
			if effect.File.Kind != tree.Dir && !IsCache(effect.Path) {
				one.Paths = append(one.Paths, run.Relative(effect.Path))
			}
		}
		described = append(described, one)
	}
	return described
}

func (c *Comparison) findFirsts(ctx context.Context) error {
	first := func(match func(Row) bool) int { return slices.IndexFunc(c.Rows, match) }
	c.FirstDivergence = first(func(r Row) bool { return r.Status != Same })
	c.FirstCommand = first(func(r Row) bool { return r.Status == OtherCommand })
	c.FirstResult = first(func(r Row) bool { return r.Status == OtherResult || r.OtherExit })
	c.FirstFiles = None
	if !c.Files.Known || len(c.Start.Changes) > 0 {
		return nil
	}
	// While the trees are equal, only what a row touches can set them apart.
	for i, row := range c.Rows {
		if row.Status == Same {
			continue
		}
		state, err := c.StepFiles(ctx, i)
		if err != nil {
			return err
		}
		if len(state.Changes) > 0 {
			c.FirstFiles = i
			break
		}
	}
	return nil
}

// Differs reports whether anything sets the runs apart, in their steps or their files.
func (c *Comparison) Differs() bool { return c.FirstDivergence != None || len(c.Files.Changes) > 0 }

// Before returns where each run stood just before a row: the place to branch from.
func (c *Comparison) Before(row int) (a, b sessions.Position) {
	var reached [2]int
	if row > 0 {
		reached = c.Rows[row-1].reached
	}
	return sessions.Position{Session: c.A.Session, Step: c.A.Steps[reached[0]]},
		sessions.Position{Session: c.B.Session, Step: c.B.Steps[reached[1]]}
}
