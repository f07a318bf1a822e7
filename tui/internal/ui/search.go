package ui

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/tui/internal/keys"
)

// search is a Text's place among the lines that match.
type search struct {
	// emphasis comes from a search made elsewhere, and counts while the user has no query here.
	emphasis, query Query
	// matches is nil until the document has been searched.
	matches []int
	// current is the line that the search is on, if landed is set.
	current int
	landed  bool
}

func (s *search) active() Query { return cmp.Or(s.query, s.emphasis) }

// Emphasise highlights the matches of a search made elsewhere.
func (t *Text) Emphasise(query Query) { t.search = search{emphasis: query, query: t.query} }

func (t *Text) highlight(text string) string { return t.active().Highlight(text, t.desk.Theme.Match) }

func (t *Text) matchingLines() []int {
	if t.matches == nil {
		t.matches = []int{}
		query := t.active()
		for i := 0; !query.Empty() && i < t.doc.Len(); i++ {
			if query.InPainted(t.doc.Line(i).Text) {
				t.matches = append(t.matches, i)
			}
		}
	}
	return t.matches
}

// matchingRow returns the first of a line's rows to match, or else its first.
func (t *Text) matchingRow(rows []string) int {
	return max(slices.IndexFunc(rows, t.active().InPainted), 0)
}

// NextMatch shows the next or the previous line that matches, and reports whether there is one.
// On a new document, that is its first or its last.
func (t *Text) NextMatch(direction int) bool {
	matches := t.matchingLines()
	i, onOne := slices.BinarySearch(matches, t.current)
	switch {
	case !t.landed && direction > 0:
		i = 0
	case !t.landed:
		i = len(matches) - 1
	case onOne || direction < 0:
		i += direction
	}
	if i < 0 || i >= len(matches) {
		return false
	}
	t.current, t.landed = matches[i], true
	t.Reveal(t.current)
	return true
}

// nextMatchRound goes round at the ends.
func (t *Text) nextMatchRound(direction int) {
	if t.query.Empty() || t.NextMatch(direction) {
		return
	}
	t.landed = false
	if !t.NextMatch(direction) {
		t.desk.Refuse("Nothing here matches " + t.query.String())
	}
}

// searchFoot says what is searched for here, and which match is shown.
func (t *Text) searchFoot() string {
	foot := ""
	if !t.query.Empty() {
		foot = t.desk.Theme.Warn.Paint("/" + t.query.String())
	}
	if !t.landed {
		return foot
	}
	i, onOne := slices.BinarySearch(t.matchingLines(), t.current)
	if !onOne {
		return foot
	}
	return cmp.Or(foot, t.desk.Theme.Warn.Paint("match")) + fmt.Sprintf(" %d of %d", i+1, len(t.matches))
}

func (t *Text) searchActions() []Action {
	actions := []Action{On(keys.Search, func() {
		t.desk.Ask(Prompt{Title: "/", Inline: true, Accept: func(text string) error {
			t.search = search{emphasis: t.emphasis, query: NewQuery(text), current: t.top.line - 1, landed: true}
			t.nextMatchRound(1)
			return nil
		}})
	})}
	if t.query.Empty() {
		return actions
	}
	return append(actions,
		On(keys.NextMatch, func() { t.nextMatchRound(1) }),
		On(keys.PreviousMatch, func() { t.nextMatchRound(-1) }),
		On(keys.Back, func() { t.search = search{emphasis: t.emphasis} }))
}
