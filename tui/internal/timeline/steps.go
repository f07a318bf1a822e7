package timeline

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/debugger"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Branches start unfolded while all of them together have at most this many steps.
const maxUnfolded = 12

// A row of this width has room for times and lengths.
const roomyRow = 56

// stepsPane is the graph of steps. Its cursor is the cursor in time.
type stepsPane struct {
	ui.List
	*Screen
	trunk *lane
	lanes map[string]*lane
	rows  []row
	// unfolded holds each branch's fold, from when it was first seen.
	unfolded  map[string]bool
	openTurns map[turnKey]bool
	// folded sums up the turns that are shown as one line, by their last step's ID.
	folded ui.Cache[turnKey, turnWork]
	digits int
	// chart has the pass rates that the trunk's samples show, by the ID of the step that they start from.
	chart map[string]why.Point
}

func (p *stepsPane) current() row { return p.rows[p.Cursor()] }

// held returns the call that waits to be a lane's next step, if there is one.
func (p *stepsPane) held(l *lane) *api.Held {
	if held := p.env.Catalog.Breakpoints(l.ID).Held; held != nil && held.Session == l.Name {
		return held
	}
	return nil
}

// last returns the number of a lane's last row, which is past its head while a call is held or runs.
func (p *stepsPane) last(l *lane) int {
	if running := p.env.Catalog.Running(l.ID); running != nil && running.Number > l.Steps || p.held(l) != nil {
		return l.Steps + 1
	}
	return l.Steps
}

// plant draws the graph around a session.
func (p *stepsPane) plant(trunk sessions.Session) {
	p.lanes = family(p.env.Catalog, trunk)
	p.trunk, p.chart = p.lanes[trunk.ID], why.Chart(p.env.Catalog.Samples, trunk.ID)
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
	p.layOut()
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
	if t := p.turnAt(l, number); !heading && t.exists() && !t.open {
		p.openTurns[turnKey{l.ID, t.first}] = true
		p.layOut()
	}
	p.Set(len(p.rows), slices.IndexFunc(p.rows, func(r row) bool {
		return r.lane == l && !r.turn.exists() && r.heading == heading && (heading || r.number == number)
	}))
}

// placeAgain puts the cursor on a row from before the rows were last laid out.
func (p *stepsPane) placeAgain(was row) {
	switch l := p.lanes[was.lane.ID]; {
	case l == nil:
		p.place(p.trunk, was.lane.fork, false)
	case was.turn.exists():
		p.placeOnTurn(l, was.turn.first)
	default:
		p.place(l, was.number, was.heading)
	}
}

func (p *stepsPane) fold(l *lane, open bool) {
	l.open, p.unfolded[l.ID] = open, open
	p.layOut()
}

// Draw implements ui.Pane.
func (p *stepsPane) Draw(width, height int, focused bool) ui.Box {
	t := p.env.Theme
	box := ui.Box{Title: "Timeline", Note: app.Badge(t, p.trunk.Session), Foot: ui.Join("  ", p.watch.summary(p.Screen), p.search.summary(p.Screen))}
	if len(p.chart) > 0 {
		box.Title = "Timeline and pass rate"
	}
	p.Fill(&box, t, width, height, focused, func(i, width int) string {
		r := p.rows[i]
		draw := p.stepRow
		if r.heading {
			draw = p.headingRow
		} else if r.turn.exists() {
			draw = p.turnRow
		}
		own := max(width-p.chartWidth(width), 0)
		left, right := draw(r, own)
		return ui.Spread(t.Muted.Paint(r.rails)+left, right, own) + p.chartRow(r, width)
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
	if held := p.held(r.lane); held != nil && r.number > r.lane.Steps {
		return t.Warn.And(ui.Bold).Paint("!") + number + ui.Summary(held.Command), t.Warn.And(ui.Bold).Paint("held")
	}
	step := p.history.step(&r.lane.Session, r.number)
	if step == nil {
		return t.Muted.Paint("·") + number, ""
	}
	symbol, ink := p.env.Node(step)
	command := p.query.Highlight(app.Command(t, step.Record), t.Match)
	mark := p.env.MarkOn(func(mark sessions.Position) bool { return mark.Step.ID == step.ID })
	right = ui.Join(" ", p.annotations(r, step), p.env.Effects(step))
	if width >= roomyRow {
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
	return ui.Join(" ", text, p.env.FlagMark(r.lane.ID, step), p.search.mark(r), p.watch.mark(r))
}

// Actions implements ui.Pane.
func (p *stepsPane) Actions() []ui.Action {
	r := p.current()
	actions := slices.Concat(p.List.Actions(), ui.Drives(p.step), []ui.Action{
		ui.On(keys.EnterRow, func() {
			switch {
			case r.heading:
				p.Show(r.lane.ID, app.Head)
			case p.heldHere() != nil:
				debugger.Open(p.env, r.lane.Session)
			case r.turn.exists() && !r.turn.open:
				p.unfoldRow(r)
			default:
				p.frame.Focus(p.step)
			}
		}),
		ui.On(keys.Right, func() { p.unfoldRow(r) }),
		ui.On(keys.Left, func() { p.foldRow(r) }),
		ui.On(keys.Search, p.askSearch),
	})
	if p.missing == "" && !r.turn.exists() {
		actions = append(actions, ui.On(keys.Copy, func() { p.env.Copy(ui.TextExport("the command", "", p.at.Step.Command)) }))
	}
	return append(actions, p.step.exports()...)
}

// foldRow folds the least that is around a row: its turn, else its branch, else all of the turns.
func (p *stepsPane) foldRow(r row) {
	switch t := p.turnAt(r.lane, r.number); {
	case t.open && !r.heading:
		p.foldTurns(r.lane, []turn{t}, false, t)
	case r.lane != p.trunk:
		p.fold(r.lane, false)
		p.moveTo(r.lane, r.number, true)
	case t.exists():
		p.foldTurns(r.lane, p.turnsOf(r.lane), false, t)
	}
}

// unfoldRow unfolds a branch or a turn, or all of the turns if that one is open.
func (p *stepsPane) unfoldRow(r row) {
	switch {
	case r.heading:
		p.fold(r.lane, true)
		p.moveTo(r.lane, r.number, true)
	case r.turn.open:
		p.foldTurns(r.lane, p.turnsOf(r.lane), true, r.turn)
	case r.turn.exists():
		p.foldTurns(r.lane, []turn{r.turn}, true, r.turn)
	}
}
