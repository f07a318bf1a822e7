package preview

import (
	"cmp"
	"context"
	"strings"

	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// MaxProse bounds what is shown of a prompt, reasoning or a note, in bytes.
const MaxProse = 64 << 10

// Said returns what comes before a call: what the user asked, and what the model said.
func Said(theme ui.Theme, agent sessions.Agent) ui.Lines {
	lines := Speech(theme.Accent.And(ui.Bold).Paint("» user"), ui.Bold, agent.Prompt)
	lines.Gap()
	lines = append(lines, Speech(theme.Muted.Paint("reasoning"), ui.Italic, agent.Reasoning)...)
	lines.Gap()
	return lines
}

// Reply returns what the model said at the end of its turn.
func Reply(theme ui.Theme, reply string) ui.Lines {
	return Speech(theme.Muted.Paint("reply"), "", reply)
}

// Speech returns untrusted prose after a label. It has no indent, which would leave little of a narrow pane.
func Speech(label string, ink ui.Ink, text string) (lines ui.Lines) {
	if len(text) > MaxProse {
		text = text[:MaxProse] + "…"
	}
	if lines.Field("", ink, strings.TrimSpace(text)); len(lines) > 0 {
		lines[0].Text = label + " " + lines[0].Text
	}
	return lines
}

// Tests returns the counts of a test run, and the first few names of the tests that failed.
func Tests(theme ui.Theme, tests testrun.Result) (lines ui.Lines) {
	const named = 5
	ink := theme.Good
	if tests.Failed > 0 {
		ink = theme.Bad
	}
	lines.Field(theme.Muted.Paint(tests.Runner+" "), ink, tests.String())
	for _, name := range tests.Failing[:min(len(tests.Failing), named)] {
		lines.Field(theme.Bad.Paint("✗ "), theme.Bad, termtext.Line(name))
	}
	if more := len(tests.Failing) - named; more > 0 {
		lines.Add(theme.Muted.Paintf("  and %d more", more))
	}
	return lines
}

// Attempts returns the diffs that a failed edit tried to make.
func Attempts(ctx context.Context, theme ui.Theme, objects object.Getter, step sessions.Record) (docs ui.Stack, err error) {
	attempts, err := provenance.Attempts(ctx, objects, step)
	for _, attempt := range attempts {
		heading := ui.Message(theme.Warn, "attempted, and not applied: "+termtext.Line(cmp.Or(attempt.Path, "the call as it was sent")))
		docs = append(docs, ui.Lines{{}}, heading, FileDiff(ctx, theme, attempt.Path, attempt.Diff, textdiff.WholeText))
	}
	if len(attempts) > 0 {
		docs = append(docs, ui.Message(theme.Muted, "The line numbers are the edit's own, not the file's."))
	}
	return docs, err
}

// FileDiff returns a unified diff in the colours of a file's language, with so many lines of context.
func FileDiff(ctx context.Context, theme ui.Theme, name string, diff *textdiff.Diff, around int) ui.Document {
	if theme.Colour {
		diff.Highlight(ctx, name)
	}
	return NewDiff(&theme, textdiff.NewView(diff, textdiff.Layout{Context: around}))
}
