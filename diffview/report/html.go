package report

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
)

// A page stays small enough to attach to a pull request, and says what it leaves out.
const (
	pageComparisons = 16
	pageFailures    = 50
	pageSteps       = 500
	pageFiles       = 200
	pageDiffRows    = 300
	pageDiffBytes   = 512 << 10 // of text, for each comparison
	pageCheckLines  = 1000
	pageLineWidth   = 1000
	pageTaskWidth   = 400
	pageStepWidth   = 90
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
)

type page struct {
	Style         template.CSS
	Headline      string
	Task, Command string
	Runs, Groups  grid
	Failures      grid
	Table         *pageTable
	Entries       []pageEntry
	// Uncompared counts the runs that are past pageComparisons.
	Uncompared int
}

// pageTable is the table of tasks against groups.
type pageTable struct {
	Rates, Classes, Tasks grid
	Notes                 []string
	Rows                  []tasks.Task
	// Compared has the entry that shows a comparison, by its task's key.
	Compared map[string]*pageEntry
}

type pageEntry struct {
	rank.Entry
	Index int
	Name  string
	// Task is set if the page has several.
	Task        string
	CheckNotes  []string
	CheckOutput string
	// Against compares this run with another of the same task, if the page does.
	Against *pageComparison
}

// HasSection reports whether there is more to say of the run than its row does.
func (e pageEntry) HasSection() bool { return e.Against != nil || e.Check != nil || len(e.Flags) > 0 }

type pageComparison struct {
	A, B    string
	Summary []string
	LeftOut string
	Steps   []pageStep
	Files   [][3]string
	Diffs   []pageDiff

	MoreSteps, MoreFiles, MoreDiffs int
}

type pageStep struct {
	stepItem
	First bool
	Sides [2]pageSide
}

type pageSide struct {
	Number          int
	Command, Effect string
	Failed          bool
}

type pageDiff struct {
	Title string
	Rows  []textdiff.Row
	More  int
}

// HTML writes a ranking as one page that loads nothing and runs no script.
// It compares runs step by step, but only those of one task.
func HTML(ctx context.Context, w io.Writer, reader sessions.Reader, r *rank.Ranking) error {
	data := page{
		Style:    template.CSS(pageStyle),
		Headline: headline(r), Command: diffview.OneLine(r.Command), Runs: runGrid(r), Groups: groupGrid(r), Failures: failureGrid(r, pageFailures),
	}
	oneTask := !slices.ContainsFunc(r.Entries, func(e rank.Entry) bool { return taskOf(r, e) != taskOf(r, r.Entries[0]) })
	for i, e := range r.Entries {
		entry := pageEntry{Entry: e, Index: i, Name: runName(e.Run)}
		if task := termtext.Fit(diffview.OneLine(e.Run.Session.Task), pageTaskWidth); oneTask {
			data.Task = cmp.Or(data.Task, task)
		} else {
			entry.Task = task
		}
		if e.Check != nil {
			entry.addCheck()
		}
		data.Entries = append(data.Entries, entry)
	}
	if t := r.Table; r.Paired() {
		data.Table = &pageTable{rateGrid(t, t.Groups).dropUnknown(), classGrid(t), taskGrid(t, t.Tasks), t.Notes(), t.Tasks, map[string]*pageEntry{}}
	}
	var pairs [][2]int
	pairs, data.Uncompared = atMost(pairsToCompare(r), pageComparisons)
	for _, pair := range pairs {
		entry := &data.Entries[pair[0]]
		c, err := diffview.Compare(ctx, reader, entry.Run.Position, r.Entries[pair[1]].Run.Position, diffview.Options{})
		if err != nil {
			return err
		}
		if entry.Against, err = newPageComparison(ctx, c); err != nil {
			return err
		}
		if data.Table != nil {
			data.Table.Compared[entry.Entry.Task] = entry
		}
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"side":        func(g grid, column int) string { return g.Sides[column : column+1] },
		"op":          func(op textdiff.Op) string { return [...]string{"equal", "delete", "insert"}[op] },
		"odd":         func(n int) bool { return n%2 == 1 },
		"splitQuotes": func(sentence string) []string { return strings.Split(sentence, "`") },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, data)
}

// taskOf names a run's task: by the label that pairs runs, by its instance, or by its text.
func taskOf(r *rank.Ranking, e rank.Entry) string {
	if r.Paired() {
		return cmp.Or(e.Task, e.Run.Session.ID)
	}
	return cmp.Or(e.Run.Session.Labels[tasks.InstanceLabel], strings.TrimSpace(e.Run.Session.Task))
}

