package tasktable

import (
	"context"
	"strconv"

	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// failuresPane lists the ways in which runs failed. It fills after the table, since it reads their steps.
type failuresPane struct {
	ui.List
	*Screen
	loading ui.Task
	groups  []rank.Failure
	remark  string
}

func (p *failuresPane) load() {
	table := p.table
	p.groups, p.remark = nil, ""
	if p.Set(0, 0); table == nil {
		p.loading.Cancel()
		return
	}
	ui.Start(p.env.Loop, &p.loading, "", func(ctx context.Context) ([]rank.Failure, error) {
		return rank.Failures(ctx, p.env.Reader, table.Runs)
	}, func(groups []rank.Failure, err error) {
		if p.groups, p.remark = groups, "No run is known to have failed"; err != nil {
			p.remark = err.Error()
		}
		p.Set(len(groups), 0)
	})
}

// Draw implements ui.Pane.
func (p *failuresPane) Draw(width, height int, focused bool) ui.Box {
	t, box := p.env.Theme, ui.Box{Title: "How runs failed"}
	if len(p.groups) == 0 {
		box.Lines = t.Remark(p.remark, width)
		t.Waiting(&box, &p.loading)
		return box
	}
	digits := len(strconv.Itoa(len(p.groups[0].Runs)))
	p.Fill(&box, t, width, height, focused, func(i, _ int) string {
		f := p.groups[i]
		return ui.Right(strconv.Itoa(len(f.Runs)), digits) + " " + t.Muted.Paint(f.Kind.String()) + " " + f.Detail
	})
	box.Foot = t.Muted.Paint(p.table.Which(p.groups[p.Cursor()].Runs))
	return box
}

// Actions implements ui.Pane.
func (p *failuresPane) Actions() []ui.Action {
	return append(p.List.Actions(), ui.On(keys.FailureTasks, func() {
		failure, f := p.groups[p.Cursor()], p.filter
		f.failure, f.failed, f.class = failure.Detail, map[string]bool{}, ""
		for _, run := range failure.Runs {
			f.failed[run.Task] = true
		}
		p.setFilter(f)
		p.frame.Focus(p.tasks)
	}).Unless(len(p.groups) == 0, "No way of failing is selected"))
}
