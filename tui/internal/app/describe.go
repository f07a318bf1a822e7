package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// describedChanges bounds the files that a description has. The timeline has them all.
const describedChanges = 12

// Describe returns a whole step as one document, for screens other than the timeline. It belongs in a task.
func Describe(ctx context.Context, r sessions.Reader, theme ui.Theme, at sessions.Position) (ui.Stack, error) {
	step := at.Step
	if step.Kind == sessions.KindStart {
		return ui.Stack{ui.Message(theme.Muted, "The workspace as it was at the start")}, nil
	}
	command, commandErr := preview.Command(ctx, theme, ui.Snippet{Lang: step.Lang, Code: step.Command})
	trace, traceErr := step.LoadTrace(r)
	tests, testsErr := testrun.Of(r, step.Record)
	attempts, attemptsErr := preview.Attempts(ctx, theme, r, step.Record)
	chunks, err := preview.ReadOutput(r, step.Output)
	if err = cmp.Or(commandErr, traceErr, testsErr, attemptsErr, err); err != nil {
		return nil, err
	}
	var effects ui.Lines
	effect := func(verb, what string) {
		effects.Field(theme.Note.Paint(termtext.Pad(verb, 9)), "", termtext.Line(what))
	}
	var diffs ui.Stack
	all := len(trace.Files)
	changes := slices.DeleteFunc(trace.Files, func(c sessions.FileChange) bool { return diffview.IsCache(c.Path) })
	changes = changes[:min(len(changes), describedChanges)]
	for _, change := range changes {
		name := diffview.Run{Position: at}.Relative(change.Path)
		if effect(change.Op().String(), name); change.After.Kind != tree.Regular {
			continue
		}
		diff, err := textdiff.CompareFiles(ctx, r, change.Before, change.After)
		if err != nil {
			return nil, err
		}
		diffs = append(diffs, ui.Lines{{}}, ui.Message(ui.Bold, termtext.Line(name)), preview.FileDiff(ctx, theme, name, diff, textdiff.DefaultContext))
	}
	if more := all - len(changes); more > 0 {
		effect("", fmt.Sprint("and ", more, " more"))
	}
	for i, running := range []sessions.Running{trace.Started, trace.Ended} {
		for _, process := range running.Processes {
			effect([]string{"started", "ended"}[i], strings.TrimSpace(process.Command))
		}
		for _, port := range running.Ports {
			effect([]string{"opened", "closed"}[i], fmt.Sprintf("port %d/%s", port.Number, port.Protocol))
		}
	}
	said := preview.Said(theme, sessions.Agent{Reasoning: step.Agent.Reasoning})
	return ui.Stack{said, command, preview.Tests(theme, tests), effects, preview.Output(theme, chunks), attempts, diffs}, nil
}
