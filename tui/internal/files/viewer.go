package files

import (
	"context"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Subject is a path that a list has selected. The zero Subject is nothing.
type Subject struct {
	Path string
	At   sessions.Position
	Span string

	// holder is the step whose file is shown, which in a comparison may be B's.
	holder sessions.Position
	change *sessions.FileChange
	inside []sessions.FileChange
}

type mode uint8

const (
	asDiff mode = iota
	asPreview
	asText
)

// modes lists the ways of showing the subject, the best first.
func (s Subject) modes() (modes []mode) {
	if preview.IsImage(s.Path) && (s.change == nil || s.file().Kind == tree.Regular) {
		return []mode{asPreview}
	}
	if s.change != nil {
		if modes = append(modes, asDiff); s.file().Kind != tree.Regular {
			return modes
		}
	}
	if preview.Format(s.Path) != "" {
		modes = append(modes, asPreview)
	}
	return append(modes, asText)
}

// file returns the last version of a changed file.
func (s Subject) file() tree.File {
	if s.change.After.Exists() {
		return s.change.After
	}
	return s.change.Before
}

// Viewer shows whatever a list has selected: a diff, contents, or a directory.
type Viewer struct {
	*ui.Text
	env     *app.Env
	subject func() Subject
	layout  *preview.DiffLayout
	mode    mode
	width   int

	loading ui.Memo
	shown   view
}

// NewViewer returns a viewer that follows a selection.
func NewViewer(env *app.Env, layout *preview.DiffLayout, subject func() Subject) *Viewer {
	return &Viewer{Text: ui.NewText(env.Desk), env: env, layout: layout, subject: subject}
}

// Close cancels the viewer's work.
func (v *Viewer) Close() { v.loading.Cancel() }

// modeOf returns the chosen mode or the next that suits, and the one after that.
func (v *Viewer) modeOf(s Subject) (current, next mode) {
	modes := s.modes()
	for i, m := range modes {
		if m >= v.mode {
			return m, modes[(i+1)%len(modes)]
		}
	}
	return modes[0], modes[0]
}

// Draw implements ui.Pane.
func (v *Viewer) Draw(width, height int, _ bool) ui.Box {
	v.width = width
	v.load()
	t := v.env.Theme
	box := ui.Box{Title: "File", Note: v.shown.note, Foot: t.Warn.Paint(v.shown.caveat)}
	if v.shown.title != "" {
		box.Title = ui.FitEnd(termtext.Line(v.shown.title), max(width-termtext.Width(box.Note)-10, width/2-4))
	}
	v.Fill(&box, width, height)
	t.Waiting(&box, &v.loading.Task)
	return box
}

func (v *Viewer) load() {
	s := v.subject()
	l := loader{env: v.env, theme: *v.env.Theme, layout: v.layout.For(v.width), Subject: s}
	l.mode, _ = v.modeOf(s)
	if !v.loading.Stale([...]any{s.Path, s.At.Step.ID, s.Span, s.change, l.mode, l.layout, l.theme}) {
		return
	}
	ui.Start(v.env.Loop, &v.loading.Task, "", func(ctx context.Context) (view, error) {
		return l.load(ctx)
	}, func(shown view, err error) {
		if err != nil {
			shown.doc = ui.Message(v.env.Theme.Warn, err.Error())
		}
		shown.title, shown.mode = Relative(s.Path, s.At.Session.Config.WorkDir), l.mode
		// The same file at another step keeps its place, which is what scrubbing through time needs.
		if shown.title == v.shown.title && shown.mode == v.shown.mode && shown.mode != asDiff {
			v.Update(shown.doc)
		} else {
			v.Show(shown.doc)
		}
		v.shown = shown
	})
}

// Actions implements ui.Pane.
func (v *Viewer) Actions() []ui.Action { return append(v.Text.Actions(), v.Shared()...) }

// Shared returns the keys that also work from the list that the viewer follows.
func (v *Viewer) Shared() []ui.Action {
	s := v.subject()
	if s.Path == "" {
		return nil
	}
	current, next := v.modeOf(s)
	actions := []ui.Action{ui.On(keys.Preview, func() { v.mode = next }).Unless(next == current || len(s.inside) > 0, "There is no other view of this")}
	if current == asDiff {
		actions = append(actions, v.layout.Actions(v.env.Desk, v.width)...)
	}
	return append(actions, s.exports(v.env, current == asDiff)...)
}
