package tasktable

import (
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// tasksPane lists the tasks under the figures that sum them up.
type tasksPane struct {
	ui.List
	*Screen
	rows []tasks.Task
	// widths has the keys' column, and then each group's.
	widths []int
}

func (p *tasksPane) selected() (tasks.Task, bool) {
	if len(p.rows) == 0 {
		return tasks.Task{}, false
	}
	return p.rows[p.Cursor()], true
}

// rebuild lists the tasks that pass the filter, and selects the one with a key if it is among them.
func (p *tasksPane) rebuild(key string) {
	p.rows, p.widths = nil, []int{termtext.Width(termtext.Line(p.query.PairBy))}
	if p.table != nil {
		p.rows = slices.DeleteFunc(slices.Clone(p.table.Tasks), func(task tasks.Task) bool { return !p.filter.keeps(task) })
		for _, group := range p.table.Groups {
			p.widths = append(p.widths, termtext.Width(p.table.GroupName(group.Value)))
		}
	}
	for _, task := range p.rows {
		p.widths[0] = max(p.widths[0], termtext.Width(termtext.Line(task.Key)))
		for i, cell := range task.Cells {
			p.widths[1+i] = max(p.widths[1+i], len("✓ ")+len(cell.String()))
		}
	}
	p.Set(len(p.rows), slices.IndexFunc(p.rows, func(task tasks.Task) bool { return task.Key == key }))
}

// summary returns the groups' rates, the count of each class and the paired test.
func (p *tasksPane) summary(width int) (lines []string) {
	t, table := p.env.Theme, p.table
	nameWidth := min(slices.Max(p.widths[min(1, len(p.widths)-1):]), width/3)
	for _, g := range table.Groups {
		parts := []string{ui.Bold.Paint(termtext.Pad(table.GroupName(g.Value), nameWidth))}
		if g.Rate != nil {
			parts = append(parts, fmt.Sprintf("%d/%d pass", g.Passes, g.Passes+g.Fails), g.PassRate())
		}
		for _, k := range table.Ks() {
			parts = append(parts, fmt.Sprintf("pass@%d %s", k, g.PassAtK(k)))
		}
		if g.Ungraded > 0 {
			parts = append(parts, t.Warn.Paintf("%d not graded", g.Ungraded))
		}
		lines = append(lines, ui.Join("  ", parts...))
	}
	lines = append(lines, ui.Wrap(table.Count(), width)...)
	for _, note := range table.Notes() {
		lines = append(lines, ui.Wrap(t.Muted.Paint(note), width)...)
	}
	return lines
}

// line lays out a row. Where the columns do not all fit, each gets no more than its share.
func (p *tasksPane) line(width int, cells []string) string {
	const gap, narrowest = 2, 7
	room := width
	for i, cell := range cells {
		share := max(room/(len(cells)-i)-gap, narrowest)
		if i == 0 {
			share = max(share, width*2/5)
		}
		share = min(share, p.widths[i])
		cells[i], room = termtext.Pad(cell, share), room-share-gap
	}
	return ui.Join(ui.Spaces(gap), cells...)
}

// Draw implements ui.Pane.
func (p *tasksPane) Draw(width, height int, focused bool) ui.Box {
	t := p.env.Theme
	box := ui.Box{Title: "Tasks", Foot: t.Warn.Paint(p.filter.String())}
	if p.table == nil {
		if p.problem != nil {
			box.Lines = t.Remark(p.problem.Error(), width)
		}
		t.Waiting(&box, &p.loading.Task)
		return box
	}
	summary := p.summary(width - 2)
	for _, line := range summary[:min(len(summary), height/2)] {
		box.Lines = append(box.Lines, " "+line)
	}
	head := []string{termtext.Line(p.query.PairBy)}
	for _, group := range p.table.Groups {
		head = append(head, p.table.GroupName(group.Value))
	}
	box.Lines = append(box.Lines, "", " "+t.Muted.Paint(p.line(width-2, head)))
	p.Header, box.Note = len(box.Lines), t.Muted.Paintf("%d of %d", len(p.rows), len(p.table.Tasks))
	if len(p.rows) == 0 {
		box.Lines = append(box.Lines, t.Remark("No task matches the filter", width)...)
	}
	p.Fill(&box, t, width, height, focused, func(i, width int) string {
		cells := []string{termtext.Line(p.rows[i].Key)}
		for _, cell := range p.rows[i].Cells {
			cells = append(cells, paintResult(t, cell.Result(), cell.String()))
		}
		return p.line(width, cells)
	})
	return box
}

func paintResult(t *ui.Theme, result diffview.Result, text string) string {
	switch result {
	case diffview.Pass:
		return t.Good.Paint("✓ " + text)
	case diffview.Fail:
		return t.Bad.Paint("✗ " + text)
	case tasks.Mixed:
		return t.Warn.Paint("≈ " + text)
	}
	return t.Muted.Paint(text)
}

// Actions implements ui.Pane.
func (p *tasksPane) Actions() []ui.Action {
	task, ok := p.selected()
	copyKey := ui.On(keys.Copy, func() { p.env.Copy(ui.TextExport("the task", "", task.Key)) }).Unless(!ok, "No task is selected")
	return slices.Concat(p.List.Actions(), ui.Drives(p.why), []ui.Action{copyKey})
}
