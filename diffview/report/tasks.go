package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// How many tasks on which the groups agree, and how many ways of failing, a text report shows unless it is Full.
const (
	maxAgreed   = 40
	maxFailures = 10
)

// rateGrid has each group's passes, in the order given.
func rateGrid(t *tasks.Table, groups []tasks.Group) grid {
	g := grid{Sides: "lrrl", Head: []string{termtext.Line(t.GroupBy), "Passes", "Not graded", "Pass rate (95% interval)"}}
	for _, k := range t.Ks() {
		g.Sides, g.Head = g.Sides+"r", append(g.Head, fmt.Sprint("pass@", k))
	}
	for _, group := range groups {
		row := []string{t.GroupName(group.Value), "-", "-", group.PassRate()}
		if group.Ungraded < group.Runs {
			row[1] = fmt.Sprintf("%d/%d", group.Passes, group.Passes+group.Fails)
		}
		if group.Ungraded > 0 {
			row[2] = strconv.Itoa(group.Ungraded)
		}
		for _, k := range t.Ks() {
			row = append(row, group.PassAtK(k))
		}
		g.Rows = append(g.Rows, row)
	}
	return g
}

func classGrid(t *tasks.Table) grid {
	g := grid{Sides: "rl", Head: []string{"Tasks", "Result"}}
	for _, class := range t.Classes {
		g.Rows = append(g.Rows, []string{strconv.Itoa(class.Tasks), class.Name})
	}
	return g
}

func taskGrid(t *tasks.Table, rows []tasks.Task) grid {
	g := grid{Sides: strings.Repeat("l", 1+len(t.Groups)), Head: []string{termtext.Line(t.PairBy)}}
	for _, group := range t.Groups {
		g.Head = append(g.Head, t.GroupName(group.Value))
	}
	for _, task := range rows {
		row := []string{termtext.Line(task.Key)}
		for _, cell := range task.Cells {
			row = append(row, cell.String())
		}
		g.Rows = append(g.Rows, row)
	}
	return g
}

// Tasks writes the groups' pass rates, and the table of tasks against groups.
func Tasks(w io.Writer, t *tasks.Table, options Options) error {
	p := newPrinter(w, options)
	p.grid(rateGrid(t, t.Groups).dropUnknown())
	p.line("")
	p.grid(classGrid(t))
	for _, note := range t.Notes() {
		p.line("")
		p.prose("", note)
	}
	shown := t.Tasks
	agreed := slices.IndexFunc(t.Tasks, func(task tasks.Task) bool { return task.Class.Kind > tasks.Unsteady })
	if !p.Full && agreed >= 0 && len(t.Tasks)-agreed > maxAgreed {
		shown = t.Tasks[:agreed]
	}
	g := taskGrid(t, shown)
	for i, task := range shown {
		for column, cell := range task.Cells {
			g.Rows[i][1+column] = p.paint(resultStyles[cell.Result()], g.Rows[i][1+column])
		}
	}
	if p.line(""); len(shown) > 0 {
		p.grid(g)
	}
	if rest := len(t.Tasks) - len(shown); rest > 0 {
		p.prose(faint, "... "+termtext.Count(rest, "task")+" on which no grades differ (--full shows them)")
	}
	return p.Flush()
}

// failureGrid lists at most so many ways of failing, and then counts the rest by kind.
func failureGrid(r *rank.Ranking, limit int) grid {
	const detailWidth = 70
	g := grid{Sides: "rlll", Head: []string{"Runs", "How they failed", "", "Which"}}
	if !slices.ContainsFunc(r.Failures, func(f rank.Failure) bool { return f.Kind != rank.Unexplained }) {
		return g
	}
	var kinds []rank.FailureKind
	rest, ways := map[rank.FailureKind][]tasks.Run{}, map[rank.FailureKind]int{}
	for i, f := range r.Failures {
		if i < limit {
			g.Rows = append(g.Rows, []string{strconv.Itoa(len(f.Runs)), f.Kind.String(), termtext.Fit(f.Detail, detailWidth), r.Table.Which(f.Runs)})
			continue
		}
		if ways[f.Kind]++; ways[f.Kind] == 1 {
			kinds = append(kinds, f.Kind)
		}
		rest[f.Kind] = append(rest[f.Kind], f.Runs...)
	}
	for _, kind := range kinds {
		detail := "... in " + termtext.Count(ways[kind], "other way")
		g.Rows = append(g.Rows, []string{strconv.Itoa(len(rest[kind])), kind.String(), detail, r.Table.Which(rest[kind])})
	}
	return g
}
