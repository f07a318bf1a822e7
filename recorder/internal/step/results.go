package step

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

// maxTableLine stops a line of tiny cells from growing manyfold as it is decoded.
const maxTableLine = 4 << 20

// takeResults reads the lines of JSON in which the guest's driver reports
// results. It keeps those before the first bad one, with a notice.
func (a *Attempt) takeResults(lines []byte) {
	for line := range bytes.Lines(lines) {
		result, err := parseResult(line, a.secrets)
		if len(a.results) == sessions.MaxResults {
			err = fmt.Errorf("a step has at most %d", sessions.MaxResults)
		}
		if err != nil {
			a.Notices = append(a.Notices, fmt.Sprintf("the results from number %d on were left out: %.200s", len(a.results)+1, err))
			return
		}
		a.results = append(a.results, result)
	}
}

func parseResult(line []byte, secrets *secret.Set) (sessions.Result, error) {
	var parsed struct {
		sessions.Result
		Table json.RawMessage
	}
	err := json.Unmarshal(line, &parsed)
	switch {
	case err != nil:
	case len(parsed.Table) > maxTableLine:
		err = fmt.Errorf("its table is over the limit of %d MiB", maxTableLine>>20)
	case parsed.Table != nil:
		err = json.Unmarshal(parsed.Table, &parsed.Result.Table)
	}
	if err == nil {
		redactResult(secrets, &parsed.Result)
		err = parsed.Check()
	}
	return parsed.Result, err
}

func redactResult(set *secret.Set, result *sessions.Result) {
	result.Text = set.Redact(result.Text)
	if set != nil && result.JSON != nil {
		if result.JSON = []byte(set.Redact(string(result.JSON))); !json.Valid(result.JSON) {
			result.JSON = nil
		}
	}
	for kind, form := range result.Formats {
		result.Formats[kind] = set.Redact(form)
	}
	if result.Table == nil {
		return
	}
	for _, row := range append([][]string{result.Table.Columns}, result.Table.Rows...) {
		for i := range row {
			row[i] = set.Redact(row[i])
		}
	}
}
