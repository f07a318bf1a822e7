// Package postmortem writes up one run, or the comparison of two, for someone
// who does not have Stepwind: as Markdown for an issue, or as one HTML page.
//
// Every text in a Report is masked and free of control characters. It is
// still untrusted, so each format must keep it from being read as markup.
package postmortem

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// Options say which steps a report tells in full.
type Options struct {
	// Steps, if it is set, are the only ones. Otherwise they are those with a
	// note or a tag, and the last to fail if there are none of those.
	Steps *Range
	// Also has the numbers of steps to tell beside the noted ones.
	Also []int
	// Timeline adds all the other steps, which only HTML shows.
	Timeline bool
}

// Range is a stretch of step numbers, with both its ends.
type Range struct{ First, Last int }

// Report is one run, or two with their comparison.
type Report struct {
	Title      string      `json:"title"`
	Runs       []Run       `json:"runs"`
	Comparison *Comparison `json:"comparison,omitempty"`
}

// Run is a session up to one of its steps.
type Run struct {
	Name    string `json:"name"`
	Task    string `json:"task"`
	Verdict string `json:"verdict"`
	Facts   []Fact `json:"facts"`
	// Selection says how the featured steps were chosen.
	Selection string `json:"selection"`
	Steps     []Step `json:"steps"`
	// Patch is the workspace's change. PatchNote says what it lacks, or why there is none.
	Patch     string `json:"patch"`
	PatchNote string `json:"patch_note,omitempty"`
	// Reopen has the shell commands that open the run again.
	Reopen string `json:"reopen"`
}

// Fact is one thing that is known of a run as a whole.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// New reports on the run that leads to a position, or compares those that lead to two.
func New(ctx context.Context, r sessions.Reader, at []sessions.Position, options Options) (*Report, error) {
	if len(at) == 0 || len(at) > 2 {
		return nil, sessions.Errorf(sessions.ErrInvalid, "a report is of one run, or of two")
	}
	// A report travels, so it is masked even if the caller is looking at the exact bytes.
	w := &writer{reader: sessions.Masked(r, sessions.MaskAll), options: options, budget: maxDetails}
	var runs []diffview.Run
	for _, position := range at {
		run, err := diffview.LoadRun(w.reader, position)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	if err := options.Steps.check(runs); err != nil {
		return nil, err
	}
	report := &Report{Title: "Postmortem of " + line(runs[0].Name())}
	parting := [2]int{diffview.None, diffview.None}
	if len(runs) == 2 {
		var err error
		if report.Comparison, parting, err = w.compare(ctx, at[0], at[1]); err != nil {
			return nil, err
		}
		report.Title = "Comparison of " + line(runs[0].Name()) + " with " + line(runs[1].Name())
	}
	for side, run := range runs {
		written, err := w.run(ctx, run, parting[side])
		if err != nil {
			return nil, err
		}
		report.Runs = append(report.Runs, written)
	}
	return report, nil
}

func (r *Range) check(runs []diffview.Run) error {
	longest := slices.MaxFunc(runs, func(a, b diffview.Run) int { return a.Step.Number - b.Step.Number })
	switch {
	case r == nil:
	case r.First < 0 || r.First > r.Last:
		return sessions.Errorf(sessions.ErrInvalid, "the first step to report (%d) comes after the last (%d)", r.First, r.Last)
	case r.Last > longest.Step.Number:
		return sessions.Errorf(sessions.ErrInvalid, "there is no step %d to report: %s ends at step %d", r.Last, longest.Name(), longest.Step.Number)
	}
	return nil
}

// writer gathers a report.
type writer struct {
	reader  sessions.Reader
	options Options
	// budget is how many more bytes the steps that are not featured may take.
	budget int
}

func (w *writer) run(ctx context.Context, run diffview.Run, parting int) (out Run, err error) {
	out = Run{Name: line(run.Name()), Task: prose(run.Session.Task), Verdict: verdict(run), Facts: facts(run)}
	if out.Steps, out.Selection, err = w.steps(ctx, run, parting); err != nil {
		return out, err
	}
	first := run.Step.Number
	if i := slices.IndexFunc(out.Steps, func(s Step) bool { return s.Featured }); i >= 0 {
		first = out.Steps[i].Number
	}
	out.Reopen = reopen(run.Session, first)
	out.Patch, out.PatchNote, err = w.patch(ctx, run)
	return out, err
}

// verdict never takes an exit code for one.
func verdict(run diffview.Run) string {
	v := run.Session.Verdict
	switch {
	case v == nil:
		return "none given"
	case run.Session.JudgedStep() != run.Step.Number:
		return fmt.Sprintf("none at this step (%s at step %d)", v, run.Session.JudgedStep())
	case v.Score != nil:
		return fmt.Sprintf("%s (score %g)", v, *v.Score)
	}
	return v.String()
}

func facts(run diffview.Run) (facts []Fact) {
	add := func(name string, values ...string) {
		if value := strings.Join(slices.DeleteFunc(values, func(v string) bool { return v == "" }), ", "); value != "" {
			facts = append(facts, Fact{name, line(value)})
		}
	}
	session := run.Session
	if ending := session.Ended(); run.IsHead() && ending.Abnormal() {
		add("Ending", string(ending.Kind), ending.Detail)
	}
	if session.JudgedStep() == run.Step.Number {
		add("The grader saw fail", slices.Clone(session.FailingTests())...)
	}
	add("Steps", fmt.Sprint(run.Step.Number))
	if !session.Created.IsZero() {
		add("Started", session.Created.UTC().Format(time.DateTime+" UTC"))
	}
	if took := run.Duration(); took > 0 {
		add("Time in steps", termtext.Duration(took))
	}
	var models []string
	for _, step := range run.Steps {
		if !slices.Contains(models, step.Agent.Model) {
			models = append(models, step.Agent.Model)
		}
	}
	add("Model", models...)
	if session.Origin != nil {
		add("Imported from", session.Origin.Format)
	} else {
		add("Sandbox", session.Config.Backend, session.Config.Image)
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(session.Labels)) {
		labels = append(labels, key+"="+session.Labels[key])
	}
	add("Labels", labels...)
	return facts
}

// reopen names no path of this host.
func reopen(session sessions.Session, step int) string {
	bundle := quote(session.Name + ".stepwind")
	commands := fmt.Sprintf("# Where it is stored\nstepwind open %s\nstepwind bundle %s -o %s\n# Anywhere else, with that file\nstepwind import %[3]s",
		quote(session.Ref(step)), quote(session.Name), bundle)
	if origin := session.Origin; origin != nil && origin.Path != "" {
		commands += "\n# Or with the transcript\nstepwind open " + quote("./"+path.Base(origin.Path))
	}
	return commands
}

func quote(word string) string {
	word = line(word)
	quoted, _ := syntax.Quote(word, syntax.LangBash) // it fails only for a NUL, which line has spelled out
	return quoted
}
