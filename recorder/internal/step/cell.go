package step

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// CellError is the exception that ended a cell.
type CellError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// CellOutcome is what a cell gave besides its output.
type CellOutcome struct {
	Results []sessions.Result
	Error   *CellError
	// Count is the cell's number in its interpreter.
	Count int
}

// Cell is the call that runs code as a notebook would. Output hears only what the code prints.
// The step's own output also has the last value and the traceback, as that of any other code does.
func Cell(lang, code string, cell guest.Cell, output func(guest.Output), outcome *CellOutcome) (c Call) {
	c.Kind, c.Lang, c.Command, c.Text = sessions.KindExec, lang, code, code
	if cell.Context != "" {
		c.Inputs = map[string]string{"context": cell.Context}
	}
	c.Edited = func(text string) Call { return Cell(lang, text, cell, output, outcome) }
	c.Run = func(ctx context.Context, a *Attempt) error {
		command := guest.Command{Lang: lang, Code: code, Cell: &cell}
		if lang == guest.Shell && len(cell.Env) > 0 {
			command.Code = "(export " + guest.Quote(cell.Env...) + "; eval " + guest.Quote(code) + ")"
		}
		result, err := a.exec(ctx, command, func(piece guest.Output) {
			a.Take(piece)
			if !a.Trying {
				output(piece)
			}
		})
		if err != nil {
			return err
		}
		var failure struct{ Error *CellError }
		if last := bytes.LastIndex(result.Results, []byte(`{"error":`)); last == 0 || last > 0 && result.Results[last-1] == '\n' {
			_ = json.Unmarshal(result.Results[last:], &failure) // without it, the exit code still tells
			result.Results = result.Results[:last]
		}
		a.takeResults(result.Results)
		for _, shown := range a.results {
			if shown.Type != sessions.ResultImage && shown.Text != "" {
				a.Print(sessions.Stdout, []byte(shown.Text+"\n"))
			}
		}
		if failure.Error != nil {
			a.Print(sessions.Stderr, append(bytes.TrimRight([]byte(failure.Error.Traceback), "\n"), '\n'))
		}
		*outcome = CellOutcome{a.results, failure.Error, result.Count}
		return nil
	}
	return c
}
