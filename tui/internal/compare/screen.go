// Package compare is the screen that sets two runs side by side.
package compare

import (
	"context"
	"image"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Screen compares the runs that lead to two steps.
type Screen struct {
	env    *app.Env
	frame  *ui.Frame
	steps  *stepsPane
	files  *filesPane
	output *outputPane
	viewer *files.Viewer
	layout *preview.DiffLayout

	a, b    sessions.Position
	options diffview.Options
	loading ui.Task
	// result is nil until the runs are aligned, or if that failed.
	result  *diffview.Comparison
	problem error
}

// New returns a comparison that opens on the first divergence.
func New(env *app.Env, a, b sessions.Position) *Screen {
	s := &Screen{env: env, a: a, b: b, layout: preview.NewDiffLayout(true)}
	s.steps = &stepsPane{Screen: s}
	s.files = &filesPane{Changes: files.NewChanges(env), Screen: s}
	s.output = &outputPane{Text: ui.NewText(env.Desk), Screen: s}
	s.viewer = files.NewViewer(env, s.layout, s.files.Subject)
	s.files.Enter = func() { s.frame.Focus(s.viewer) }
	s.files.Attended = func() bool { return s.frame.Focused() == s.files || s.frame.Focused() == s.viewer }
	s.frame = ui.NewFrame(env.Theme, s.arrange, s.steps, s.files, s.output, s.viewer)
	s.align()
	return s
}

// align compares the runs. The cursor stays with its steps, if it had any.
func (s *Screen) align() {
	a, b, options := s.a, s.b, s.options
	ui.Start(s.env.Loop, &s.loading, "Comparing", func(ctx context.Context) (*diffview.Comparison, error) {
		return diffview.Compare(ctx, s.env.Reader, a, b, options)
	}, func(result *diffview.Comparison, err error) {
		was, _ := s.steps.selected()
		s.result, s.problem = result, err
		s.steps.show(was)
	})
}

// arrange puts the steps above what they drive. Where the output and a file
// do not both fit, the file shows unless the output has the focus, or has the reasoning to tell.
func (s *Screen) arrange(area image.Rectangle) []ui.Slot {
	steps, below := ui.Rows(area, min(max(s.steps.height(area.Dx()-2)+2, area.Dy()/4), area.Dy()/2))
	list, right := ui.Columns(below, min(max(area.Dx()/4, 32), 50))
	slots := []ui.Slot{{Pane: s.steps, Area: steps}, {Pane: s.files, Area: list}}
	const roomForBoth = 16
	row, _ := s.steps.selected()
	switch focus := s.frame.Focused(); {
	case focus == s.output || s.files.Subject().Path == "" && focus != s.viewer,
		right.Dy() < roomForBoth && focus == s.steps && hasReasoning(row):
		return append(slots, ui.Slot{Pane: s.output, Area: right})
	case right.Dy() < roomForBoth:
		return append(slots, ui.Slot{Pane: s.viewer, Area: right})
	}
	s.output.load(right.Dx() - 2)
	output, viewer := ui.Rows(right, max(s.output.Height(right.Dx()-2, right.Dy()/2-2)+2, 3))
	return append(slots, ui.Slot{Pane: s.output, Area: output}, ui.Slot{Pane: s.viewer, Area: viewer})
}

// Frame implements app.Screen.
func (s *Screen) Frame() *ui.Frame { return s.frame }

// Heading implements app.Screen.
func (s *Screen) Heading() app.Heading {
	heading := app.Heading{Name: "compare", Detail: termtext.Line(s.a.String() + " with " + s.b.String())}
	if s.options.Strict {
		heading.Status = s.env.Theme.Warn.Paint("strict")
	}
	return heading
}

// Refresh implements app.Screen. A comparison is of fixed steps, which only deleting can change.
func (s *Screen) Refresh() bool {
	_, hasA := s.env.Catalog.Session(s.a.Session.ID)
	_, hasB := s.env.Catalog.Session(s.b.Session.ID)
	return hasA && hasB
}

// Close implements app.Screen.
func (s *Screen) Close() {
	for _, task := range []*ui.Task{&s.loading, &s.files.loading.Task, &s.output.loading.Task} {
		task.Cancel()
	}
	s.viewer.Close()
}

// Actions implements app.Screen.
func (s *Screen) Actions() []ui.Action {
	_, index := s.steps.selected()
	onRow := func(binding *keys.Binding, do func()) ui.Action {
		return ui.On(binding, do).Unless(index == diffview.None, "There are no steps to compare")
	}
	return []ui.Action{
		onRow(keys.NextDifference, func() { s.steps.seek(1) }),
		onRow(keys.PreviousDifference, func() { s.steps.seek(-1) }),
		onRow(keys.FirstDifference, func() { s.steps.show(diffview.Row{}) }),
		onRow(keys.StepBack, func() { s.steps.Select(s.steps.Cursor() - 1) }).Hidden(),
		onRow(keys.StepForward, func() { s.steps.Select(s.steps.Cursor() + 1) }).Hidden(),
		ui.On(keys.Accumulate, func() { s.files.total = !s.files.total }),
		ui.On(keys.Swap, func() {
			s.a, s.b = s.b, s.a
			s.align()
		}),
		ui.On(keys.Strict, func() {
			s.options.Strict = !s.options.Strict
			s.align()
		}),
		onRow(keys.BranchBefore, func() {
			a, _ := s.result.Before(index)
			s.env.Branch(a)
		}),
		ui.On(keys.Report, func() { s.env.ReportComparison(s.a, s.b) }),
		onRow(keys.OpenA, func() { s.open(0, index) }),
		onRow(keys.OpenB, func() { s.open(1, index) }),
	}
}

// open shows one side's timeline at a row.
func (s *Screen) open(side, row int) {
	at := after(s.result, row)[side]
	s.env.ShowStep(at.Session.ID, at.Step.Number)
}

// after returns each side's step in a row, or else where it then stood. With no row they are the runs' ends.
func after(c *diffview.Comparison, row int) [2]sessions.Position {
	if row == diffview.None {
		return [...]sessions.Position{c.A.Position, c.B.Position}
	}
	a, b := c.Before(row)
	at := [...]sessions.Position{a, b}
	for side, step := range [...]*sessions.Step{c.Rows[row].A, c.Rows[row].B} {
		if step != nil {
			at[side].Step = *step
		}
	}
	return at
}
