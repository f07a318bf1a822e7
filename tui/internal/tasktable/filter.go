package tasktable

import (
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// filter narrows the table. Only its labels take runs out of the figures: choosing by outcome would falsify those.
type filter struct {
	// text is what was typed, which gave where, outcomes and words.
	text     string
	where    map[string][]string
	outcomes []string
	words    []ui.Query
	// class is the name of the only class to show, if it is set.
	class string
	// failure names the way of failing whose tasks are in failed.
	failure string
	failed  map[string]bool
}

func parseFilter(text string) filter {
	f := filter{text: text, where: map[string][]string{}}
	for word := range strings.FieldsSeq(text) {
		switch key, value, isPair := strings.Cut(word, "="); {
		case isPair && value == "": // still being typed
		case isPair && (key == "outcome" || key == "verdict"):
			f.outcomes = append(f.outcomes, value)
		case isPair:
			f.where[key] = append(f.where[key], value)
		case slices.Contains([]string{"pass", "fail", "mixed", "unknown", "differ"}, word):
			f.outcomes = append(f.outcomes, word)
		default:
			f.words = append(f.words, ui.NewQuery(word))
		}
	}
	return f
}

func (f filter) keeps(task tasks.Task) bool {
	lacks := func(outcome string) bool {
		if outcome == "differ" {
			return task.Class.Kind != tasks.Differ
		}
		return !slices.ContainsFunc(task.Cells, func(c tasks.Cell) bool { return c.Result() == diffview.Result(outcome) })
	}
	return (f.class == "" || f.class == task.Class.Name) && (f.failure == "" || f.failed[task.Key]) &&
		!slices.ContainsFunc(f.outcomes, lacks) &&
		!slices.ContainsFunc(f.words, func(word ui.Query) bool { return !word.In(task.Key) && !word.In(task.Class.Name) })
}

// String describes the filter in safe text, which is empty if all is shown.
func (f filter) String() string {
	typed := ""
	if f.text != "" {
		typed = "/" + termtext.Line(f.text)
	}
	return ui.Join(" · ", f.class, termtext.Fit(f.failure, 40), typed)
}
