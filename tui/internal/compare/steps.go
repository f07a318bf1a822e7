package compare

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// middle is the width of the column between A and B.
const middle = 6

// stepsPane lists the aligned steps under the sentence that sums them up.
type stepsPane struct {
	ui.List
	*Screen
	// hidden counts the leading rows that are folded into the one after them, all being shared.
	hidden      int
	differences []int
}

// selected returns the row under the cursor and its index, which is diffview.None if there is none.
func (p *stepsPane) selected() (diffview.Row, int) {
	if p.result == nil || p.Len() == 0 {
		return diffview.Row{}, diffview.None
	}
	return p.result.Rows[p.hidden+p.Cursor()], p.hidden + p.Cursor()
}

func shares(row diffview.Row, step *sessions.Step) bool {
	return step != nil && (row.A != nil && row.A.ID == step.ID || row.B != nil && row.B.ID == step.ID)
}

// show lists the result, and selects the steps of a row from an earlier one, or else the difference that matters most.
func (p *stepsPane) show(was diffview.Row) {
	p.hidden, p.differences = 0, nil
	if p.result == nil {
		p.Set(0, 0)
		return
	}
	rows := p.result.Rows
	for i, row := range rows {
		if row.Shared {
			p.hidden = i
		}
		if row.Status != diffview.Same {
			p.differences = append(p.differences, i)
		}
	}
	cursor := slices.IndexFunc(rows, func(row diffview.Row) bool { return shares(row, was.A) || shares(row, was.B) })
	if cursor < 0 {
		cursor = p.result.Lead
	}
	if cursor == diffview.None { // only the files can differ
		cursor, p.files.total = len(rows)-1, true
	}
	p.Set(len(rows)-p.hidden, cursor-p.hidden)
}

func (p *stepsPane) seek(direction int) {
	_, here := p.selected()
	i, onOne := slices.BinarySearch(p.differences, here)
	if onOne || direction < 0 {
		i += direction
	}
	if i < 0 || i >= len(p.differences) {
		p.env.Refuse(map[int]string{-1: "No earlier difference", 1: "No later difference"}[direction])
		return
	}
	p.Select(p.differences[i] - p.hidden)
}

// summary returns at most so many lines about the divergence: whole sentences, after the first.
func (p *stepsPane) summary(width, limit int) (lines []string) {
	for i, sentence := range p.result.Summary() {
		ink := p.env.Theme.Muted
		if i == 0 {
			ink = ""
		}
		rows := ui.Wrap(ink.Paint(sentence), width-2)
		if i > 0 && len(lines)+len(rows) > limit {
			break
		}
		for _, row := range rows {
			lines = append(lines, " "+row)
		}
	}
	return lines[:min(len(lines), limit)]
}

const maxSummary = 4

// height returns the lines that would show everything.
func (p *stepsPane) height(width int) int {
	if p.result == nil {
		return 0
	}
	return len(p.summary(width, maxSummary)) + 2 + p.Len()
}

// Draw implements ui.Pane.
func (p *stepsPane) Draw(width, height int, focused bool) ui.Box {
	t := p.env.Theme
	box := ui.Box{Title: "Steps"}
	if p.result == nil {
		if p.problem != nil {
			box.Lines = t.Remark(p.problem.Error(), width)
		}
		t.Waiting(&box, &p.loading)
		return box
	}
	box.Lines = p.summary(width, min(max(height/4, height-p.Len()-2), maxSummary))
	if height >= len(box.Lines)+2+min(p.Len(), 10) {
		box.Lines = append(box.Lines, "")
	}
	half := max((width-2-middle)/2, 1)
	box.Lines = append(box.Lines, " "+p.run("A", p.result.A, half)+ui.Spaces(middle)+p.run("B", p.result.B, half))
	p.Header = len(box.Lines)
	p.Fill(&box, t, width, height, focused, func(i, _ int) string { return p.row(p.hidden+i, half) })

	_, here := p.selected()
	box.Note = t.Muted.Paint(termtext.Count(len(p.differences), "difference"))
	if i, onOne := slices.BinarySearch(p.differences, here); onOne {
		box.Note = t.Muted.Paintf("difference %d of %d", i+1, len(p.differences))
	}
	if left := p.result.LeftOut(); left != "" {
		box.Foot = t.Muted.Paint("left out: " + left)
	}
	return box
}

func (p *stepsPane) run(side string, run diffview.Run, width int) string {
	t := p.env.Theme
	outcome := ""
	if run.IsHead() {
		outcome = app.Badge(t, run.Session)
	}
	name := ui.Join("  ", t.Note.And(ui.Bold).Paint(side)+" "+ui.Bold.Paint(termtext.Line(run.Name())), outcome)
	cost := termtext.Count(run.Step.Number, "step")
	if took := run.Duration(); took > 0 { // some transcripts have no times
		cost += ", " + termtext.Duration(took)
	}
	cost = t.Muted.Paint(cost)
	if termtext.Width(name+cost) >= width {
		cost = ""
	}
	return ui.Spread(name, cost, width)
}

func (p *stepsPane) row(index, half int) string {
	t, row := p.env.Theme, p.result.Rows[index]
	if row.Shared && p.hidden > 0 && index == p.hidden {
		shared := termtext.Pad(fmt.Sprintf("… steps 1 to %d are shared", row.A.Number), half)
		return t.Muted.Paint(shared + "  " + termtext.Pad(row.Status.Symbol(), middle-2) + shared)
	}
	var commands [2]string
	if row.A != nil && row.B != nil {
		commands[0], commands[1] = diffview.Contrast(row.A.Command, row.B.Command, half-12)
	}
	digits := len(strconv.Itoa(max(p.result.A.Step.Number, p.result.B.Step.Number)))
	var cells [2]string
	for side, step := range [...]*sessions.Step{row.A, row.B} {
		if cells[side] = ui.Spaces(half); step == nil {
			continue
		}
		if commands[side] == "" {
			commands[side] = step.Command
		}
		symbol, ink := p.env.Node(step)
		command := ui.Summary(commands[side])
		if row.Status == diffview.Same {
			command = t.Muted.Paint(command)
		} else if index == p.result.FirstDivergence {
			command = ui.Bold.Paint(command)
		}
		left := ink.Paint(symbol) + " " + t.Muted.Paint(ui.Right(strconv.Itoa(step.Number), digits)) + " " + command
		cells[side] = ui.Spread(left, ui.Join(" ", p.env.FlagMark(p.sessionID(side), step), p.env.Effects(step)), half)
	}
	ink := t.Warn.And(ui.Bold)
	if row.Status == diffview.Same {
		ink = t.Muted
	}
	return cells[0] + "  " + ink.Paint(termtext.Pad(row.Status.Symbol(), middle-2)) + cells[1]
}

func (s *Screen) sessionID(side int) string {
	return [...]diffview.Run{s.result.A, s.result.B}[side].Session.ID
}

// Actions implements ui.Pane.
func (p *stepsPane) Actions() []ui.Action {
	var detail ui.Pane = p.viewer
	if !p.frame.Shows(p.viewer) {
		detail = p.output
	}
	actions := slices.Concat(p.List.Actions(), ui.Drives(detail), p.layout.Actions(p.env.Desk, p.output.width))
	if p.result == nil {
		return actions
	}
	unfold := ui.On(keys.Right, func() {
		_, here := p.selected()
		p.hidden = 0
		p.Set(len(p.result.Rows), here)
	})
	summary := ui.TextExport("the summary", "", ui.Join("\n", p.result.Summary()...))
	return append(actions, unfold, ui.On(keys.Copy, func() { p.env.Copy(summary) }))
}
