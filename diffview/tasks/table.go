// Package tasks sets many runs out as a table of tasks against groups, such as
// a benchmark's instances against models. It goes by the sessions' labels and
// verdicts and needs none of their steps, so thousands of runs open at once.
package tasks

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// Mixed is the result of attempts of which some pass and some fail.
const Mixed diffview.Result = "mixed"

// Run is one attempt at a task.
type Run struct {
	// The position's step may have only its ID and number.
	*sessions.Position
	// Task is empty if the run lacks the label, and so is Group.
	Task, Group string
	// Result is Unknown unless a check or a verdict decided it.
	Result diffview.Result
}

// Name returns the shortest ref for the run.
func (r Run) Name() string { return diffview.Run{Position: *r.Position}.Name() }

// Cell is one group's attempts at one task.
type Cell struct {
	Runs          []Run
	Passes, Fails int
}

// Result sums up the attempts that were graded.
func (c Cell) Result() diffview.Result {
	switch {
	case c.Passes > 0 && c.Fails > 0:
		return Mixed
	case c.Passes > 0:
		return diffview.Pass
	case c.Fails > 0:
		return diffview.Fail
	}
	return diffview.Unknown
}

func (c Cell) graded() int { return c.Passes + c.Fails }

func (c Cell) rate() float64 { return float64(c.Passes) / float64(c.graded()) }

// Task is a row of the table, with a cell for each group.
type Task struct {
	Key   string
	Cells []Cell
	Class Class
}

// Table is tasks against groups.
type Table struct {
	Query
	// Runs are in the order given.
	Runs []Run
	// Groups are in the order of their values.
	Groups []Group
	// Tasks are in the order of their classes, so those on which groups differ come first.
	Tasks []Task
	// Classes counts the tasks of each class.
	Classes []ClassCount
	// Test compares the groups, if there are two and they have a graded task in common.
	Test *PairedTest
	// Unpaired counts the runs that lack the label PairBy, and so are in no figure.
	Unpaired int
}

// Load builds the table of runs from their verdicts. It reads steps only for a model that no label names.
func Load(ctx context.Context, r sessions.Reader, positions []sessions.Position, q Query) (*Table, error) {
	if err := q.Check(positions); err != nil {
		return nil, err
	}
	positions = Distinct(positions)
	runs := make([]Run, len(positions))
	for i := range positions {
		at := &positions[i]
		runs[i] = Run{Position: at, Task: at.Session.Labels[q.PairBy], Group: at.Session.Labels[q.GroupBy], Result: diffview.Run{Position: *at}.Outcome().Grade()}
		for label, value := range map[string]*string{q.PairBy: &runs[i].Task, q.GroupBy: &runs[i].Group} {
			if label != ModelLabel || *value != "" {
				continue
			}
			for step, err := range sessions.Walk(ctx, r, at.Step.ID, at.Step.Number, 0) {
				if err != nil {
					return nil, err
				}
				if *value = step.Agent.Model; *value != "" {
					break
				}
			}
		}
	}
	return New(runs, q), nil
}

// New builds the table of runs whose results are known.
func New(runs []Run, q Query) *Table {
	t := &Table{Query: q, Runs: runs}
	byTask, column := map[string][]Run{}, map[string]int{}
	for _, run := range runs {
		key := run.Task
		if q.PairBy == "" {
			key = run.Name()
		}
		if key == "" {
			t.Unpaired++
			continue
		}
		byTask[key], column[run.Group] = append(byTask[key], run), 0
	}
	for i, value := range slices.Sorted(maps.Keys(column)) {
		column[value], t.Groups = i, append(t.Groups, Group{Value: value})
	}
	for key, runs := range byTask {
		task := Task{Key: key, Cells: make([]Cell, len(t.Groups))}
		for _, run := range runs {
			cell := &task.Cells[column[run.Group]]
			switch cell.Runs = append(cell.Runs, run); run.Result {
			case diffview.Pass:
				cell.Passes++
			case diffview.Fail:
				cell.Fails++
			}
		}
		task.Class = t.classify(task)
		t.Tasks = append(t.Tasks, task)
	}
	slices.SortFunc(t.Tasks, func(a, b Task) int {
		return cmp.Or(cmp.Compare(a.Class.Kind, b.Class.Kind), strings.Compare(a.Class.Name, b.Class.Name), strings.Compare(a.Key, b.Key))
	})
	for _, task := range t.Tasks {
		if len(t.Classes) == 0 || t.Classes[len(t.Classes)-1].Class != task.Class {
			t.Classes = append(t.Classes, ClassCount{Class: task.Class})
		}
		t.Classes[len(t.Classes)-1].Tasks++
	}
	for i := range t.Groups {
		t.Groups[i].tally(t.Tasks, i)
	}
	t.Test = t.pairedTest()
	return t
}

// GroupName returns a group's value as safe text that is never empty.
func (t *Table) GroupName(value string) string {
	if t.GroupBy == "" {
		return "all"
	}
	return cmp.Or(termtext.Line(value), "(no label)")
}

// Contrast picks the two runs of a task that are most worth setting side by side: a failure
// and a pass if it has both, and of different groups if it can. It needs two runs.
func (t Task) Contrast() (a, b Run, ok bool) {
	var candidates []Run
	for _, cell := range t.Cells {
		seen := map[diffview.Result]int{}
		for _, run := range cell.Runs {
			if seen[run.Result]++; seen[run.Result] <= 2 {
				candidates = append(candidates, run)
			}
		}
	}
	best := -1
	for i, x := range candidates {
		for _, y := range candidates[i+1:] {
			score := 0
			graded := x.Result != diffview.Unknown && y.Result != diffview.Unknown
			for _, better := range [...]bool{graded && x.Result != y.Result, x.Group != y.Group, graded} {
				if score *= 2; better {
					score++
				}
			}
			if score > best {
				a, b, best = x, y, score
			}
		}
	}
	if a.Result != b.Result && (a.Result == diffview.Pass || b.Result == diffview.Fail) {
		a, b = b, a
	}
	return a, b, best >= 0
}
