package tasks

import (
	"fmt"

	"github.com/stepwind/stepwind/diffview/stats"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// maxK bounds the k of pass@k.
const maxK = 100

// Group sums up a column of the table.
type Group struct {
	// Value is empty for the runs that lack the label.
	Value    string `json:"value"`
	Runs     int    `json:"runs"`
	Passes   int    `json:"passes"`
	Fails    int    `json:"fails"`
	Ungraded int    `json:"ungraded"`
	// Rate is the mean of the graded tasks' own rates, and Interval its 95% interval.
	// Attempts at one task are not independent, so only tasks narrow it. Both are nil if nothing is graded.
	Rate     *float64    `json:"pass_rate"`
	Interval *[2]float64 `json:"pass_rate_interval"`
	// PassAt has each k from 1 to the most attempts at a task.
	PassAt []PassAt `json:"pass_at_k"`
}

// PassAt is the chance that one of K attempts passes, over the Tasks that have as many graded.
type PassAt struct {
	K     int     `json:"k"`
	Rate  float64 `json:"rate"`
	Tasks int     `json:"tasks"`
}

func (g *Group) tally(tasks []Task, column int) {
	g.PassAt = []PassAt{}
	for _, task := range tasks {
		cell := task.Cells[column]
		g.Runs, g.Passes, g.Fails = g.Runs+len(cell.Runs), g.Passes+cell.Passes, g.Fails+cell.Fails
		for k := 1; k <= min(cell.graded(), maxK); k++ {
			if k > len(g.PassAt) {
				g.PassAt = append(g.PassAt, PassAt{K: k})
			}
			g.PassAt[k-1].Rate += stats.PassAtK(cell.graded(), cell.Passes, k)
			g.PassAt[k-1].Tasks++
		}
	}
	g.Ungraded = g.Runs - g.Passes - g.Fails
	for i := range g.PassAt {
		g.PassAt[i].Rate /= float64(g.PassAt[i].Tasks)
	}
	if len(g.PassAt) > 0 {
		g.Rate, g.Interval = new(g.PassAt[0].Rate), new(stats.Wilson(g.PassAt[0].Rate, g.PassAt[0].Tasks))
	}
}

// PassRate returns the rate with its interval, such as "74% (70-78%)", or "-" if nothing is graded.
func (g Group) PassRate() string {
	if g.Rate == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f%% (%.0f-%.0f%%)", 100**g.Rate, 100*g.Interval[0], 100*g.Interval[1])
}

// PassAtK returns pass@k, with the number of tasks behind it if that is not all of them. It is "-" if none has k attempts.
func (g Group) PassAtK(k int) string {
	if k > len(g.PassAt) {
		return "-"
	}
	at := g.PassAt[k-1]
	if at.Tasks < g.PassAt[0].Tasks {
		return fmt.Sprintf("%.1f%% of %s", 100*at.Rate, termtext.Count(at.Tasks, "task"))
	}
	return fmt.Sprintf("%.1f%%", 100*at.Rate)
}

// Ks lists the few values of k past 1 that are worth showing.
func (t *Table) Ks() (ks []int) {
	most := 0
	for _, g := range t.Groups {
		most = max(most, len(g.PassAt))
	}
	for k := 2; k <= most; k++ {
		if k == 2 || k == 5 || k == 10 || k == most {
			ks = append(ks, k)
		}
	}
	return ks
}

// PairedTest asks whether two groups differ by more than chance, on the tasks that are graded for both.
type PairedTest struct {
	Groups [2]string `json:"groups"`
	Tasks  int       `json:"tasks"`
	// Wins counts the tasks on which each has the higher rate.
	Wins [2]int `json:"wins"`
	// Difference is the first's rate on these tasks, less the second's.
	Difference float64 `json:"difference"`
	// P is two-sided, and Significant is set if it is below 0.05.
	P           float64 `json:"p_value"`
	Significant bool    `json:"significant"`
}

func (t *Table) pairedTest() *PairedTest {
	if len(t.Groups) != 2 {
		return nil
	}
	test := &PairedTest{Groups: [2]string{t.Groups[0].Value, t.Groups[1].Value}}
	var differences []float64
	for _, task := range t.Tasks {
		a, b := task.Cells[0], task.Cells[1]
		if a.graded() == 0 || b.graded() == 0 {
			continue
		}
		difference := a.rate() - b.rate()
		differences, test.Difference = append(differences, difference), test.Difference+difference
		if difference > 0 {
			test.Wins[0]++
		} else if difference < 0 {
			test.Wins[1]++
		}
	}
	if test.Tasks = len(differences); test.Tasks == 0 {
		return nil
	}
	test.Difference, test.P = test.Difference/float64(test.Tasks), stats.SignFlip(differences)
	test.Significant = test.P < 0.05
	return test
}

// Notes says, in safe sentences, what the paired test found and what the figures leave out.
func (t *Table) Notes() (notes []string) {
	switch test := t.Test; {
	case test != nil:
		notes = append(notes, t.finding())
	case len(t.Groups) == 2:
		notes = append(notes, "No task is graded for both groups, so their rates cannot be compared.")
	case len(t.Groups) > 2:
		notes = append(notes, fmt.Sprintf("A paired test needs exactly two groups: choose them with --where %[1]s=A --where %[1]s=B.", termtext.Line(t.GroupBy)))
	}
	if t.Unpaired > 0 {
		notes = append(notes, fmt.Sprintf("Left out: %s without the label %s.", termtext.Count(t.Unpaired, "run"), termtext.Line(t.PairBy)))
	}
	return notes
}

func (t *Table) finding() string {
	test, ahead := t.Test, 0
	if test.Difference < 0 {
		ahead = 1
	}
	start := "On the " + termtext.Count(test.Tasks, "task") + " graded for both, "
	points := 100 * max(test.Difference, -test.Difference)
	if points < 1e-9 {
		return start + "neither is ahead."
	}
	p := fmt.Sprintf("p = %.2g", test.P)
	if test.P < 0.001 {
		p = "p < 0.001"
	}
	weight := "That could well be chance"
	if test.Significant {
		weight = "That is unlikely to be chance"
	}
	return fmt.Sprintf("%s%s is ahead by %.1f points, better on %d and worse on %d. %s (paired test, %s).",
		start, t.GroupName(test.Groups[ahead]), points, test.Wins[ahead], test.Wins[1-ahead], weight, p)
}
