package debugger

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// maxText bounds what is drawn of one text, in bytes.
const maxText = 256 << 10

func field(theme *ui.Theme, lines *ui.Lines, name string, ink ui.Ink, text string) {
	if len(text) > maxText {
		text = text[:maxText] + "\n… and " + termtext.Bytes(int64(len(text)-maxText)) + " more"
	}
	lines.Field(theme.Muted.Paint(termtext.Pad(name, 10)), ink, text)
}

// showCall draws the held call as the user has edited it, and the conditions.
func (s *Screen) showCall() {
	t, set := *s.env.Theme, s.set
	var conditions ui.Lines
	for _, condition := range set.Conditions {
		field(&t, &conditions, fmt.Sprint("break ", condition.ID), "", "on "+condition.String())
	}
	if set.Held == nil {
		state := ui.Message(t.Muted, fmt.Sprintf("Calls run freely. %s holds the next one, and %s adds a condition.", keys.Pause, keys.AddCondition))
		if set.Pause != nil {
			state = ui.Message(t.Warn, "Waiting for the agent's next call ("+set.Pause.Reason+").")
		}
		s.call.loading.Cancel()
		s.call.loading, s.call.note = ui.Memo{}, ""
		s.call.Update(ui.Stack{state, ui.Lines{{}}, conditions})
		return
	}
	held, note := *set.Held, ""
	if s.draft != nil && *s.draft != held.Text {
		held, note = edited(held, *s.draft), t.Warn.Paintf("as you edited it: %s runs this", keys.RunHeld)
	}
	if !s.call.loading.Stale([...]any{held.ID, held.Text, s.target().Head, fmt.Sprint(conditions), t}) {
		return
	}
	ui.Start(s.env.Loop, &s.call.loading.Task, "", func(ctx context.Context) (ui.Stack, error) {
		return DescribeHeld(ctx, s.env, t, held)
	}, func(doc ui.Stack, err error) {
		if err != nil {
			doc = append(doc, ui.Message(t.Bad, err.Error()))
		}
		s.call.note, s.shown = note, held.ID
		s.call.Show(append(doc, conditions))
	})
}

// edited returns a held call with another text.
func edited(held api.Held, text string) api.Held {
	switch sessions.Kind(held.Kind) {
	case sessions.KindExec:
		held.Command = text
	case sessions.KindRead:
		held.Command = strings.Replace(held.Command, " "+held.Text, " "+text, 1)
	default: // the command names the file, and not its text
	}
	held.Text = text
	return held
}

// trippingStep returns the step that met a condition, which a reason such as "step 4 failed" names, or else the latest.
func trippingStep(session sessions.Session, reason string) (number int, tripped bool) {
	if _, err := fmt.Sscanf(reason, "step %d", &number); err != nil || number > session.Steps {
		return session.Steps, false
	}
	return number, true
}

// DescribeCause returns the step that got a call held, under a heading, if a step did. It belongs in a task.
func DescribeCause(ctx context.Context, r sessions.Reader, theme ui.Theme, session sessions.Session, held api.Held) (ui.Stack, error) {
	number, tripped := trippingStep(session, held.Reason)
	if !tripped {
		return nil, nil
	}
	at, err := sessions.Resolve(r, session.Ref(number))
	if err != nil {
		return nil, err
	}
	step, err := app.Describe(ctx, r, theme, at)
	heading := ui.Join(": ", fmt.Sprintf("Step %d tripped the breakpoint", number), app.Result(at.Step.Record))
	return ui.Stack{ui.Message(ui.Bold, heading), step}, err
}

// showStep draws the step that tripped a condition, or else the latest. A trial takes its place until that changes.
func (s *Screen) showStep() {
	t, reader, session := *s.env.Theme, s.env.Reader, s.target()
	number, tripped := session.Steps, false
	if pause := s.set.Pause; pause != nil {
		number, tripped = trippingStep(session, pause.Reason)
	}
	if !s.result.loading.Stale([...]any{session.Head, number, tripped, t}) {
		return
	}
	var at sessions.Position
	ui.Start(s.env.Loop, &s.result.loading.Task, "", func(ctx context.Context) (doc ui.Stack, err error) {
		if at, err = sessions.Resolve(reader, session.Ref(number)); err != nil {
			return nil, err
		}
		return app.Describe(ctx, reader, t, at)
	}, func(doc ui.Stack, err error) {
		if err != nil {
			doc = ui.Stack{ui.Message(t.Bad, err.Error())}
		}
		_, ink := app.Node(&t, at.Step.Record)
		s.result.title, s.result.note = fmt.Sprint("Step ", number), ink.Paint(app.Result(at.Step.Record))
		if tripped {
			s.result.title += ", which tripped the breakpoint"
		}
		s.result.Show(doc)
		s.result.Reveal(doc[0].Len()) // the command, after the reasoning
	})
}

// showTrial draws what came of a call on a fork.
func (s *Screen) showTrial(title string, step jsonview.Step) {
	t := s.env.Theme
	var lines ui.Lines
	field(t, &lines, cmp.Or(step.Lang, step.Kind), ui.Bold, step.Command)
	for _, notice := range step.Notices {
		field(t, &lines, "notice", t.Warn, notice)
	}
	lines = append(lines, preview.Tests(*t, testrun.Parse([]byte(step.Stdout+"\n"+step.Stderr)))...)
	trace := step.Trace
	for op, files := range [][]jsonview.File{trace.FilesCreated, trace.FilesModified, trace.FilesDeleted, trace.FilesRenamed} {
		for _, file := range files {
			field(t, &lines, sessions.Op(op).String(), []ui.Ink{t.Good, t.Warn, t.Bad, t.Accent}[op], termtext.Line(ui.Join(" → ", file.From, file.Path)))
		}
	}
	if totals := trace.Totals; totals != nil {
		field(t, &lines, "in all", "", fmt.Sprintf("%d created, %d modified, %d deleted, %d renamed", totals.Created, totals.Modified, totals.Deleted, totals.Renamed))
	}
	for _, process := range trace.ProcessesStarted {
		field(t, &lines, "started", t.Good, process.Command)
	}
	for _, process := range trace.ProcessesEnded {
		field(t, &lines, "ended", t.Bad, process.Command)
	}
	field(t, &lines, "stdout", "", step.Stdout)
	field(t, &lines, "stderr", t.Bad, step.Stderr)
	if step.Diff != "" {
		lines.Gap()
	}
	for _, line := range termtext.Lines([]byte(termtext.Source(step.Diff)), false) {
		lines.Add(map[string]ui.Ink{"+": t.Good, "-": t.Bad, "@": t.Muted}[line[:min(len(line), 1)]].Paint(line))
	}
	s.result.loading.Cancel()
	s.result.title, s.result.note = title, t.Bad.Paint("exit unknown")
	if code := step.ExitCode; code != nil {
		s.result.note = map[bool]ui.Ink{true: t.Good, false: t.Bad}[*code == 0].Paint(fmt.Sprint("exit ", *code))
	}
	s.result.Show(lines)
}