// pairsToCompare returns pairs of entries that are of one task, by index. A table of tasks
// gives each task's most telling pair. Otherwise each run is set against its task's best.
func pairsToCompare(r *rank.Ranking) (pairs [][2]int) {
	index := map[string]int{}
	if r.Paired() {
		for i, e := range r.Entries {
			index[e.Run.Name()] = i
		}
		for _, task := range r.Table.Tasks {
			if a, b, ok := task.Contrast(); ok {
				pairs = append(pairs, [2]int{index[a.Name()], index[b.Name()]})
			}
		}
		return pairs
	}
	for i, e := range r.Entries {
		if best, seen := index[taskOf(r, e)]; seen {
			pairs = append(pairs, [2]int{i, best})
		} else {
			index[taskOf(r, e)] = i
		}
	}
	return pairs
}

func headline(r *rank.Ranking) string {
	passes := 0
	for _, e := range r.Entries {
		if e.Outcome.Grade() == diffview.Unknown {
			return termtext.Count(len(r.Entries), "run") + " compared"
		}
		if e.Outcome.Result == diffview.Pass {
			passes++
		}
	}
	return fmt.Sprintf("%d of %s passed", passes, termtext.Count(len(r.Entries), "run"))
}

func (e *pageEntry) addCheck() {
	e.CheckNotes = checkNotes(e.Check)
	lines := termtext.Lines(e.Check.Output, false)
	if cut := len(lines) - pageCheckLines; cut > 0 {
		e.CheckNotes, lines = append(e.CheckNotes, termtext.Count(cut, "earlier line")+" left out"), lines[cut:]
	}
	for i, line := range lines {
		lines[i] = termtext.Fit(line, pageLineWidth)
	}
	e.CheckOutput = strings.Join(lines, "\n")
}

func newPageComparison(ctx context.Context, c *diffview.Comparison) (*pageComparison, error) {
	out := &pageComparison{A: runName(c.A), B: runName(c.B), Summary: c.Summary(), LeftOut: c.LeftOut()}
	var steps []stepItem
	steps, out.MoreSteps = atMost(outlineSteps(c, false), pageSteps)
	for _, item := range steps {
		out.Steps = append(out.Steps, newPageStep(item, item.Note == "" && item.Index == c.Lead))
	}
	var files []fileItem
	files, out.MoreFiles = atMost(outlineFiles(c, false), pageFiles)
	for _, file := range files {
		size, err := file.size(ctx, c)
		if err != nil {
			return nil, err
		}
		out.Files = append(out.Files, [3]string{file.Label(), file.Name, size})
	}
	budget := pageDiffBytes
	for _, detail := range outlineDetails(c, files, pageStepWidth) {
		if budget < 0 {
			out.MoreDiffs++
			continue
		}
		d, err := detail.load(ctx)
		if err != nil {
			return nil, err
		}
		if !isEmpty(d) {
			out.Diffs = append(out.Diffs, newPageDiff(detail.title, d, &budget))
		}
	}
	return out, nil
}

func newPageStep(item stepItem, first bool) pageStep {
	out := pageStep{stepItem: item, First: first}
	texts := commands(item.Row, pageStepWidth)
	for side, step := range [...]*sessions.Step{item.A, item.B} {
		if step != nil {
			out.Sides[side] = pageSide{step.Number, termtext.Fit(texts[side], pageStepWidth), effect(step, item.OtherExit), step.Failed()}
		}
	}
	return out
}

func newPageDiff(title string, d *textdiff.Diff, budget *int) pageDiff {
	const markup = 30 // about what each row and span adds
	view := textdiff.NewView(d, textdiff.Layout{SideBySide: true, Context: textdiff.DefaultContext})
	out := pageDiff{Title: title}
	for i := 0; i < min(view.Len(), pageDiffRows) && *budget >= 0; i++ {
		row := view.Row(i)
		*budget -= markup
		for _, span := range append(row.A.Spans, row.B.Spans...) {
			*budget -= markup + len(span.Text)
		}
		out.Rows = append(out.Rows, row)
	}
	out.More = view.Len() - len(out.Rows)
	return out
}

func atMost[T any](items []T, limit int) (kept []T, more int) {
	kept = items[:min(len(items), limit)]
	return kept, len(items) - len(kept)
}
