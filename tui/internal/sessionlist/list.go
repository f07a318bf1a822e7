package sessionlist

import (
	"slices"
	"strconv"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// listPane is the table of sessions.
type listPane struct {
	ui.List
	env       *app.Env
	detail    ui.Pane
	rows      []row
	nameWidth int
	filter    string
}

func (p *listPane) selected() (sessions.Session, bool) {
	if len(p.rows) == 0 {
		return sessions.Session{}, false
	}
	return *p.rows[p.Cursor()].Session, true
}

// rebuild lays the rows out again, and selects the session with an ID if it is among them.
func (p *listPane) rebuild(id string) {
	p.rows = arrange(p.env.Catalog.All, matcher(p.env, p.filter))
	if len(p.env.Catalog.All) == 0 {
		p.Set(len(p.env.Offers), p.Cursor())
		return
	}
	p.nameWidth = len("NAME")
	for _, r := range p.rows {
		p.nameWidth = max(p.nameWidth, termtext.Width(r.rails)+termtext.Width(r.Name)+len(forkLabel(r)))
	}
	cursor := slices.IndexFunc(p.rows, func(r row) bool { return r.ID == id })
	if cursor < 0 && id != "" {
		cursor = p.Cursor()
	} else if cursor < 0 {
		cursor = slices.IndexFunc(p.rows, func(r row) bool { return !r.context })
	}
	p.Set(len(p.rows), cursor)
}

func forkLabel(r row) string {
	if r.Parent == "" || r.rails == "" {
		return ""
	}
	return " @" + strconv.Itoa(r.Fork)
}

// column is one of the table's, which shows once the pane is minWidth wide.
type column struct {
	title           string
	width, minWidth int
	align           func(string, int) string
	cell            func(*app.Env, row) string
}

var columns = []column{
	{"STATE", 9, 60, termtext.Pad, func(env *app.Env, r row) string { return env.Machine(r.ID) }},
	{"OUTCOME", 10, 0, termtext.Pad, func(env *app.Env, r row) string { return app.Badge(env.Theme, *r.Session) }},
	{"STEPS", 5, 0, ui.Right, func(_ *app.Env, r row) string { return strconv.Itoa(r.Steps) }},
	{"SIZE", 9, 70, ui.Right, func(env *app.Env, r row) string {
		if r.Parent != "" {
			return env.Theme.Muted.Paint("+" + termtext.Bytes(r.Bytes))
		}
		return env.Theme.Muted.Paint(termtext.Bytes(r.Bytes))
	}},
	{"AGE", 4, 46, ui.Right, func(env *app.Env, r row) string { return env.Theme.Muted.Paint(app.Age(r.Updated)) }},
}

// line lays out the cells of one row, or the headings. The task gets what room is left.
func (p *listPane) line(width int, name, task string, cell func(column) string) string {
	cells := ""
	for _, c := range columns {
		if width >= c.minWidth {
			cells += " " + c.align(cell(c), c.width)
		}
	}
	room := width - termtext.Width(cells)
	nameWidth := min(p.nameWidth+3, room, max(width/3, 32))
	if room-nameWidth < 10 {
		return termtext.Pad(name, room) + cells
	}
	return termtext.Pad(name, nameWidth) + cells + "  " + termtext.Fit(task, room-nameWidth-2)
}

// Draw implements ui.Pane.
func (p *listPane) Draw(width, height int, focused bool) ui.Box {
	t := p.env.Theme
	box := ui.Box{Title: "Sessions"}
	if len(p.env.Catalog.All) == 0 {
		box.Lines = ui.Centre(p.welcome(width, height), width, height)
		return box
	}
	if p.filter != "" {
		box.Foot = t.Warn.Paint("/" + termtext.Line(p.filter))
	}
	if len(p.rows) == 0 {
		box.Lines = t.Remark("No session matches the filter", width)
		return box
	}
	box.Lines = []string{" " + t.Muted.Paint(p.line(width-2, "  NAME", "TASK", func(c column) string { return c.title }))}
	p.Fill(&box, t, width, height, focused, func(i, width int) string {
		r := p.rows[i]
		name := termtext.Line(r.Name)
		if r.context {
			name = t.Muted.Paint(name)
		}
		mark := p.env.MarkOn(func(mark sessions.Position) bool { return mark.Session.ID == r.ID })
		name = termtext.Pad(mark, 2) + t.Muted.Paint(r.rails) + name + t.Muted.Paint(forkLabel(r))
		return p.line(width, name, ui.Summary(r.Task), func(c column) string { return c.cell(p.env, r) })
	})
	return box
}

// Actions implements ui.Pane.
func (p *listPane) Actions() []ui.Action {
	session, ok := p.selected()
	actions := slices.Concat(p.List.Actions(), ui.Drives(p.detail), []ui.Action{
		ui.On(keys.Filter, func() {
			p.env.Ask(ui.Prompt{Title: "/", Inline: true, Value: p.filter, Changed: p.setFilter, Accept: func(string) error { return nil }})
		}).Unless(len(p.env.Catalog.All) == 0, "There are no sessions to filter"),
		ui.On(keys.Copy, func() { p.env.Copy(ui.TextExport("the name", "", session.Name)) }).Unless(!ok, "No session is selected"),
	})
	if len(p.env.Catalog.All) == 0 && len(p.env.Offers) > 0 {
		actions = append(actions, ui.On(keys.Open, p.env.Offers[p.Cursor()].Take))
	}
	if p.filter != "" {
		actions = append(actions, ui.On(keys.Back, func() { p.setFilter("") }))
	}
	return actions
}

func (p *listPane) setFilter(filter string) {
	var keep sessions.Session
	if filter == "" || filter == p.filter {
		keep, _ = p.selected()
	}
	p.filter = filter
	p.rebuild(keep.ID)
}
