package report

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// TasksCSV writes a row for each task, with each group's outcome, and then each group's counts.
func TasksCSV(w io.Writer, t *tasks.Table) error {
	head := []string{cellText(t.PairBy)}
	var countHead []string
	for _, group := range t.Groups {
		name := cmp.Or(group.Value, t.GroupName(""))
		head, countHead = append(head, cellText(name)), append(countHead, cellText(name+" passes"), cellText(name+" graded"))
	}
	rows := [][]string{append(head, countHead...)}
	for _, task := range t.Tasks {
		row := []string{cellText(task.Key)}
		var counts []string
		for _, cell := range task.Cells {
			row, counts = append(row, string(cell.Result())), append(counts, strconv.Itoa(cell.Passes), strconv.Itoa(cell.Passes+cell.Fails))
		}
		rows = append(rows, append(row, counts...))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// RankingCSV writes a row for each run.
func RankingCSV(w io.Writer, r *rank.Ranking) error {
	rows := [][]string{strings.Fields("rank session group outcome ending score steps failed_steps duration_ms files_changed lines_added lines_deleted tokens cost_usd flags")}
	for i, e := range r.Entries {
		var flags []string
		for _, flag := range e.Flags {
			flags = append(flags, fmt.Sprint(string(flag.Kind), "@", flag.Step))
		}
		rows = append(rows, []string{
			strconv.Itoa(i + 1), cellText(e.Run.Name()), cellText(e.Group), string(e.Outcome.Grade()), cellText(string(e.Outcome.Ending.Kind)),
			cellNumber(e.Outcome.Score), strconv.Itoa(e.Steps), strconv.Itoa(e.FailedSteps), strconv.FormatInt(e.Duration.Milliseconds(), 10),
			strconv.Itoa(e.FilesChanged), strconv.Itoa(e.LinesAdded), strconv.Itoa(e.LinesDeleted),
			cellNumber(e.Tokens), cellNumber(e.CostUSD), strings.Join(flags, " "),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// cellText keeps a spreadsheet from running text as a formula, and a terminal from acting on it.
func cellText(text string) string {
	text = termtext.Source(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 || strings.HasPrefix(text, "\t") {
		return "'" + text
	}
	return text
}

func cellNumber[T int64 | float64](n *T) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}
