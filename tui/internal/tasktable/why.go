package tasktable

import (
	"context"
	"fmt"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// whyPane says how the selected task's most telling runs differ.
type whyPane struct {
	*ui.Text
	*Screen
	loading ui.Memo
}

func (p *whyPane) load() {
	task, _ := p.tasks.selected()
	table, theme := p.table, *p.env.Theme
	if !p.loading.Stale([...]any{table, task.Key, theme}) {
		return
	}
	ui.Start(p.env.Loop, &p.loading.Task, "", func(ctx context.Context) (ui.Lines, error) {
		return explain(ctx, p.env.Reader, &theme, task)
	}, func(lines ui.Lines, err error) {
		if err != nil {
			lines = ui.Message(theme.Bad, err.Error())
		}
		p.Show(lines)
	})
}

func explain(ctx context.Context, r sessions.Reader, t *ui.Theme, task tasks.Task) (lines ui.Lines, err error) {
	a, b, paired := task.Contrast()
	runLine := func(letter string, run tasks.Run) {
		outcome := "not graded"
		if run.Result != diffview.Unknown {
			outcome = string(run.Result)
		}
		about := ui.Join(", ", termtext.Count(run.Step.Number, "step"), diffview.Ending(run.Session.Ended()))
		text := ui.Join("  ", termtext.Line(run.Name()), paintResult(t, run.Result, outcome), t.Muted.Paint(about))
		lines = append(lines, ui.Line{Gutter: t.Note.And(ui.Bold).Paint(letter + " "), Text: text, Flow: ui.Prose})
	}
	if paired {
		runLine("A", a)
		runLine("B", b)
		c, err := diffview.Compare(ctx, r, *a.Position, *b.Position, diffview.Options{})
		if err != nil {
			return nil, err
		}
		lines.Gap()
		for _, sentence := range c.Summary() {
			lines.Field("", "", sentence)
		}
		for side, run := range [...]diffview.Run{c.A, c.B} {
			flags, err := rank.FindFlags(ctx, r, run)
			if err != nil {
				return nil, err
			}
			for _, flag := range flags {
				lines.Field(t.Warn.Paint("⚑ "), "", fmt.Sprintf("%c's step %d, %s: %s", "AB"[side], flag.Step, flag.Kind, flag.Evidence))
			}
		}
		lines.Gap()
	}
	for _, cell := range task.Cells {
		for _, run := range cell.Runs {
			if run != a && run != b {
				runLine(" ", run)
			}
		}
	}
	return lines, nil
}

// Draw implements ui.Pane.
func (p *whyPane) Draw(width, height int, _ bool) ui.Box {
	p.load()
	box := ui.Box{Title: "Task"}
	if task, ok := p.tasks.selected(); ok {
		box.Title, box.Note = termtext.Line(task.Key), p.env.Theme.Muted.Paint(task.Class.Name)
	}
	p.Fill(&box, width, height)
	p.env.Theme.Waiting(&box, &p.loading.Task)
	return box
}

// Actions implements ui.Pane.
func (p *whyPane) Actions() []ui.Action { return p.Text.Actions() }
