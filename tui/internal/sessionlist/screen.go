// Package sessionlist is the first screen: every session in the store, with a
// preview of the selected one.
package sessionlist

import (
	"context"
	"fmt"
	"image"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/debugger"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/tasktable"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Screen lists the sessions.
type Screen struct {
	env      *app.Env
	frame    *ui.Frame
	list     *listPane
	overview *overview
}

// New returns the screen, with the newest session selected.
func New(env *app.Env) *Screen {
	s := &Screen{env: env}
	s.overview = newOverview(env, func() (sessions.Session, bool) { return s.list.selected() })
	s.list = &listPane{env: env, detail: s.overview.ending}
	s.list.Header = 1
	s.frame = ui.NewFrame(env.Theme, s.arrange)
	s.Refresh()
	return s
}

func (s *Screen) arrange(area image.Rectangle) []ui.Slot {
	if len(s.env.Catalog.All) == 0 {
		return []ui.Slot{{Pane: s.list, Area: area}}
	}
	list, below := ui.Rows(area, min(max(len(s.env.Catalog.All)+4, area.Dy()/3), area.Dy()*3/5))
	facts, ending := ui.Columns(below, area.Dx()/2)
	return []ui.Slot{{Pane: s.list, Area: list}, {Pane: s.overview.facts, Area: facts}, {Pane: s.overview.ending, Area: ending}}
}

// Select puts the cursor on the session with an ID.
func (s *Screen) Select(id string) { s.list.rebuild(id) }

// Frame implements app.Screen.
func (s *Screen) Frame() *ui.Frame { return s.frame }

// Refresh implements app.Screen.
func (s *Screen) Refresh() bool {
	selected, _ := s.list.selected()
	s.list.rebuild(selected.ID)
	if s.frame.Panes = []ui.Pane{s.list}; len(s.env.Catalog.All) > 0 {
		s.frame.Panes = append(s.frame.Panes, s.overview.facts, s.overview.ending)
	} else {
		s.frame.Focus(s.list)
	}
	return true
}

// Close implements app.Screen.
func (s *Screen) Close() { s.overview.loading.Cancel() }

// Heading implements app.Screen.
func (s *Screen) Heading() app.Heading {
	all, live, stored := s.env.Catalog.All, 0, int64(0)
	for i := range all {
		if stored += all[i].Bytes; s.env.Catalog.Live(all[i].ID) {
			live++
		}
	}
	heading := app.Heading{Name: "sessions"}
	if len(all) > 0 {
		heading.Status = s.env.Theme.Muted.Paintf("%s · %d live · %s", termtext.Count(len(all), "session"), live, termtext.Bytes(stored))
	}
	return heading
}

// Actions implements app.Screen.
func (s *Screen) Actions() []ui.Action {
	session, ok := s.list.selected()
	const none = "No session is selected"
	on := func(binding *keys.Binding, do func(sessions.Session)) ui.Action {
		return ui.On(binding, func() { do(session) }).Unless(!ok, none)
	}
	actions := []ui.Action{
		on(keys.Open, func(session sessions.Session) { s.env.ShowStep(session.ID, app.Head) }),
		ui.On(keys.NewSession, s.create),
		ui.On(keys.Tasks, func() { tasktable.Open(s.env) }),
		on(keys.Verdict, s.judge),
		on(keys.Stop, s.stop).Unless(!s.env.Catalog.Live(session.ID), "This session has no machine running"),
		on(keys.Delete, s.remove),
	}
	at, missing := s.overview.head(session), ""
	if !ok {
		missing = none
	} else if at.Step.ID == "" {
		missing = "This session is still being read"
	}
	for _, action := range s.env.StepActions(at, missing) {
		// Going back and editing are about a step, which is chosen in the timeline.
		if action.Binding != keys.Restore && action.Binding != keys.Amend {
			action.Quiet = action.Binding != keys.Mark && action.Binding != keys.Compare
			actions = append(actions, action)
		}
	}
	return append(actions, debugger.Openers(s.env, session)...)
}

func (s *Screen) create() {
	help := "A name, and after a space an image if you want one other than host, as in: trial python:3.13"
	s.env.Ask(ui.Prompt{Title: "New session", Help: help, Accept: func(text string) error {
		name, image, _ := strings.Cut(strings.TrimSpace(text), " ")
		if err := s.env.Catalog.CheckFree(name); err != nil {
			return err
		}
		s.env.Change("Starting "+name, func(ctx context.Context, listener api.Listener) error {
			_, err := s.env.Client.NewFrom(ctx, client.Local{Image: strings.TrimSpace(image)}, api.NewSession{Name: name}, listener)
			return err
		}, func() {
			s.env.ShowNamed(name)
			s.env.Say(fmt.Sprintf("Started %s: %s runs code in it, %s opens a shell", name, keys.Run, keys.Shell))
		})
		return nil
	}})
}

func (s *Screen) judge(session sessions.Session) {
	choice := func(key string, verdict sessions.Verdict) ui.Choice {
		return ui.Choice{Key: key, Label: verdict.String(), Do: func() {
			s.env.Change("Saving the verdict", func(ctx context.Context, _ api.Listener) error {
				_, err := s.env.Client.Mark(ctx, session.Name, api.Mark{Verdict: verdict.String()})
				return err
			}, func() { s.env.Say(fmt.Sprintf("Marked %s as a %s", session.Name, verdict)) })
		}}
	}
	s.env.Choose("Verdict", "Did "+session.Name+" do its task?", choice("p", sessions.Verdict{Pass: true}), choice("f", sessions.Verdict{}))
}

func (s *Screen) stop(session sessions.Session) {
	s.env.Change("Stopping "+session.Name, func(ctx context.Context, _ api.Listener) error {
		_, err := s.env.Client.Stop(ctx, session.Name)
		return err
	}, func() { s.env.Say("Stopped " + session.Name + "; its next step resumes it") })
}

func (s *Screen) remove(session sessions.Session) {
	question := fmt.Sprintf("Delete %s, with its %s? This cannot be undone.", session.Name, termtext.Count(session.Steps-session.Fork, "step"))
	if len(s.env.Catalog.Branches(session.ID)) > 0 {
		question += " Its branches stay, and keep the steps that they share with it."
	}
	s.env.Confirm("Delete "+session.Name, question, "delete", func() {
		s.env.Change("Deleting "+session.Name, func(ctx context.Context, _ api.Listener) error {
			_, err := s.env.Client.Remove(ctx, session.Name)
			return err
		}, func() { s.env.Say("Deleted " + session.Name) })
	})
}
