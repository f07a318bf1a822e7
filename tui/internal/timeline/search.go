package timeline

import (
	"context"
	"slices"

	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

func (s *Screen) searchActions() []ui.Action {
	if !s.search.on() {
		return nil
	}
	return []ui.Action{
		ui.On(keys.NextMatch, func() { s.nextMatch(forward) }),
		ui.On(keys.PreviousMatch, func() { s.nextMatch(backward) }),
		ui.On(keys.Back, func() { s.setSearch("") }),
	}
}

// askSearch lands on the first match in this step or a later one, or else in the nearest earlier one.
func (s *Screen) askSearch() {
	s.env.Ask(ui.Prompt{Title: "/", Inline: true, Accept: func(text string) error {
		if s.setSearch(text); !s.search.on() {
			return nil
		}
		what, accept, land := "matches "+s.query.String(), s.search.test, func() { s.landOnMatch(forward) }
		l, from := s.ahead(forward)
		if r := s.steps.current(); !r.heading && !r.turn.exists() {
			from--
		}
		s.locate(l, from, jump{forward, what}, accept, land, func() {
			s.locate(l, min(from-1, l.Steps), jump{backward, what}, accept, land, func() { s.env.Refuse("No step " + what) })
		})
		return nil
	}})
}

// nextMatch goes through the matches of this step before it moves on. A press that comes too early waits its turn.
func (s *Screen) nextMatch(direction int) {
	if s.seeking.Busy() || s.step.onShown != nil {
		s.waitingMatches += direction
		return
	}
	if s.step.shown() && !s.steps.current().turn.exists() && s.step.NextMatch(direction) {
		s.takeWaitingMatch()
		return
	}
	l, from := s.ahead(direction)
	to := jump{direction, "matches " + s.query.String()}
	s.locate(l, from, to, s.search.test, func() { s.landOnMatch(direction) }, func() {
		s.waitingMatches = 0
		s.env.Refuse(to.none())
	})
}

// landOnMatch shows a step's first or last matching line, or else its matching file.
func (s *Screen) landOnMatch(direction int) {
	s.step.whenShown(func() {
		if s.step.Emphasise(s.query); !s.step.NextMatch(direction) {
			s.files.wantMatch(s.query)
		}
		s.takeWaitingMatch()
	})
}

func (s *Screen) takeWaitingMatch() {
	if direction := max(min(s.waitingMatches, forward), backward); direction != 0 {
		s.waitingMatches -= direction
		s.nextMatch(direction)
	}
}

func (s *Screen) setSearch(text string) {
	query := ui.NewQuery(text)
	s.query, s.waitingMatches = query, 0
	s.step.Emphasise(query)
	if query.Empty() {
		s.search.set(finder{})
		return
	}
	s.search.set(finder{label: "/" + termtext.Fit(query.String(), 16), symbol: "*", ink: s.env.Theme.Warn, test: func(step sessions.Step) (bool, error) {
		return matches(s.env.Reader, step, query)
	}})
	s.search.scan(s)
}

// matches looks through all that the screen would show of a step, but for the contents of files.
func matches(r sessions.Reader, step sessions.Step, query ui.Query) (bool, error) {
	texts := append([]string{step.Command, step.Agent.Prompt, step.Agent.Reasoning, step.Agent.Reply}, step.Tags...)
	for _, note := range step.Notes {
		texts = append(texts, note.Text)
	}
	if slices.ContainsFunc(texts, query.In) {
		return true, nil
	}
	chunks, err := preview.ReadOutput(r, step.Output)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(preview.Output(ui.Theme{}, chunks), func(line ui.Line) bool { return query.InPainted(line.Text) }) {
		return true, nil
	}
	if step.Counts.Changed()+step.Counts.Read == 0 {
		attempts, err := provenance.Attempts(context.Background(), r, step.Record)
		return slices.ContainsFunc(attempts, func(a provenance.Attempt) bool {
			return slices.ContainsFunc(a.Diff.Lines, func(line textdiff.Line) bool { return query.In(line.Text) })
		}), err
	}
	trace, err := step.LoadTrace(r)
	return matchingPath(trace.Files, trace.Read, query) != "", err
}

func matchingPath(changes []sessions.FileChange, read []string, query ui.Query) string {
	if i := slices.IndexFunc(changes, func(change sessions.FileChange) bool { return query.In(change.Path) }); i >= 0 {
		return changes[i].Path
	}
	if i := slices.IndexFunc(read, query.In); i >= 0 {
		return read[i]
	}
	return ""
}
