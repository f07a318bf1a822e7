package timeline

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

func (s *Screen) watchActions() []ui.Action {
	watched := func(binding *keys.Binding, direction int) ui.Action {
		return ui.On(binding, func() { s.toWatched(direction) }).Unless(!s.watch.on(), fmt.Sprintf("No path is watched: %s chooses one", keys.Watch))
	}
	return []ui.Action{ui.On(keys.Watch, s.chooseWatch), watched(keys.PreviousWatched, backward), watched(keys.NextWatched, forward)}
}

// toWatched goes to a change of the watched path. A transcript does not show
// what its commands changed, so there it also stops at those that name the path.
func (s *Screen) toWatched(direction int) {
	s.files.want(s.watched)
	if !s.isTranscript() {
		s.seek(jump{direction, "changed " + s.watched}, s.watch.test, nil, "")
		return
	}
	name, watched := path.Base(s.watched), s.watched
	s.seek(jump{direction, "names " + name}, s.watch.test, func() {
		s.step.whenShown(func() {
			if provenance.Mentions(s.at.Step.Record, watched) {
				s.env.Say(fmt.Sprintf("This names %s, and may have changed it: %s reruns", name, keys.Rerun))
			}
		})
	}, fmt.Sprintf("; any may have changed it: %s reruns", keys.Rerun))
}

// chooseWatch takes the selected file if the focus is on it, and otherwise asks.
func (s *Screen) chooseWatch() {
	selected, focus := s.files.subject().Path, s.frame.Focused()
	if selected != "" && (focus == s.files || focus == s.viewer) {
		if selected == s.watched {
			selected = ""
		}
		s.setWatch(selected)
		return
	}
	workspace := s.at.Session.Config.WorkDir
	s.env.Ask(ui.Prompt{
		Title: "Watch a path",
		Help:  "A file or directory, absolute or inside the workspace. Leave it empty to stop watching.",
		Accept: func(name string) error {
			switch name = strings.TrimSpace(name); {
			case name == "":
			case path.IsAbs(name):
				name = path.Clean(name)
			default:
				name = path.Join("/", workspace, name)
			}
			s.setWatch(name)
			return nil
		},
	})
}

func (s *Screen) setWatch(name string) {
	s.watched, s.files.changes.Watched, s.files.browser.Watched = name, name, name
	if name == "" {
		s.watch.set(finder{})
		s.env.Say("Not watching")
		return
	}
	label := ui.FitEnd(termtext.Line(files.Relative(name, s.at.Session.Config.WorkDir)), 20)
	s.watch.set(finder{label: "◉ " + label, symbol: "◉", ink: s.env.Theme.Note, test: func(step sessions.Step) (bool, error) {
		if mentions := provenance.Mentions(step.Record, name); mentions || step.Counts.Changed() == 0 {
			return mentions, nil
		}
		trace, err := step.LoadTrace(s.env.Reader)
		return slices.ContainsFunc(trace.Files, func(change sessions.FileChange) bool { return change.Touches(name) }), err
	}})
	s.watch.scan(s)
	stops := "its changes"
	if s.isTranscript() {
		stops = "edits, and commands that name it"
	}
	s.env.Say(fmt.Sprintf("Watching %s: %s and %s step to %s", label, keys.PreviousWatched, keys.NextWatched, stops))
}
