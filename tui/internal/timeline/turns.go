package timeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// A lane's turns start folded if it has several, and more steps than this.
const maxUnfoldedSteps = 40

// turn is the steps that follow one message of the user's. The zero turn is none.
type turn struct {
	first, last int
	open        bool
}

func (t turn) exists() bool { return t.first > 0 }

func (t turn) holds(number int) bool { return t.exists() && t.first <= number && number <= t.last }

func (t turn) String() string {
	if t.first == t.last {
		return fmt.Sprint("step ", t.first)
	}
	return fmt.Sprintf("steps %d to %d", t.first, t.last)
}

// turnKey names a turn by its lane and its first step.
type turnKey struct {
	lane  string
	first int
}

func startsTurn(step sessions.Step) bool {
	return step.Number > 0 && step.Agent.Prompt != "" && step.Call.SubAgent == ""
}

// turnsOf lists a lane's own turns, as far as they have been found.
func (p *stepsPane) turnsOf(l *lane) (turns []turn) {
	starts := p.messages.lanes[l.ID].numbers
	for i, first := range starts {
		if first <= l.fork || first > l.Steps { // the lane has changed, and is being scanned again
			continue
		}
		last, key := l.Steps, turnKey{l.ID, first}
		if i+1 < len(starts) {
			last = min(last, starts[i+1]-1)
		}
		if _, seen := p.openTurns[key]; !seen {
			p.openTurns[key] = len(starts) == 1 || l.own() <= maxUnfoldedSteps
		}
		turns = append(turns, turn{first, last, p.openTurns[key]})
	}
	return turns
}

// turnAt returns the turn that a lane's step is in.
func (p *stepsPane) turnAt(l *lane, number int) turn {
	turns := p.turnsOf(l)
	if i := slices.IndexFunc(turns, func(t turn) bool { return t.holds(number) }); i >= 0 {
		return turns[i]
	}
	return turn{}
}

// placeOnTurn puts the cursor on the message that starts at a step, or on the step if none does.
func (p *stepsPane) placeOnTurn(l *lane, first int) {
	i := slices.IndexFunc(p.rows, func(r row) bool { return r.lane == l && r.turn.first == first })
	if i < 0 {
		p.place(l, first, false)
		return
	}
	p.Set(len(p.rows), i)
}

// foldTurns folds or unfolds some of a lane's turns, and leaves the cursor on one.
func (p *stepsPane) foldTurns(l *lane, turns []turn, open bool, cursor turn) {
	for _, t := range turns {
		p.openTurns[turnKey{l.ID, t.first}] = open
	}
	p.layOut()
	p.placeOnTurn(l, cursor.first)
	p.Moved()
}

// toMessage moves to the user's next or previous message.
func (p *stepsPane) toMessage(direction int) {
	for i := p.Cursor() + direction; i >= 0 && i < len(p.rows); i += direction {
		if p.rows[i].turn.exists() {
			p.Select(i)
			return
		}
	}
	p.env.Refuse(fmt.Sprintf("The user sent no %s message", laterOrEarlier(direction)))
}

func (p *stepsPane) turnRow(r row, width int) (left, right string) {
	t := p.env.Theme
	message := ""
	if first := p.history.step(&r.lane.Session, r.turn.first); first != nil {
		message = p.query.Highlight(t.Accent.And(ui.Bold).Paint(ui.Summary(first.Agent.Prompt)), t.Match)
	}
	if r.turn.open {
		return t.Muted.Paint("▾ ") + t.Accent.Paint("» ") + message, ""
	}
	right = ui.Join(" ", p.search.mark(r), p.watch.mark(r))
	if last := p.history.step(&r.lane.Session, r.turn.last); last != nil {
		key, reader := turnKey{last.ID, r.turn.first}, p.env.Reader
		work, _ := p.folded.Get(p.env.Loop, key, func(ctx context.Context) (turnWork, error) {
			work, err := readTurn(ctx, reader, key.lane, r.turn)
			return turnWork{counts: work.counts, failures: work.failures, noted: work.noted}, err
		})
		if work.noted {
			right = ui.Join(" ", right, t.Note.Paint("✎"))
		}
		if right = ui.Join(" ", right, app.Counts(t, work.counts)); len(work.failures) > 0 {
			right = ui.Join(" ", right, t.Bad.Paintf("✗%d", len(work.failures)))
		}
	}
	if width >= roomyRow {
		right += " " + t.Muted.Paint(ui.Right(termtext.Count(r.turn.last-r.turn.first+1, "step"), 9))
	}
	return t.Muted.Paint("▸ ") + t.Accent.Paint("» ") + message, right
}

// turnWork is what the steps of a turn came to.
type turnWork struct {
	prompt, reply string
	// files has each path's change over the whole turn, and counts leaves out the caches among them.
	files        []sessions.FileChange
	counts       sessions.Counts
	filesUnknown bool
	failures     []failure
	noted        bool
}

type failure struct {
	number          int
	command, result string
}

// readTurn sums up a turn on the way to the step head.
func readTurn(ctx context.Context, r sessions.Reader, head string, t turn) (work turnWork, err error) {
	changed := provenance.Net{}
	for step, err := range sessions.Walk(ctx, r, head, t.first, t.last) {
		if err != nil {
			return work, err
		}
		tests, testsErr := testrun.Of(r, step.Record)
		trace, err := step.LoadTrace(r)
		if err = cmp.Or(err, testsErr); err != nil {
			return work, err
		}
		if step.Failed() || tests.Failed > 0 {
			work.failures = append(work.failures, failure{step.Number, app.Command(&ui.Theme{}, step.Record), ui.Join(", ", app.Result(step.Record), tests.String())})
		}
		changed.Add(trace.Files)
		work.prompt, work.reply = cmp.Or(work.prompt, step.Agent.Prompt), step.Agent.Reply
		work.filesUnknown = work.filesUnknown || provenance.FilesUnknown(step.Record)
		work.noted = work.noted || len(step.Notes)+len(step.Tags) > 0
	}
	work.files = changed.Changes()
	work.counts = sessions.Trace{Files: slices.DeleteFunc(slices.Clone(work.files), func(c sessions.FileChange) bool {
		return diffview.IsCache(c.Path) || c.After.Kind == tree.Dir || c.Before.Kind == tree.Dir
	})}.Counts()
	return work, nil
}

// describe returns the user's message, and then what came of it.
func (w turnWork) describe(theme *ui.Theme, t turn) ui.Lines {
	lines := preview.Said(*theme, sessions.Agent{Prompt: w.prompt})
	summary := t.String()
	if changed := w.counts.Changed(); changed > 0 {
		summary += ", " + termtext.Count(changed, "file") + " changed"
	}
	if len(w.failures) > 0 {
		summary += fmt.Sprintf(", %d failed", len(w.failures))
	}
	lines.Field("", theme.Muted, summary)
	for _, f := range w.failures {
		lines.Add(theme.Bad.Paintf("✗ %d ", f.number) + termtext.Fit(f.command, 60) + "  " + theme.Bad.Paint(f.result))
	}
	if w.filesUnknown {
		lines.Field("", theme.Muted, fmt.Sprintf("Its commands may have changed files that the transcript does not show: %s reruns it.", keys.Rerun))
	}
	lines.Gap()
	return append(lines, preview.Reply(*theme, w.reply)...)
}
