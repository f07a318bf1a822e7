// Package testrun reads what a test runner printed: how many tests passed and
// failed, and which failed. It knows pytest, unittest, go test, jest, vitest and cargo.
//
// It goes by the output alone, so it also sees the failures of a command whose
// exit code a pipe has hidden.
package testrun

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// MaxBytes is how much of the end of each stream is read, and MaxFailing how many names are kept.
const (
	MaxBytes   = 1 << 20
	MaxFailing = 1000
)

// Result adds up all the test runs in some output. The zero Result means that there were none.
type Result struct {
	// Runner is the first runner that was recognised.
	Runner string `json:"runner"`
	Passed int    `json:"passed"`
	// Failed includes errors, such as a module that could not be imported or built.
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
	// PassedPackages counts Go packages, whose passing tests are only listed with -v.
	PassedPackages int `json:"passed_packages,omitempty"`
	// Failing has the names that the output gives, each once. They are untrusted text.
	Failing []string `json:"failing,omitempty"`
	// Partial is set if the runner's summary is missing, as after `| head`. The counts are then lower bounds.
	Partial bool `json:"partial,omitempty"`
}

// Found reports whether the output had a test run.
func (r Result) Found() bool { return r.Runner != "" }

// String returns counts such as "1 failed, 64 passed", or "" if there was no test run.
func (r Result) String() string {
	var parts []string
	for i, n := range [...]int{r.Failed, r.Passed, r.Skipped} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", [...]string{"failed", "passed", "skipped"}[i]))
		}
	}
	if r.Passed == 0 && r.PassedPackages > 0 {
		parts = append(parts, termtext.Count(r.PassedPackages, "package")+" ok")
	}
	switch {
	case !r.Found():
		return ""
	case len(parts) == 0:
		return "no tests ran"
	case r.Partial:
		return "at least " + strings.Join(parts, ", ")
	}
	return strings.Join(parts, ", ")
}

// Of returns the test runs that a step's command printed.
func Of(objects object.Getter, step sessions.Record) (Result, error) {
	if step.Kind != sessions.KindExec {
		return Result{}, nil
	}
	var output []byte
	for _, data := range [...]blob.Blob{step.Output.Stdout.Data, step.Output.Stderr.Data} {
		start := max(data.Size-MaxBytes, 0)
		end, err := io.ReadAll(io.NewSectionReader(blob.NewReader(objects, data), start, data.Size-start))
		if err != nil {
			return Result{}, err
		}
		output = append(append(output, end...), '\n')
	}
	return Parse(output), nil
}

// Parse returns the test runs in output, which may have colours.
func Parse(output []byte) Result {
	readers := [...]reader{new(pytest), new(unittest), new(goTest), new(jest), new(cargo)}
	for _, line := range termtext.Lines(output, false) {
		if line = strings.TrimSpace(line); line != "" && len(line) <= maxLine {
			for _, r := range readers {
				r.read(line)
			}
		}
	}
	var total Result
	for _, r := range readers {
		total.add(r.result())
	}
	return total
}

// maxLine is longer than any line that a runner reports on.
const maxLine = 4096

// reader follows one runner's output, given as trimmed lines.
type reader interface {
	read(line string)
	result() Result
}

func (r *Result) add(other Result) {
	if !other.Found() {
		return
	}
	if !r.Found() {
		r.Runner = other.Runner
	}
	r.Passed += other.Passed
	r.Failed += other.Failed
	r.Skipped += other.Skipped
	r.PassedPackages += other.PassedPackages
	r.Partial = r.Partial || other.Partial
	for _, name := range other.Failing {
		r.name(name)
	}
}

func (r *Result) name(failing string) {
	if len(r.Failing) < MaxFailing && !slices.Contains(r.Failing, failing) {
		r.Failing = append(r.Failing, failing)
	}
}
