package tasks

import (
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// Kind says how the groups fared on a task.
type Kind int

// The kinds, from the most worth a look.
const (
	// Differ is for a task that one group passes and another fails.
	Differ Kind = iota
	// Unsteady is for a task that one group both passes and fails.
	Unsteady
	AllFail
	AllPass
	// Incomplete is for any other task for which a group has no graded run.
	Incomplete
)

// Class is a kind of task, with a safe name such as "both pass" or "only small passes".
type Class struct {
	Kind Kind
	Name string
}

// ClassCount says how many tasks are of a class.
type ClassCount struct {
	Class
	Tasks int
}

func (t *Table) classify(task Task) Class {
	count := map[diffview.Result]int{}
	var passing []string
	for i, cell := range task.Cells {
		if count[cell.Result()]++; cell.Result() == diffview.Pass {
			passing = append(passing, t.GroupName(t.Groups[i].Value))
		}
	}
	all := [...]string{"", "", "both ", "all "}[min(len(task.Cells), 3)]
	switch passes, fails := count[diffview.Pass], count[diffview.Fail]; {
	case passes == len(task.Cells):
		return Class{AllPass, all + "pass"}
	case fails == len(task.Cells):
		return Class{AllFail, all + "fail"}
	case passes == 1 && fails == len(task.Cells)-1:
		return Class{Differ, "only " + passing[0] + " passes"}
	case passes > 0 && fails > 0:
		return Class{Differ, "some pass and some fail"}
	case count[Mixed] > 0:
		return Class{Unsteady, "mixed"}
	case len(task.Cells) == 1:
		return Class{Incomplete, "not graded"}
	}
	return Class{Incomplete, "not graded for " + strings.TrimSpace(all)}
}

// String returns a cell as "pass", "mixed 2/3", "not graded" or the like, or "-" if it has no runs.
func (c Cell) String() string {
	text := string(c.Result())
	switch {
	case len(c.Runs) == 0:
		return "-"
	case c.graded() == 0:
		return "not graded"
	case len(c.Runs) > 1:
		text += fmt.Sprintf(" %d/%d", c.Passes, c.graded())
	}
	if rest := len(c.Runs) - c.graded(); rest > 0 {
		text += fmt.Sprintf(" (%d not graded)", rest)
	}
	return text
}

// Count says how many tasks are of each class, as one safe line.
func (t *Table) Count() string {
	parts := make([]string, len(t.Classes))
	for i, class := range t.Classes {
		parts[i] = fmt.Sprintf("%s: %d", class.Name, class.Tasks)
	}
	return strings.Join(parts, ", ")
}

// Which names a few runs, or counts many by their groups, as one safe line.
func (t *Table) Which(runs []Run) string {
	const named = 2
	var parts []string
	if len(runs) > named && len(t.Groups) > 1 {
		count := map[string]int{}
		for _, run := range runs {
			count[run.Group]++
		}
		for _, group := range t.Groups {
			if n := count[group.Value]; n > 0 {
				parts = append(parts, fmt.Sprintf("%s: %d", t.GroupName(group.Value), n))
			}
		}
		return strings.Join(parts, ", ")
	}
	for _, run := range runs[:min(len(runs), named)] {
		parts = append(parts, termtext.Line(run.Name()))
	}
	if len(runs) > named {
		parts = append(parts, "…")
	}
	return strings.Join(parts, ", ")
}
