package timeline

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Branches start unfolded while all of them together have at most this many steps.
const maxUnfolded = 12

// stepsPane is the graph of steps. Its cursor is the cursor in time.
type stepsPane struct {
	ui.List
	*Screen
	trunk *lane
	lanes map[string]*lane
	rows  []row
	// unfolded holds each branch's fold, from when it was first seen.
	unfolded map[string]bool
	digits   int
}

func (p *stepsPane) current() row { return p.rows[p.Cursor()] }

// last returns the number of a lane's last row.
func (p *stepsPane) last(l *lane) int {
	if running := p.env.Catalog.Running(l.ID); running != nil && running.Number > l.Steps {
		return l.Steps + 1
	}
	return l.Steps
}

// plant draws the graph around a session.
func (p *stepsPane) plant(trunk sessions.Session) {
	p.lanes = family(p.env.Catalog, trunk)
	p.trunk = p.lanes[trunk.ID]
	beside, highest := -p.trunk.own(), 0
	for _, l := range p.lanes {
		beside, highest = beside+l.own(), max(highest, p.last(l))
	}
	for id, l := range p.lanes {
		if _, seen := p.unfolded[id]; !seen && l != p.trunk {
			p.unfolded[id] = beside <= maxUnfolded && l.ID != trunk.Parent
		}
		l.open = p.unfolded[id] || l == p.trunk
	}
	p.digits = len(strconv.Itoa(highest))
	p.rows = layOut(p.rows[:0], p.trunk, "", p.last)
}

// place puts the cursor on one of a lane's steps, or on its heading, unfolding what hides it.
func (p *stepsPane) place(l *lane, number int, heading bool) {
	number = max(min(number, p.last(l)), 0)
	shown := l.host
	if heading = heading && l != p.trunk; !heading {
		l = l.holder(number)
		shown = l
	}
	for ; shown != nil; shown = shown.host {
		if !shown.open {
			p.fold(shown, true)
		}
	}
	p.Set(len(p.rows), slices.IndexFunc(p.rows, func(r row) bool {
		return r.lane == l && r.heading == heading && (heading || r.number == number)
	}))
}

func (p *stepsPane) fold(l *lane, open bool) {
	l.open, p.unfolded[l.ID] = open, open
	p.rows = layOut(p.rows[:0], p.trunk, "", p.last)
}

// Draw implements ui.Pane.
func (p *stepsPane) Draw(width, height int, focused bool) ui.Box {
	t := p.env.Theme
	box := ui.Box{Title: "Timeline", Note: app.Badge(t, p.trunk.Session), Foot: ui.Join("  ", p.watch.summary(p.Screen), p.search.summary(p.Screen))}
	p.Fill(&box, t, width, height, focused, func(i, width int) string {
		r := p.rows[i]
		draw := p.stepRow
		if r.heading {
			draw = p.headingRow
		}
		left, right := draw(r, width)
		return ui.Spread(t.Muted.Paint(r.rails)+left, right, width)
	})
	return box
}

func (p *stepsPane) headingRow(r row, _ int) (left, right string) {
	t, l := p.env.Theme, r.lane
	symbol, size := "▸", termtext.Count(l.own(), "step")
	switch {
	case p.last(l) <= l.fork:
		symbol, size = "◆", ""
	case l.open:
		symbol, size = "╮", ""
	}
	left = t.Muted.Paint(symbol) + " " + ui.Join(" ", t.Accent.Paint(termtext.Line(l.Name)), t.Muted.Paint(size))
	if right = p.env.Machine(l.ID); right == "" && l.own() > 0 {
		right = app.Badge(t, l.Session)
	}
	return left, right
}

func (p *stepsPane) stepRow(r row, width int) (left, right string) {
	t := p.env.Theme
	number := " " + t.Muted.Paint(ui.Right(strconv.Itoa(r.number), p.digits)) + " "
	if running := p.env.Catalog.Running(r.lane.ID); running != nil && r.number > r.lane.Steps {
		return t.Warn.Paint(ui.Spinner()) + number + ui.Summary(running.Code), t.Warn.Paint(termtext.Duration(time.Since(running.Started)))
	}
	step := p.history.step(&r.lane.Session, r.number)
	if step == nil {
		return t.Muted.Paint("·") + number, ""
	}
	symbol, ink := app.Node(t, step.Record)
	command := p.query.Highlight(app.Command(t, step.Record), t.Match)
	mark := p.env.MarkOn(func(mark sessions.Position) bool { return mark.Step.ID == step.ID })
	right = ui.Join(" ", p.annotations(r, step), app.Effects(t, step.Record))
	if roomy := 56; width >= roomy {
		duration := ""
		if step.Duration > 0 {
			duration = termtext.Duration(step.Duration)
		}
		right += " " + t.Muted.Paint(ui.Right(duration, 6))
	}
	return ink.Paint(symbol) + number + ui.Join(" ", mark, command), right
}

func (p *stepsPane) annotations(r row, step *sessions.Step) (text string) {
	t := p.env.Theme
	if len(step.Tags) > 0 {
		text = t.Note.Paint(termtext.Fit("@"+termtext.Line(strings.Join(step.Tags, " @")), 16))
	}
	if len(step.Notes) > 0 {
		text = ui.Join(" ", text, t.Note.Paint("✎"))
	}
	if len(step.Findings) > 0 {
		text = ui.Join(" ", text, t.Warn.Paint("⚑"))
	}
	return ui.Join(" ", text, p.search.mark(r), p.watch.mark(r))
}

// Actions implements ui.Pane.
func (p *stepsPane) Actions() []ui.Action {
	r := p.current()
	actions := slices.Concat(p.List.Actions(), ui.Drives(p.step), []ui.Action{
		ui.On(keys.EnterRow, func() {
			if r.heading {
				p.Show(r.lane.ID, app.Head)
				return
			}
			p.frame.Focus(p.step)
		}),
		ui.On(keys.Right, func() {
			if r.heading {
				p.fold(r.lane, true)
				p.moveTo(r.lane, r.number, true)
			}
		}),
		ui.On(keys.Left, func() {
			if r.lane != p.trunk {
				p.fold(r.lane, false)
				p.moveTo(r.lane, r.number, true)
			}
		}),
		ui.On(keys.Search, p.askSearch),
	})
	if p.missing == "" {
		actions = append(actions, ui.On(keys.Copy, func() { p.env.Copy(ui.TextExport("the command", "", p.at.Step.Command)) }))
		actions = append(actions, p.env.Exports(preview.OutputExport(p.env.Reader, p.at.Step.Output))...)
	}
	return actions
}
