package cause

import (
	"context"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// detailPane shows the step of the selected finding.
type detailPane struct {
	*ui.Text
	screen  *screen
	loading ui.Memo
	at      sessions.Position
}

// position returns the selected step, once it has been read.
func (p *detailPane) position() sessions.Position {
	if p.load(); p.loading.Busy() {
		return sessions.Position{}
	}
	return p.at
}

// Draw implements ui.Pane.
func (p *detailPane) Draw(width, height int, _ bool) ui.Box {
	p.load()
	theme, box := p.screen.env.Theme, ui.Box{Title: "Step"}
	if p.at.Step.ID != "" {
		_, ink := app.Node(theme, p.at.Step.Record)
		box.Title, box.Note = termtext.Line(p.at.String()), ink.Paint(app.Result(p.at.Step.Record))
	}
	p.Fill(&box, width, height)
	theme.Waiting(&box, &p.loading.Task)
	return box
}

func (p *detailPane) load() {
	env, selected := p.screen.env, p.screen.selected()
	theme := *env.Theme
	if !p.loading.Stale([...]any{selected.ref, p.screen.list.Cursor(), theme}) {
		return
	}
	type loaded struct {
		at   sessions.Position
		text ui.Stack
	}
	ui.Start(env.Loop, &p.loading.Task, "", func(ctx context.Context) (l loaded, err error) {
		if selected.remarks != nil {
			remarks := selected.remarks(theme)
			remarks.Gap()
			l.text = ui.Stack{remarks}
		}
		if selected.ref == "" {
			return l, nil
		}
		if l.at, err = sessions.Resolve(env.Reader, selected.ref); err != nil {
			return l, err
		}
		step, err := app.Describe(ctx, env.Reader, theme, l.at)
		l.text = append(l.text, step...)
		return l, err
	}, func(l loaded, err error) {
		if err != nil {
			l.text = append(l.text, ui.Message(theme.Bad, err.Error()))
		}
		p.at = l.at
		p.Show(l.text)
	})
}
