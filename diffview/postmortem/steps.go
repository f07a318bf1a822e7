package postmortem

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

const (
	// maxDetails bounds the text of all the steps that are not featured, in bytes.
	maxDetails = 16 << 20
	maxDiffs   = 20
	// maxOutput is how much of each end of a step's output is read.
	maxOutput = 1 << 20
)

// Step is a step in the order that it is read: what was asked, what the model said, the call, the result.
type Step struct {
	Number int `json:"step"`
	// Featured is set for the steps that the report is about.
	Featured bool     `json:"featured"`
	Tags     []string `json:"tags,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	Prompt    string `json:"prompt,omitempty"`
	Reasoning string `json:"reasoning,omitempty"`
	Command   string `json:"command"`
	// Result is how the command ended, and what its tests came to. Failed counts both.
	Result       string   `json:"result"`
	Failed       bool     `json:"failed"`
	FailingTests []string `json:"failing_tests,omitempty"`
	Output       string   `json:"output"`
	Diffs        []Diff   `json:"diffs,omitempty"`
	Reply        string   `json:"reply,omitempty"`
	// Remarks tell of anything that is unknown or left out.
	Remarks []string `json:"remarks,omitempty"`
}

// Diff is one file's change, as unified hunks.
type Diff struct {
	Title string `json:"title"`
	Hunks string `json:"hunks"`
}

// Headline returns the start of the step's command.
func (s Step) Headline() string {
	first, _, more := strings.Cut(strings.TrimSpace(s.Command), "\n")
	if more {
		first += " …"
	}
	return termtext.Fit(termtext.Line(cmp.Or(first, "(start)")), 200)
}

// steps returns the featured steps, with the others if they are wanted.
func (w *writer) steps(ctx context.Context, run diffview.Run, parting int) (steps []Step, selection string, err error) {
	featured, selection, err := w.feature(run, parting)
	if err != nil {
		return nil, "", err
	}
	steps = []Step{}
	for _, step := range run.Steps {
		isFeatured := featured[step.Number]
		if !isFeatured && (!w.options.Timeline || w.options.Steps != nil || step.Number == 0) {
			continue
		}
		written, err := w.step(ctx, run, step, isFeatured)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, "", fmt.Errorf("read %s: %w", run.Session.Ref(step.Number), err)
		}
		steps = append(steps, written)
	}
	return steps, selection, nil
}

// feature chooses the steps to tell in full, and says how.
func (w *writer) feature(run diffview.Run, parting int) (featured map[int]bool, selection string, err error) {
	featured = map[int]bool{}
	if only := w.options.Steps; only != nil {
		for number := only.First; number <= only.Last; number++ {
			featured[number] = true
		}
		if only.First == only.Last {
			return featured, fmt.Sprint("Step ", only.First), nil
		}
		return featured, fmt.Sprintf("Steps %d to %d", only.First, only.Last), nil
	}
	for _, step := range run.Steps {
		if len(step.Notes)+len(step.Tags) > 0 {
			featured[step.Number], selection = true, "Noted and tagged steps"
		}
	}
	for _, number := range w.options.Also {
		featured[number], selection = true, "Selected steps"
	}
	if parting != diffview.None {
		featured[parting] = true
		return featured, map[bool]string{true: "Where the runs part", false: "Where the runs part, and noted and tagged steps"}[selection == ""], nil
	}
	if selection != "" {
		return featured, selection, nil
	}
	for _, step := range slices.Backward(run.Steps) {
		tests, err := testrun.Of(w.reader, step.Record)
		if err != nil || step.Failed() || tests.Failed > 0 {
			return map[int]bool{step.Number: true}, "The last step that failed (none has a note or a tag)", err
		}
	}
	return map[int]bool{run.Step.Number: true}, "The last step (none failed, and none has a note or a tag)", nil
}

func (w *writer) step(ctx context.Context, run diffview.Run, step sessions.Step, featured bool) (Step, error) {
	tests, err := testrun.Of(w.reader, step.Record)
	if err != nil {
		return Step{}, err
	}
	out := Step{
		Number: step.Number, Featured: featured, Tags: each(step.Tags, line), Command: source(step.Command),
		Notes:  each(step.Notes, func(note sessions.Note) string { return prose(note.Text) }),
		Result: result(step.Record, tests), Failed: step.Failed() || tests.Failed > 0,
	}
	if !featured && w.budget < 0 {
		out.Command, out.Remarks = out.Headline(), []string{"The report had no room for more of this step."}
		return out, nil
	}
	out.Prompt, out.Reasoning, out.Reply = prose(step.Agent.Prompt), prose(step.Agent.Reasoning), prose(step.Agent.Reply)
	out.FailingTests, out.Remarks = each(tests.Failing, line), each(step.Notices, line)
	if decision := step.Decision.String(); decision != "" {
		out.Remarks = append(out.Remarks, line(decision))
	}
	if provenance.FilesUnknown(step.Record) {
		out.Remarks = append(out.Remarks, "The transcript does not show which files this step changed.")
	}
	if out.Output, err = w.output(step.Output); err != nil {
		return out, err
	}
	if err := w.addDiffs(ctx, &out, run, step.Record); err != nil {
		return out, err
	}
	w.budget -= len(out.Command) + len(out.Prompt) + len(out.Reasoning) + len(out.Reply) + len(out.Output)
	for _, diff := range out.Diffs {
		w.budget -= len(diff.Hunks)
	}
	return out, nil
}

func result(step sessions.Record, tests testrun.Result) string {
	if step.Kind == sessions.KindStart {
		return ""
	}
	ending := diffview.Exit(step)
	if step.Kind == sessions.KindExec {
		ending = cmp.Or(ending, "exit unknown")
	}
	if tests.Found() {
		return ending + "; " + tests.String()
	}
	return ending
}

func each[T any](items []T, text func(T) string) (texts []string) {
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return texts
}

func (w *writer) output(output sessions.Output) (string, error) {
	chunks, err := output.Chunks(w.reader)
	var all []byte
	for _, chunk := range chunks {
		all = append(all, chunk.Data...)
	}
	if over := len(all) - 2*maxOutput; over > 0 {
		all = slices.Concat(all[:maxOutput], sessions.CutMarker(int64(over)), all[len(all)-maxOutput:])
	}
	return prose(string(all)), err
}

// addDiffs adds what a step changed, or else what it tried to.
func (w *writer) addDiffs(ctx context.Context, out *Step, run diffview.Run, step sessions.Record) error {
	attempts, err := provenance.Attempts(ctx, w.reader, step)
	if err != nil {
		return err
	}
	for _, attempt := range attempts[:min(len(attempts), maxDiffs)] {
		diff := newDiff(cmp.Or(run.Relative(attempt.Path), "the call"), "attempted, and not applied", attempt.Diff)
		if diff.Hunks == "" {
			diff.Hunks = source(strings.Join(each(attempt.Diff.Lines, func(l textdiff.Line) string { return " " + l.Text }), ""))
		}
		out.Diffs = append(out.Diffs, diff)
	}
	if step.Kind == sessions.KindStart {
		return nil
	}
	trace, err := step.LoadTrace(w.reader)
	if err != nil {
		return err
	}
	changes := slices.DeleteFunc(trace.Files, func(c sessions.FileChange) bool {
		return diffview.IsCache(c.Path) || c.Before.Kind == tree.Dir || c.After.Kind == tree.Dir
	})
	if more := len(changes) - maxDiffs; more > 0 {
		out.Remarks = append(out.Remarks, "The diffs of "+termtext.Count(more, "more file")+" are left out.")
	}
	for _, change := range changes[:min(len(changes), maxDiffs)] {
		diff, err := textdiff.CompareFiles(ctx, w.reader, change.Before, change.After)
		if err != nil {
			return err
		}
		label := change.Op().String()
		if change.From != "" {
			label += " from " + run.Relative(change.From)
		}
		if change.Excerpt {
			label += "; only the part that the transcript shows"
		}
		out.Diffs = append(out.Diffs, newDiff(run.Relative(change.Path), label, diff))
	}
	return nil
}

func newDiff(name, label string, diff *textdiff.Diff) Diff {
	title := name + " (" + strings.Join(append([]string{label}, diff.Notes...), "; ") + ")"
	return Diff{line(title), source(diff.Unified())}
}
