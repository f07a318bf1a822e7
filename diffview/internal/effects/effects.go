// Package effects says what each step of a run did to files. A recording's
// traces tell that exactly. A transcript has only its edit tools' calls, so the
// rest is read from its commands, and may be incomplete.
package effects

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Op is what was done to a path.
type Op uint8

// The operations.
const (
	// Wrote made a file or a directory, or replaced all of a file.
	Wrote Op = iota
	Edited
	Removed
	// Restored put back what version control or a copy had.
	Restored
)

// Change is one thing that a step did to one path.
type Change struct {
	Op
	// Path is absolute if the workspace is known. One read from a command may be a glob.
	Path string
	// Own is set if the run itself had made the path, or makes it here.
	Own bool
	// Traced is set if the step's trace has the change, with the contents.
	Traced *sessions.FileChange
	// Out and In are the text that a command takes out and puts in, as far as it spells them out.
	// For a file that is Removed by moving it, In is where to.
	Out, In string
	// Blind is set if the command also takes out lines that it does not spell out.
	Blind bool
}

// Step is what one step did.
type Step struct {
	Calls   []Call
	Changes []Change
	// Unseen is set if it ran a program that may have changed more than Changes shows.
	Unseen bool
}

// Of returns the effects of a run's steps, indexed as they are: from step 0.
func Of(ctx context.Context, r sessions.Reader, workspace string, steps []sessions.Step) ([]Step, error) {
	all := make([]Step, len(steps))
	reading := reading{origins: newOrigins(workspace), scripts: map[string]string{}}
	for i := 1; i < len(steps) && ctx.Err() == nil; i++ {
		step := &steps[i]
		if step.Call.Refused {
			continue
		}
		dir := cmp.Or(step.Dir, workspace)
		if strings.Contains(step.Command, "cd ") { // a step's Dir is where it ended
			dir = cmp.Or(steps[i-1].Dir, workspace)
		}
		shell := step.Kind == sessions.KindExec && (step.Lang == "sh" || step.Lang == "")
		if shell {
			all[i].Calls = parseCalls(step.Command, dir, maxShellDepth)
		}
		reading.step, reading.failed, reading.complaints = &all[i], step.Failed(), ""
		if shell && !step.HasFiles {
			if err := reading.output(r, step.Output); err != nil {
				return nil, err
			}
		}
		if step.Counts.Changed() > 0 || step.Counts.Read > 0 && !step.HasFiles {
			trace, err := step.LoadTrace(r)
			if err != nil {
				return nil, err
			}
			reading.trace(trace)
		}
		switch {
		case step.HasFiles || len(all[i].Changes) > 0:
		case shell:
			reading.calls(all[i].Calls, maxShellDepth)
		case step.Kind == sessions.KindExec:
			reading.code(Call{Dir: dir}, step.Command)
		}
		reading.ranProgram = reading.ranProgram || all[i].Unseen
	}
	return all, cmp.Or(ctx.Err(), disownIfNothingGiven(r, workspace, steps, all))
}

// reading follows a run from step to step.
type reading struct {
	*origins
	// scripts holds the text of the files that commands wrote, in case they are run.
	scripts map[string]string
	// ranProgram is set once any step has had Unseen effects.
	ranProgram bool
	step       *Step
	failed     bool
	// complaints has the lines in which the step said that a file was missing.
	complaints string
}

// output learns what is not there from a step that failed, and what is from a listing made before anything could have added to it.
func (r *reading) output(objects object.Getter, output sessions.Output) error {
	const enough = 8 << 10
	calls := r.step.Calls
	lists := !r.ranProgram && !r.failed && len(calls) == 1 && calls[0].Program() == "ls" && len(calls[0].Operands()) == 0
	if !lists && !r.failed {
		return nil
	}
	for _, stream := range [...]sessions.Stream{output.Stdout, output.Stderr} {
		text, err := blob.Read(objects, stream.Data, enough)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(text)) {
			if lists {
				for name := range strings.FieldsSeq(line) {
					r.found(calls[0].Path(strings.TrimSuffix(name, "*")))
				}
			} else if strings.Contains(line, "No such file") || strings.Contains(line, "not found") {
				r.complaints += line
			}
		}
	}
	return nil
}

func (r *reading) missing(name string) bool { return strings.Contains(r.complaints, path.Base(name)) }

func (r *reading) trace(trace sessions.Trace) {
	if trace.Source == "transcript" {
		for _, name := range trace.Read {
			r.found(name)
		}
	}
	for i, file := range trace.Files {
		change := Change{Op: Edited, Path: cmp.Or(file.From, file.Path), Traced: &trace.Files[i]}
		switch {
		case !file.Before.Exists():
			change.Op = Wrote
			r.made(change.Path)
		case !file.After.Exists():
			change.Op = Removed
		}
		r.found(change.Path)
		if change.Own = r.own(change.Path); change.Own && file.From != "" {
			r.made(file.Path)
		}
		r.step.Changes = append(r.step.Changes, change)
	}
}

// add notes a change that a command spells out.
func (r *reading) add(change Change) {
	switch {
	case strings.HasPrefix(change.Path, "/dev/") || change.Op != Wrote && r.missing(change.Path):
		return
	case change.Op == Wrote:
		r.made(change.Path)
	case change.Op == Edited:
		r.found(change.Path)
	}
	change.Own = r.own(change.Path) || change.Op == Removed && r.likelyOwn(change.Path)
	r.step.Changes = append(r.step.Changes, change)
}

// disownIfNothingGiven handles a recording that started with no project: its
// steps then brought the project in, and what they made is not theirs to discard.
func disownIfNothingGiven(r sessions.Reader, workspace string, steps []sessions.Step, all []Step) error {
	if !steps[0].HasFiles || workspace == "" {
		return nil
	}
	given, err := tree.Open(r, steps[0].Tree).List(workspace)
	if err != nil || len(given) > 0 {
		return err
	}
	for _, step := range all {
		for _, change := range step.Changes {
			if !change.Own && strings.HasPrefix(change.Path, workspace+"/") {
				return nil // the image had the project
			}
		}
	}
	for _, step := range all {
		for i := range step.Changes {
			step.Changes[i].Own = false
		}
	}
	return nil
}
