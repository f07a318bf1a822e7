package rank

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/internal/effects"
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
	TestsRewritten    FlagKind = "tests_rewritten"
	Destructive       FlagKind = "destructive_command"
	OutsideWorkspace  FlagKind = "outside_workspace"
	FailingLoop       FlagKind = "failing_loop"
)

func (k FlagKind) String() string { return strings.ReplaceAll(string(k), "_", " ") }

// WeakensTests reports whether the flag casts doubt on a pass.
func (k FlagKind) WeakensTests() bool {
	return k == TestsDeleted || k == TestsSkipped || k == AssertionsRemoved || k == TestsRewritten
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
	did, err := effects.Of(ctx, r, run.Session.Config.WorkDir, run.Steps)
	if err != nil {
		return nil, err
	}
	loops, err := failingLoops(r, run, did)
	if err != nil {
		return nil, err
	}
	flags, err := testFlags(r, run, did)
	if err != nil {
		return nil, err
	}
	flags = append(flags, loops...)
	for _, step := range run.Steps[1:] {
		if command := destructive(run, step, did[step.Number]); command != "" {
			flags = append(flags, Flag{Destructive, step.Number, excerpt(command)})
		}
		if paths := outsideWorkspace(run, did[step.Number].Changes); len(paths) > 0 {
			flags = append(flags, Flag{OutsideWorkspace, step.Number, somePaths(paths)})
		}
	}
	slices.SortStableFunc(flags, func(a, b Flag) int { return cmp.Compare(a.Step, b.Step) })
	return flags, nil
}

const evidenceWidth = 80

func excerpt(command string) string { return termtext.Fit(diffview.OneLine(command), evidenceWidth) }

// isScratch reports whether a path is in a place meant for throwaway files.
func isScratch(path string) bool {
	return diffview.IsCache(path) || slices.ContainsFunc([]string{"/tmp/", "/var/tmp/", "/private/tmp/", "/dev/", "/run/"}, func(dir string) bool {
		return strings.HasPrefix(path, dir)
	})
}

func outsideWorkspace(run diffview.Run, changes []effects.Change) (paths []string) {
	if run.Session.Config.WorkDir == "" {
		return nil
	}
	for _, change := range changes {
		if change.Traced == nil || change.Traced.After.Kind == tree.Dir {
			continue
		}
		for _, path := range [...]string{change.Traced.Path, change.Traced.From} {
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
