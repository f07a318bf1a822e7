// Package timeline is the screen of one session: its steps as a graph, and
// the output and files of the one under the cursor.
package timeline

import (
	"fmt"
	"image"
	"slices"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/debugger"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Screen is the timeline of a session.
type Screen struct {
	env     *app.Env
	frame   *ui.Frame
	steps   *stepsPane
	step    *stepPane
	files   *filesPane
	viewer  *files.Viewer
	history history

	// at is the step under the cursor, unless missing says why there is none.
	at      sessions.Position
	missing string
	// following keeps the cursor on the newest step.
	following bool
	// messages finds the steps that start a turn.
	watch, search, messages finder
	watched                 string
	query                   ui.Query
	seeking                 ui.Task
	// sought is what seeking is after, and repeats counts the times that its key was pressed meanwhile.
	sought  jump
	repeats int
	// waitingMatches counts the presses for the next match, less those for the previous, that came during a search.
	waitingMatches int
}

// New returns a screen that needs a call to Show.
func New(env *app.Env) *Screen {
	s := &Screen{env: env}
	s.history = history{env: env, loaded: s.sync, pages: map[pageKey]*page{}}
	s.steps = &stepsPane{Screen: s, unfolded: map[string]bool{}, openTurns: map[turnKey]bool{}}
	s.messages.set(finder{test: infallible(startsTurn), found: func() {
		was := s.steps.current()
		s.steps.layOut()
		s.steps.placeAgain(was)
		s.sync()
	}})
	s.steps.Moved = func() {
		s.following, s.waitingMatches, s.step.onShown = false, 0, nil
		s.seeking.Cancel()
		s.sync()
	}
	s.step = &stepPane{Text: ui.NewText(env.Desk), Screen: s}
	s.files = newFilesPane(s)
	s.viewer = files.NewViewer(env, preview.NewDiffLayout(false), s.files.subject)
	s.frame = ui.NewFrame(env.Theme, s.arrange, s.steps, s.step, s.files, s.viewer)
	return s
}

// arrange puts the lists on the left and what they drive on the right, where
// the step takes the room that it needs and the file gets the rest.
func (s *Screen) arrange(area image.Rectangle) []ui.Slot {
	height, focus := area.Dy(), s.frame.Focused()
	left, right := ui.Columns(area, min(max(area.Dx()*2/5, 37)+s.steps.chartWidth(area.Dx()/2), area.Dx()/2, 84))
	filesHeight := max(height/3, 5)
	if focus == s.files {
		filesHeight = height / 2
	} else if s.steps.trunk.Config.Backend == "" && s.steps.trunk.Origin != nil {
		filesHeight = max(height/6, 5) // a transcript's step has a file or two at most
	}
	steps, list := ui.Rows(left, height-filesHeight)
	slots := []ui.Slot{{Pane: s.steps, Area: steps}, {Pane: s.files, Area: list}}
	if s.files.subject().Path == "" && focus != s.viewer {
		return append(slots, ui.Slot{Pane: s.step, Area: right})
	}
	limit := height / 2
	switch focus {
	case s.step:
		limit = height * 3 / 4
	case s.files, s.viewer:
		limit = height / 3
	}
	s.step.load()
	step, viewer := ui.Rows(right, max(s.step.Height(right.Dx()-2, limit-2)+2, min(height/4, limit), 3))
	return append(slots, ui.Slot{Pane: s.step, Area: step}, ui.Slot{Pane: s.viewer, Area: viewer})
}

// Show turns to a step of the session with an ID, or to its app.Head.
func (s *Screen) Show(id string, number int) bool {
	session, ok := s.env.Catalog.Session(id)
	if ok {
		s.steps.plant(session)
		s.steps.place(s.steps.trunk, number, false)
		s.following = number == app.Head
		s.Refresh()
	}
	return ok
}

// Refresh implements app.Screen.
func (s *Screen) Refresh() bool {
	session, ok := s.env.Catalog.Session(s.steps.trunk.ID)
	if !ok {
		return false
	}
	was := s.steps.current()
	s.history.outdate()
	s.steps.plant(session)
	if s.following {
		s.steps.place(s.steps.trunk, session.Steps+1, false)
	} else {
		s.steps.placeAgain(was)
	}
	s.sync()
	return true
}

// moveTo moves the cursor in time for the user.
func (s *Screen) moveTo(l *lane, number int, heading bool) {
	s.steps.place(l, number, heading)
	s.steps.Moved()
}

// sync has every pane follow the cursor.
func (s *Screen) sync() {
	r := s.steps.current()
	s.at, s.missing = sessions.Position{Session: r.lane.Session}, ""
	if s.heldHere() != nil {
		s.missing = fmt.Sprintf("This call is held: %s opens it", keys.Breakpoints)
	} else if r.number > r.lane.Steps {
		s.missing = "This step is still running"
	} else if step := s.history.step(&r.lane.Session, r.number); step != nil {
		s.at.Step = *step
	} else {
		s.missing = "This step is still being read"
	}
	s.env.RestOn(s.at)
	s.files.load()
	s.watch.scan(s)
	s.search.scan(s)
	s.messages.scan(s)
	if s.step.onShown != nil {
		s.step.load() // something waits for it, whether or not it is on the screen
	}
}

// running returns the step under the cursor if it has yet to end.
func (s *Screen) running() *app.Running {
	if r := s.steps.current(); r.number > r.lane.Steps {
		return s.env.Catalog.Running(r.lane.ID)
	}
	return nil
}

// heldHere returns the call under the cursor if it waits at a breakpoint.
func (s *Screen) heldHere() *api.Held {
	if r := s.steps.current(); r.number > r.lane.Steps && s.running() == nil {
		return s.steps.held(r.lane)
	}
	return nil
}

// isTranscript reports whether the session under the cursor was never run in a sandbox.
func (s *Screen) isTranscript() bool { return s.missing == "" && !s.at.Step.HasFiles }

// Frame implements app.Screen.
func (s *Screen) Frame() *ui.Frame { return s.frame }

// Heading implements app.Screen.
func (s *Screen) Heading() app.Heading {
	t, r := s.env.Theme, s.steps.current()
	status := s.env.Machine(r.lane.ID)
	switch {
	case status != "" && s.following:
		status += t.Muted.Paint(", following")
	case status != "":
	case r.lane.Config.Backend == "" && r.lane.Origin != nil:
		status = t.Muted.Paint("imported from " + termtext.Line(r.lane.Origin.Format))
	default:
		status = t.Muted.Paint("no machine running")
	}
	place := fmt.Sprint("step ", r.number)
	if r.turn.exists() {
		place = r.turn.String()
	}
	return app.Heading{Name: termtext.Line(r.lane.Name), Detail: fmt.Sprint(place, " of ", s.steps.last(r.lane)), Status: status}
}

// Actions implements app.Screen.
func (s *Screen) Actions() []ui.Action {
	follow := ui.On(keys.Follow, func() {
		s.following = !s.following
		s.env.Say(map[bool]string{true: "Following: the cursor stays on the newest step", false: "No longer following"}[s.following])
		s.Refresh()
	})
	return slices.Concat(s.jumps(), s.stepActions(), s.annotate(), debugger.Openers(s.env, s.at.Session), s.watchActions(), s.searchActions(), []ui.Action{
		follow, ui.On(keys.Browse, s.files.toggle), ui.On(keys.Processes, func() { s.step.allProcesses = !s.step.allProcesses }),
	})
}

// stepActions works on the step under the cursor. A held call is no step yet, so from its row they work on the head.
func (s *Screen) stepActions() []ui.Action {
	r := s.steps.current()
	if s.heldHere() != nil {
		if head := s.history.step(&r.lane.Session, r.lane.Steps); head != nil {
			return s.env.StepActions(sessions.Position{Session: r.lane.Session, Step: *head}, "")
		}
	}
	actions := s.env.StepActions(s.at, s.missing)
	if r.turn.exists() && s.env.Marks() == "" {
		return slices.Insert(actions, 0, ui.On(keys.Report, func() { s.env.ReportSteps(r.lane.Session, r.turn.first, r.turn.last) }))
	}
	return actions
}

func (s *Screen) annotate() []ui.Action {
	at := s.at
	return []ui.Action{
		ui.On(keys.Tag, func() { s.env.Tag(at) }).Unless(s.missing != "", s.missing),
		ui.On(keys.Note, func() { s.env.Note(at) }).Unless(s.missing != "", s.missing),
	}
}

// Close implements app.Screen.
func (s *Screen) Close() {
	s.history.loaded = func() {}
	for _, task := range []*ui.Task{&s.seeking, &s.watch.task, &s.search.task, &s.messages.task, &s.step.loading.Task, &s.files.loading.Task} {
		task.Cancel()
	}
	s.files.browser.Close()
	s.viewer.Close()
}

func stepSpan(first, last int) string {
	if last == 0 {
		return "at the start"
	}
	return fmt.Sprintf("step %d → %d", first-1, last)
}
