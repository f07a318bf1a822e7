package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// How much of each run's flags and check output a text report shows unless it is Full.
const (
	maxFlags      = 10
	checkTailRows = 8
)

// grid is a table of safe text, for either format.
type grid struct {
	// Sides has an l or r for each column.
	Sides string
	Head  []string
	Rows  [][]string
}

// dropUnknown removes the columns that have no value in any row.
func (g grid) dropUnknown() grid {
	for i := len(g.Head) - 1; i >= 0; i-- {
		if slices.ContainsFunc(g.Rows, func(row []string) bool { return row[i] != "-" }) {
			continue
		}
		g.Sides, g.Head = g.Sides[:i]+g.Sides[i+1:], slices.Delete(g.Head, i, i+1)
		for r := range g.Rows {
			g.Rows[r] = slices.Delete(g.Rows[r], i, i+1)
		}
	}
	return g
}

const outcomeColumn = 2

func runGrid(r *rank.Ranking) grid {
	g := grid{Sides: "rllrrrrrrrr", Head: []string{"#", "Run", "Outcome", "Steps", "Failed", "Time", "Files", "Lines", "Tokens", "Cost", "Flags"}}
	for i, e := range r.Entries {
		var files, lines, tokens, flags string
		if e.Run.Step.HasFiles || e.FilesChanged > 0 {
			files, lines = strconv.Itoa(e.FilesChanged), fmt.Sprintf("+%d -%d", e.LinesAdded, e.LinesDeleted)
		}
		if e.Tokens != nil {
			tokens = humanize.Comma(*e.Tokens)
		}
		if len(e.Flags) > 0 {
			flags = strconv.Itoa(len(e.Flags))
		}
		g.Rows = append(g.Rows, []string{
			strconv.Itoa(i + 1), runName(e.Run), e.Outcome.String(), strconv.Itoa(e.Steps), strconv.Itoa(e.FailedSteps),
			duration(e.Duration), orDash(files), orDash(lines),
			orDash(tokens), dollars(e.CostUSD), orDash(flags),
		})
	}
	return g.dropUnknown()
}

// groupGrid has what each group's runs took, after their passes unless the table of tasks shows those.
func groupGrid(r *rank.Ranking) grid {
	table := cmp.Or(r.Table, &tasks.Table{Query: tasks.Query{GroupBy: r.GroupBy}})
	rates := make([]tasks.Group, len(r.Groups))
	for i, group := range r.Groups {
		rates[i] = r.Rates(group)
	}
	g := rateGrid(table, rates)
	kept := len(g.Head)
	if r.Paired() {
		kept = 1
	}
	g.Sides, g.Head = g.Sides[:kept]+"rrrr", append(g.Head[:kept], "Median steps", "Median time", "Median tokens", "Median cost")
	for i, group := range r.Groups {
		var tokens string
		if group.MedianTokens != nil {
			tokens = humanize.Comma(int64(*group.MedianTokens))
		}
		g.Rows[i] = append(g.Rows[i][:kept], fmt.Sprint(group.MedianSteps), duration(group.MedianDuration), orDash(tokens), dollars(group.MedianCostUSD))
	}
	return g.dropUnknown()
}

func dollars(amount *float64) string {
	switch {
	case amount == nil:
		return "-"
	case *amount < 0.1:
		return fmt.Sprintf("$%.4f", *amount)
	}
	return fmt.Sprintf("$%.2f", *amount)
}

// checkNotes lists what must be said of a check besides its output.
func checkNotes(check *rank.Check) (notes []string) {
	if check.Err != nil {
		notes = append(notes, termtext.Line(check.Err.Error()))
	}
	for _, notice := range check.Notices {
		notes = append(notes, termtext.Line(notice))
	}
	return notes
}

// Ranking writes runs from best to worst, and then their Findings.
func Ranking(w io.Writer, r *rank.Ranking, options Options) error {
	p := newPrinter(w, options)
	runs := runGrid(r)
	for i, e := range r.Entries {
		runs.Rows[i][outcomeColumn] = p.paint(resultStyles[e.Outcome.Result], runs.Rows[i][outcomeColumn])
	}
	p.grid(runs)
	return p.findings(r)
}

// Findings writes what the groups' runs took, how runs failed, their flags, and the end of each failed check's output.
func Findings(w io.Writer, r *rank.Ranking, options Options) error {
	return newPrinter(w, options).findings(r)
}

func (p *printer) findings(r *rank.Ranking) error {
	if len(r.Groups) > 0 {
		p.line("")
		p.grid(groupGrid(r))
	}
	limit := maxFailures
	if p.Full {
		limit = len(r.Failures)
	}
	if failures := failureGrid(r, limit); len(failures.Rows) > 0 {
		p.line("")
		p.grid(failures)
	}
	p.flags(r)
	for _, e := range r.Entries {
		if e.Check != nil {
			p.check(e)
		}
	}
	return p.Flush()
}

func (p *printer) grid(g grid) {
	for i, title := range g.Head {
		g.Head[i] = p.paint(bold, title)
	}
	p.table("", g.Sides, append([][]string{g.Head}, g.Rows...))
}

func (p *printer) flags(r *rank.Ranking) {
	var rows [][]string
	for _, e := range r.Entries {
		hidden := 0
		for i, flag := range e.Flags {
			if i >= maxFlags && !p.Full && !flag.Kind.WeakensTests() {
				hidden++
				continue
			}
			rows = append(rows, []string{termtext.Line(e.Run.Session.Ref(flag.Step)), p.paint(yellow, flag.Kind.String()), flag.Evidence})
		}
		if hidden > 0 {
			rows = append(rows, []string{runName(e.Run), fmt.Sprintf("%d more", hidden), "--full shows them"})
		}
	}
	if len(rows) > 0 {
		p.heading("Flags")
		p.table("  ", "lll", rows)
	}
}

func (p *printer) check(e rank.Entry) {
	notes := checkNotes(e.Check)
	var lines []string
	if p.Full || e.Outcome.Result != diffview.Pass {
		lines = termtext.Lines(e.Check.Output, false)
	}
	if cut := len(lines) - checkTailRows; cut > 0 && !p.Full {
		notes, lines = append(notes, "... "+termtext.Count(cut, "earlier line")+" (--full shows them)"), lines[cut:]
	}
	if len(notes)+len(lines) == 0 {
		return
	}
	p.heading("Check of " + runName(e.Run))
	for _, note := range notes {
		p.line("  " + p.paint(faint, note))
	}
	for _, line := range lines {
		if !p.Full {
			line = termtext.Fit(line, 4*p.columns())
		}
		p.line("  " + line)
	}
}
