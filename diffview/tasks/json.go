package tasks

import "github.com/stepwind/stepwind/diffview"

// Scripts depend on the keys below: add, but never rename.

// JSON is the table's part of what `stepwind compare --json` prints.
type JSON struct {
	PairBy   string      `json:"pair_by"`
	GroupBy  string      `json:"group_by,omitempty"`
	Groups   []Group     `json:"groups"`
	Pairs    []pairJSON  `json:"pairs"`
	Test     *PairedTest `json:"paired_test"`
	Unpaired int         `json:"unpaired"`
}

type pairJSON struct {
	Key      string                     `json:"key"`
	Outcomes map[string]diffview.Result `json:"outcomes"`
	Attempts map[string]cellJSON        `json:"attempts"`
}

type cellJSON struct {
	Passes   int      `json:"passes"`
	Fails    int      `json:"fails"`
	Sessions []string `json:"sessions"`
}

// JSON returns the table's JSON form.
func (t *Table) JSON() *JSON {
	out := &JSON{t.PairBy, t.GroupBy, append([]Group{}, t.Groups...), make([]pairJSON, len(t.Tasks)), t.Test, t.Unpaired}
	for i, task := range t.Tasks {
		out.Pairs[i] = pairJSON{task.Key, map[string]diffview.Result{}, map[string]cellJSON{}}
		for column, cell := range task.Cells {
			names := make([]string, len(cell.Runs))
			for n, run := range cell.Runs {
				names[n] = run.Name()
			}
			group := t.Groups[column].Value
			out.Pairs[i].Outcomes[group], out.Pairs[i].Attempts[group] = cell.Result(), cellJSON{cell.Passes, cell.Fails, names}
		}
	}
	return out
}
