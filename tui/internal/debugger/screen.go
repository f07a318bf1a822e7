// Package debugger is the screen for stepping through a live agent: the call
// that is held, and the step before it or what came of trying it.
package debugger

import (
	"image"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Screen shows one session's breakpoints.
type Screen struct {
	env          *app.Env
	session      sessions.Session
	set          api.Breakpoints
	frame        *ui.Frame
	call, result *pane
	// draft is the user's edit of the held call, which has been tried and is not yet let through.
	draft *string
	// shown is the ID of the held call that the user can see, and so may let through.
	shown string
}

type pane struct {
	*ui.Text
	title, note string
	loading     ui.Memo
}

func (p *pane) Draw(width, height int, _ bool) ui.Box {
	box := ui.Box{Title: p.title, Note: p.note}
	p.Fill(&box, width, height)
	return box
}

// Openers returns the actions that lead here from a screen with a session selected.
func Openers(env *app.Env, session sessions.Session) []ui.Action {
	set := env.Catalog.Breakpoints(session.ID)
	show, pause := ui.On(keys.Breakpoints, func() { Open(env, session) }), ui.On(keys.Pause, func() { Open(env, session).pause() })
	show.Quiet, pause.Quiet = set.Held == nil && set.Pause == nil, true
	const why = "Only a session with a sandbox has calls to hold"
	return []ui.Action{show.Unless(session.Config.Backend == "", why), pause.Unless(session.Config.Backend == "", why)}
}

// Open shows a session's breakpoints.
func Open(env *app.Env, session sessions.Session) *Screen {
	s := &Screen{env: env, session: session, call: &pane{Text: ui.NewText(env.Desk), title: "Held call"}, result: &pane{Text: ui.NewText(env.Desk), title: "Step"}}
	s.frame = ui.NewFrame(env.Theme, s.arrange, s.call, s.result)
	s.Refresh()
	env.Push(s)
	return s
}

func (s *Screen) arrange(area image.Rectangle) []ui.Slot {
	height := s.call.Height(area.Dx()-2, area.Dy()*3/5-2) + 2
	call, result := ui.Rows(area, max(height, area.Dy()/4))
	return []ui.Slot{{Pane: s.call, Area: call}, {Pane: s.result, Area: result}}
}

// Frame implements app.Screen.
func (s *Screen) Frame() *ui.Frame { return s.frame }

// Close implements app.Screen.
func (s *Screen) Close() {
	s.call.loading.Cancel()
	s.result.loading.Cancel()
}

// Heading implements app.Screen.
func (s *Screen) Heading() app.Heading {
	return app.Heading{Name: "breakpoints", Detail: termtext.Line(s.session.Name), Status: s.env.Machine(s.session.ID)}
}

// Refresh implements app.Screen.
func (s *Screen) Refresh() bool {
	session, exists := s.env.Catalog.Session(s.session.ID)
	if !exists {
		return false
	}
	was := s.set.Held
	s.session, s.set = session, s.env.Catalog.Breakpoints(session.ID)
	if s.set.Held == nil || was == nil || s.set.Held.ID != was.ID {
		s.draft = nil
	}
	s.showCall()
	s.showStep()
	return true
}

// target returns the session that the agent is working in, which may be a branch of this one.
func (s *Screen) target() sessions.Session {
	if s.set.Held != nil {
		if branch, ok := s.env.Catalog.Named(s.set.Held.Session); ok {
			return branch
		}
	}
	return s.session
}

// Actions implements app.Screen.
func (s *Screen) Actions() []ui.Action {
	held := s.set.Held
	unseen := held != nil && held.ID != s.shown
	const stillReading = "The next call is still being read"
	onHeld := func(binding *keys.Binding, do func(api.Held)) ui.Action {
		return ui.On(binding, func() { do(*held) }).Unless(held == nil, "No call is held")
	}
	paused := held != nil || s.set.Pause != nil
	return []ui.Action{
		onHeld(keys.RunHeld, func(h api.Held) { s.decide(api.Decide{Try: api.Try{Call: h.ID, Edit: s.draft}}) }).Unless(unseen, stillReading),
		onHeld(keys.TryHeld, s.try),
		onHeld(keys.EditHeld, s.edit).Unless(held != nil && !held.Editable, "This call has nothing to edit"),
		onHeld(keys.RejectHeld, s.reject),
		ui.On(keys.Run, func() { s.env.Resolve(s.target().ID, s.env.Run) }),
		ui.On(keys.Continue, s.resume).Unless(!paused, "This session is not paused").Unless(unseen, stillReading),
		ui.On(keys.Pause, s.pause).Unless(paused, "This session is already paused"),
		ui.On(keys.AddCondition, s.addCondition),
		ui.On(keys.DeleteCondition, s.deleteCondition).Unless(len(s.set.Conditions) == 0, "There are no conditions"),
	}
}
