package diffview

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/internal/effects"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
)

// A transcript has no files to compare. It has the patch that it handed in, and the edits that its calls show.

// edit is a step's change to one file.
type edit struct {
	step int
	name string
	effects.Change
}

func (e edit) same(other edit) bool {
	if e.Traced != nil && other.Traced != nil {
		return e.name == other.name && e.Traced.After.SameContent(other.Traced.After)
	}
	return e.name == other.name && e.Op == other.Op && e.Out == other.Out && e.In == other.In && e.Traced == other.Traced
}

func (c *Comparison) findTranscriptEdits(ctx context.Context) error {
	var all [2][]edit
	err := bothSides(func(side int) (err error) {
		all[side], err = c.loadEdits(ctx, side)
		return err
	})
	if err != nil {
		return err
	}
	// What counts is the files in which the patches differ, or else the project's own, and last those that the runs made.
	differing := c.DifferingPatches()
	for _, counts := range []func(edit) bool{
		func(e edit) bool { return slices.Contains(differing, e.name) },
		func(e edit) bool { return !e.Own },
		func(edit) bool { return true },
	} {
		if len(differing) == 0 && c.bothSubmitted() || c.partEdits(all, counts) {
			break
		}
	}
	c.describePatches(differing)
	return nil
}

func (c *Comparison) bothSubmitted() bool { return len(c.patches[0]) > 0 && len(c.patches[1]) > 0 }

// loadEdits lists one side's edits since the fork, and reads its patch.
func (c *Comparison) loadEdits(ctx context.Context, side int) (edits []edit, err error) {
	run := c.runs()[side]
	workspace := run.Session.Config.WorkDir
	submission, err := sessions.Submission(c.reader, run.Step.Record)
	if err != nil {
		return nil, err
	}
	c.patches[side] = map[string]string{}
	for _, file := range effects.ParsePatch(submission) {
		if c.filter.keep(path.Join("/", workspace, file.Path), new(LeftOut)) {
			c.patches[side][file.Path] += file.Hunks
		}
	}
	did, err := effects.Of(ctx, c.reader, workspace, run.Steps)
	for number := c.firstOwn(); number < len(did); number++ {
		for _, change := range did[number].Changes {
			name := run.Relative(change.Path)
			inside := workspace == "" || !strings.HasPrefix(name, "/")
			if inside && change.Op != effects.Restored && c.filter.keep(path.Join("/", change.Path), new(LeftOut)) {
				edits = append(edits, edit{number, name, change})
			}
		}
	}
	return edits, err
}

// partEdits finds the first of the edits that count in which the runs differ, and reports whether there is one.
func (c *Comparison) partEdits(all [2][]edit, counts func(edit) bool) bool {
	var a, b []edit
	for side, kept := range [...]*[]edit{&a, &b} {
		*kept = slices.DeleteFunc(slices.Clone(all[side]), func(e edit) bool { return !counts(e) })
	}
	for len(a) > 0 && len(b) > 0 && a[0].same(b[0]) {
		a, b = a[1:], b[1:]
	}
	name := func(e edit) string { return someOf([]string{e.name}, 1) }
	switch {
	case len(a)+len(b) == 0:
		return false
	case len(b) == 0:
		c.find("edits", c.rowOf(0, a[0].step), "Their edits part at A's step %d, where only A changes %s.", a[0].step, name(a[0]))
	case len(a) == 0:
		c.find("edits", c.rowOf(1, b[0].step), "Their edits part at B's step %d, where only B changes %s.", b[0].step, name(b[0]))
	default:
		what := "A changes " + name(a[0]) + " and B changes " + name(b[0])
		if a[0].name == b[0].name {
			what = "each changes " + name(a[0]) + " in its own way"
		}
		where := Row{A: &c.A.Steps[a[0].step], B: &c.B.Steps[b[0].step]}.Where()
		c.find("edits", min(c.rowOf(0, a[0].step), c.rowOf(1, b[0].step)), "Their edits part at %s, where %s.", where, what)
	}
	return true
}

// DifferingPatches lists the files on which the patches that two imported runs handed in differ.
func (c *Comparison) DifferingPatches() []string {
	both := map[string]string{}
	maps.Copy(both, c.patches[0])
	maps.Copy(both, c.patches[1])
	maps.DeleteFunc(both, func(name, _ string) bool { return c.patches[0][name] == c.patches[1][name] })
	return slices.Sorted(maps.Keys(both))
}

// PatchDiff compares the two runs' patches to one file.
func (c *Comparison) PatchDiff(ctx context.Context, name string) (*textdiff.Diff, error) {
	return textdiff.Compare(ctx, []byte(c.patches[0][name]), []byte(c.patches[1][name]))
}

func (c *Comparison) describePatches(differing []string) {
	switch {
	case len(c.patches[0])+len(c.patches[1]) == 0:
		return
	case !c.bothSubmitted():
		c.find("patches", None, "Only %s handed in a patch, to %s.", sideNames[min(len(c.patches[1]), 1)], someOf(differing, len(differing)))
		return
	case len(differing) == 0:
		if c.FirstDivergence != None {
			c.find("patches", None, "Their final patches are the same.")
		}
		return
	}
	var parts []string
	for who, has := range [...][2]bool{{true, true}, {true, false}, {false, true}} {
		names := slices.DeleteFunc(slices.Clone(differing), func(name string) bool {
			return has != [2]bool{c.patches[0][name] != "", c.patches[1][name] != ""}
		})
		if len(names) > 0 {
			parts = append(parts, [...]string{"they differ in ", "only A changes ", "only B changes "}[who]+someOf(names, len(names)))
		}
	}
	c.find("patches", None, "Final patches: %s.", strings.Join(parts, "; "))
}
