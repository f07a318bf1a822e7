package app

import (
	"context"

	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Tests returns the test runs that a step printed, once they have been read.
func (e *Env) Tests(step *sessions.Step) testrun.Result {
	if output := step.Output; step.Kind != sessions.KindExec || output.Stdout.Data.Size+output.Stderr.Data.Size == 0 {
		return testrun.Result{}
	}
	reader, record := e.Reader, step.Record
	tests, _ := e.tests.Get(e.Loop, step.ID, func(context.Context) (testrun.Result, error) { return testrun.Of(reader, record) })
	return tests
}

// Node is the function Node, but a test run with failures is a failure whatever its exit code.
func (e *Env) Node(step *sessions.Step) (symbol string, ink ui.Ink) {
	if e.Tests(step).Failed > 0 {
		return "✗", e.Theme.Bad
	}
	return Node(e.Theme, step.Record)
}

// Effects is the function Effects with a test run's counts, which stand beside the exit code and never in its place.
func (e *Env) Effects(step *sessions.Step) string {
	t, tests, effects := e.Theme, e.Tests(step), Effects(e.Theme, step.Record)
	switch {
	case tests.Failed > 0 && step.Failed():
		return effects + t.Bad.Paintf(", %d failed", tests.Failed)
	case tests.Failed > 0 && step.ExitCode != nil:
		return ui.Join(" ", effects, t.Muted.Paint(Result(step.Record)+",")+t.Bad.Paintf(" %d failed", tests.Failed))
	case tests.Failed > 0:
		return ui.Join(" ", effects, t.Bad.Paintf("%d failed", tests.Failed))
	case tests.Passed > 0 && !tests.Partial && !step.Failed():
		return ui.Join(" ", effects, t.Good.Paintf("%d passed", tests.Passed))
	}
	return effects
}
