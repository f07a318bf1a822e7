// Package cause holds the ways of finding what went wrong: why, bisect, probe,
// blame, search and rerun. Each lists what it finds, and leads to the timeline.
package cause

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Selector is a screen on which a step can be selected, and with it a file.
// The step has no ID if there is none.
type Selector interface {
	Selected() (at sessions.Position, file string)
}

// Tools starts inquiries, and remembers the last answers to their questions.
type Tools struct {
	Env *app.Env
	// Open puts a screen on top of the others.
	Open func(app.Screen)

	check, harness, text string
}

// Actions returns the keys that start an inquiry from a screen.
func (t *Tools) Actions(from app.Screen) []ui.Action {
	actions := []ui.Action{ui.On(keys.SearchAll, t.askSearch)}
	selector, ok := from.(Selector)
	if !ok {
		return actions
	}
	at, file := selector.Selected()
	on := func(binding *keys.Binding, do func()) ui.Action {
		return ui.On(binding, do).Unless(at.Step.ID == "", "No step is selected")
	}
	transcript := "A transcript has no snapshots to check: " + keys.Rerun.String() + " reruns it in a sandbox"
	return append(actions,
		on(keys.Bisect, func() { t.askBisect(at) }).Unless(!at.Step.HasFiles, transcript).Unless(at.Step.Number == 0, "Select a later step, where the check fails"),
		on(keys.Why, func() { t.askWhy(at.Session) }).Unless(!at.Step.HasFiles, transcript).Unless(t.Env.Client == nil, "These sessions are open for looking only"),
		on(keys.Probe, func() { t.askProbe(at.Session) }).Unless(!at.Step.HasFiles, transcript),
		on(keys.Blame, func() { t.askBlame(at, file) }),
		on(keys.Rerun, func() { t.askRerun(at) }).Unless(at.Session.Steps == 0, "This session has no steps to run"),
	)
}
