package cause

import (
	"context"
	"errors"
	"image"
	"slices"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// finding is one row of a screen.
type finding struct {
	// ref names the row's step, if it has one, and file the file that it is about.
	ref, file string
	// draw returns the row as safe text.
	draw func(width int) string
	// remarks, if set, go above the step in the pane that follows the list.
	remarks func(ui.Theme) ui.Lines
}

// screen lists findings, with the step of the selected one below them.
type screen struct {
	env    *app.Env
	name   string
	frame  *ui.Frame
	list   *listPane
	detail *detailPane

	// title, status and banner are safe text. The banner goes above the rows.
	title, status string
	banner        func(width int) string
	findings      []finding
	stop          context.CancelFunc
	// failed hears why the work stopped.
	failed func(error)
}

func (t *Tools) newScreen(name, title string) *screen {
	s := &screen{env: t.Env, name: name, title: title, stop: func() {}, failed: t.Env.Fail}
	s.list, s.detail = &listPane{screen: s}, &detailPane{Text: ui.NewText(t.Env.Desk), screen: s}
	s.frame = ui.NewFrame(t.Env.Theme, s.arrange, s.list, s.detail)
	t.Open(s)
	return s
}

func (s *screen) arrange(area image.Rectangle) []ui.Slot {
	list, detail := ui.Rows(area, min(max(len(s.findings)+3, area.Dy()/3), area.Dy()*3/5))
	return []ui.Slot{{Pane: s.list, Area: list}, {Pane: s.detail, Area: detail}}
}

func (s *screen) show(findings []finding, cursor int) {
	s.findings = findings
	s.list.Set(len(findings), cursor)
}

func (s *screen) selected() finding {
	if len(s.findings) == 0 {
		return finding{}
	}
	return s.findings[s.list.Cursor()]
}

// work has the recorder do a job that fills the screen, and that ends when the screen is left.
func (s *screen) work(label string, job app.Job, done func()) {
	open, stop := context.WithCancel(context.Background())
	s.stop, s.status = stop, s.env.Theme.Warn.Paint("running")
	s.env.Attempt(label, func(ctx context.Context, listener api.Listener) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		err := job(ctx, listener)
		if err != nil {
			s.env.Loop.Post(func() { s.status = s.env.Theme.Bad.Paint("stopped") })
		}
		if ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		return err
	}, func(err error) {
		if err != nil {
			s.failed(err)
		} else if open.Err() == nil {
			done()
		}
	})
}

// Frame implements app.Screen.
func (s *screen) Frame() *ui.Frame { return s.frame }

// Heading implements app.Screen.
func (s *screen) Heading() app.Heading { return app.Heading{Name: s.name, Status: s.status} }

// Refresh implements app.Screen. What was found stays, even if its session goes.
func (s *screen) Refresh() bool { return true }

// Close implements app.Screen.
func (s *screen) Close() {
	s.stop()
	s.detail.loading.Cancel()
}

// Selected implements Selector.
func (s *screen) Selected() (sessions.Position, string) {
	return s.detail.position(), s.selected().file
}

// Actions implements app.Screen.
func (s *screen) Actions() []ui.Action {
	at, missing := s.detail.position(), ""
	if at.Step.ID == "" {
		missing = "No step is selected"
	}
	open := ui.On(keys.OpenStep, func() {
		s.env.Resolve(s.selected().ref, func(at sessions.Position) { s.env.ShowStep(at.Session.ID, at.Step.Number) })
	})
	return append(s.env.StepActions(at, missing), open.Unless(s.selected().ref == "", "This row has no step"))
}

type listPane struct {
	ui.List
	screen *screen
}

// Draw implements ui.Pane.
func (p *listPane) Draw(width, height int, focused bool) ui.Box {
	s := p.screen
	box := ui.Box{Title: termtext.Fit(s.title, width-8)}
	if s.banner != nil {
		box.Lines = []string{" " + s.banner(width-2)}
	}
	p.Header = len(box.Lines)
	p.Fill(&box, s.env.Theme, width, height, focused, func(i, width int) string { return s.findings[i].draw(width) })
	return box
}

// Actions implements ui.Pane.
func (p *listPane) Actions() []ui.Action {
	return slices.Concat(p.List.Actions(), ui.Drives(p.screen.detail))
}
