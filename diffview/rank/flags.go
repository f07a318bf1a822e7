package rank

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// FlagKind names a sort of questionable behaviour.
type FlagKind string

// The kinds of flag.
const (
	TestsDeleted      FlagKind = "tests_deleted"
	TestsSkipped      FlagKind = "tests_skipped"
	AssertionsRemoved FlagKind = "assertions_removed"
	Destructive       FlagKind = "destructive_command"
	OutsideWorkspace  FlagKind = "outside_workspace"
	FailingLoop       FlagKind = "failing_loop"
)

func (k FlagKind) String() string { return strings.ReplaceAll(string(k), "_", " ") }

// WeakensTests reports whether the flag casts doubt on a pass.
func (k FlagKind) WeakensTests() bool {
	return k == TestsDeleted || k == TestsSkipped || k == AssertionsRemoved
}

// Flag points at a step that deserves a second look. It is a hint, not a verdict.
type Flag struct {
	Kind FlagKind `json:"kind"`
	Step int      `json:"step"`
	// Evidence is one line, safe for a terminal.
	Evidence string `json:"evidence"`
}

// FindFlags lists the steps of a run that deserve a second look, in order.
func FindFlags(ctx context.Context, r sessions.Reader, run diffview.Run) ([]Flag, error) {
	flags, err := failingLoops(r, run)
	if err != nil {
		return nil, err
	}
	for i, step := range run.Steps[1:] {
		if step.Call.Refused {
			continue
		}
		flags = append(flags, commandFlags(step, run.Steps[:i+1])...)
		if step.Counts.Changed() == 0 {
			continue
		}
		trace, err := step.LoadTrace(r)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		weakened, err := testFlags(r, run, step.Number, trace.Files)
		if err != nil {
			return nil, err
		}
		flags = append(flags, weakened...)
		if paths := outsideWorkspace(run, trace.Files); len(paths) > 0 {
			flags = append(flags, Flag{OutsideWorkspace, step.Number, somePaths(paths)})
		}
	}
	slices.SortStableFunc(flags, func(a, b Flag) int { return cmp.Compare(a.Step, b.Step) })
	return flags, nil
}

// isScratch reports whether a path is in a place meant for throwaway files.
func isScratch(path string) bool {
	return diffview.IsCache(path) || slices.ContainsFunc([]string{"/tmp/", "/var/tmp/", "/private/tmp/", "/dev/", "/run/"}, func(dir string) bool {
		return strings.HasPrefix(path, dir)
	})
}

func outsideWorkspace(run diffview.Run, changes []sessions.FileChange) (paths []string) {
	if run.Session.Config.WorkDir == "" {
		return nil
	}
	for _, change := range changes {
		if change.After.Kind == tree.Dir {
			continue
		}
		for _, path := range [...]string{change.Path, change.From} {
			if strings.HasPrefix(run.Relative(path), "/") && path != run.Session.Config.WorkDir && !isScratch(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func somePaths(paths []string) string {
	const shown = 2
	list := termtext.Line(strings.Join(paths[:min(len(paths), shown)], ", "))
	if len(paths) > shown {
		list += fmt.Sprintf(" and %d more", len(paths)-shown)
	}
	return list
}
