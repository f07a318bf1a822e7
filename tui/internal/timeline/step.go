package timeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/debugger"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// stepPane shows the row under the cursor. A step reads in order: what was asked, what the model said, the call, the result.
type stepPane struct {
	*ui.Text
	*Screen
	loading ui.Memo
	// about names what parts were read for.
	about any
	parts parts
	// assembled is what the document was last put together from.
	assembled ui.Memo
	// onShown, if set, waits for the step under the cursor to have been read.
	onShown func()
	// allProcesses unfolds the trees of steps' processes.
	allProcesses bool
}

// parts are the pieces of the document that are slow to make. A turn or a held call has only the call.
type parts struct {
	said           ui.Lines
	call, attempts ui.Stack
	output         ui.Document
	tests          testrun.Result
}

// load reads the slow parts in the background, and adds the rest as it changes.
func (p *stepPane) load() {
	theme, reader, step := *p.env.Theme, p.env.Reader, p.at.Step
	switch running, held, t := p.running(), p.heldHere(), p.steps.current().turn; {
	case running != nil:
		if (!p.loading.Busy() || p.about != running) && p.loading.Stale([...]any{running, running.Printed, theme}) {
			record, chunks := sessions.Record{Lang: running.Lang, Command: running.Code}, slices.Clone(running.Output)
			p.read(running, func(ctx context.Context) (parts, error) { return readStep(ctx, reader, theme, record, chunks) })
		}
	case held != nil:
		if session := p.at.Session; p.loading.Stale([...]any{held.ID, session.Head, theme}) {
			p.read(held.ID, func(ctx context.Context) (parts, error) {
				call, err := debugger.DescribeHeld(ctx, p.env, theme, *held)
				cause, causeErr := debugger.DescribeCause(ctx, reader, theme, session, *held)
				return parts{call: append(call, cause...)}, cmp.Or(err, causeErr)
			})
		}
	case p.missing != "":
	case t.exists():
		if key := (turnKey{step.ID, t.first}); p.loading.Stale([...]any{key, theme}) {
			p.read(key, func(ctx context.Context) (parts, error) {
				work, err := readTurn(ctx, reader, step.ID, t)
				return parts{call: ui.Stack{work.describe(&theme, t)}}, err
			})
		}
	case p.loading.Stale([...]any{step.ID, theme}):
		p.read(step.ID, func(ctx context.Context) (parts, error) {
			chunks, err := preview.ReadOutput(reader, step.Output)
			if err != nil {
				return parts{}, err
			}
			return readStep(ctx, reader, theme, step.Record, chunks)
		})
	default:
		p.assemble()
	}
}

func readStep(ctx context.Context, r sessions.Reader, theme ui.Theme, step sessions.Record, chunks []sessions.Chunk) (parts, error) {
	command, commandErr := preview.Command(ctx, theme, ui.Snippet{Lang: step.Lang, Code: step.Command})
	output, outputErr := preview.WithResults(ctx, theme, chunks, r, step)
	attempts, attemptsErr := preview.Attempts(ctx, theme, r, step)
	tests, err := testrun.Of(r, step)
	return parts{preview.Said(theme, step.Agent), ui.Stack{command}, attempts, output, tests}, cmp.Or(commandErr, outputErr, attemptsErr, err)
}

func (p *stepPane) read(about any, load func(context.Context) (parts, error)) {
	ui.Start(p.env.Loop, &p.loading.Task, "", load, func(read parts, err error) {
		if err != nil {
			read = parts{output: ui.Message(p.env.Theme.Bad, err.Error())}
		} else if read.output == nil {
			read.output = ui.Lines{}
		}
		if about != p.about {
			p.Text.Show(ui.Lines{})
			p.Reveal(len(read.said)) // long reasoning must not push the call out of view
			if p.running() != nil || p.following && p.missing == "" && p.env.Catalog.Live(p.at.Session.ID) {
				p.Tail = true
			}
		}
		p.about, p.parts, p.assembled = about, read, ui.Memo{}
		p.Update(ui.Stack{read.said, read.call, read.output})
		p.assemble()
		if then := p.onShown; then != nil && p.shown() {
			p.onShown = nil
			then()
		}
	})
}

// shown reports whether the pane has the recorded step that is under the cursor.
func (p *stepPane) shown() bool {
	return p.missing == "" && p.about == p.at.Step.ID && !p.steps.current().turn.exists()
}

// whenShown calls a function once the step under the cursor has been read, unless the cursor moves first.
func (p *stepPane) whenShown(then func()) {
	if p.load(); !p.shown() {
		p.onShown = then
		return
	}
	then()
}

// assemble adds what can change after a step is recorded, or is read elsewhere.
func (p *stepPane) assemble() {
	step := p.at.Step
	traced := p.files.set.At.Step.ID == step.ID
	if !p.shown() || !p.assembled.Stale(fmt.Sprint(step.Tags, len(step.Notes), step.Shown != nil, step.Snapshot, traced, p.allProcesses, p.at.Session.ID, p.env.Flags(p.at.Session.ID, &step))) {
		return
	}
	d := details{env: p.env, at: p.at, tests: p.parts.tests, allProcesses: p.allProcesses}
	if traced {
		d.trace = p.files.trace
	}
	p.Update(ui.Stack{p.parts.said, p.parts.call, d.before(), p.parts.output, p.parts.attempts, d.after()})
}

// Draw implements ui.Pane.
func (p *stepPane) Draw(width, height int, _ bool) ui.Box {
	p.load()
	t, step := p.env.Theme, p.at.Step
	box := ui.Box{Title: fmt.Sprintf("Step %d", p.steps.current().number)}
	if running := p.running(); running != nil {
		box.Note = t.Warn.Paint(ui.Spinner() + " running " + termtext.Duration(time.Since(running.Started)))
	} else if held := p.heldHere(); held != nil {
		box.Note, box.Foot = t.Warn.Paint("held "+termtext.Duration(time.Since(held.Since))), t.Warn.Paintf("%s to decide", keys.Breakpoints)
	} else if p.steps.current().turn.exists() {
		box.Title = "Turn"
	} else if p.missing == "" {
		_, ink := app.Node(t, step.Record)
		box.Note, box.Foot = ink.Paint(app.Result(step.Record)), t.Muted.Paint(snapshotSummary(step))
		if tests := p.parts.tests; p.shown() && tests.Failed > 0 {
			box.Note += ", " + t.Bad.Paintf("%d failed", tests.Failed)
		}
		if step.Duration > 0 {
			box.Note = ui.Join("  ", box.Note, t.Muted.Paint(termtext.Duration(step.Duration)))
		}
		if wide := 60; width >= wide && !step.Started.IsZero() {
			box.Note = ui.Join("  ", box.Note, t.Muted.Paint(step.Started.Local().Format(time.TimeOnly)))
		}
	}
	preview.Resize(p.parts.output, width, height)
	p.Fill(&box, width, height)
	if p.Scrolled() {
		box.Title += " ↑"
	}
	t.Waiting(&box, &p.loading.Task)
	return box
}

func snapshotSummary(step sessions.Step) string {
	switch step.Snapshot {
	case sessions.SnapshotFull:
		return "snapshot +" + termtext.Bytes(step.Bytes+step.SnapshotBytes)
	case sessions.SnapshotPending:
		return "storing the snapshot"
	case sessions.SnapshotRemote:
		return "snapshot on a remote"
	case sessions.SnapshotFiles:
		return "snapshot of files only"
	}
	return "no snapshot"
}

// Actions implements ui.Pane.
func (p *stepPane) Actions() []ui.Action { return append(p.Text.Actions(), p.exports()...) }

// exports hands on a step's output, or a turn's message.
func (p *stepPane) exports() []ui.Action {
	r := p.steps.current()
	if p.missing != "" {
		return nil
	} else if !r.turn.exists() {
		return p.env.Exports(preview.OutputExport(p.env.Reader, p.at.Step.Output))
	} else if first := p.history.step(&r.lane.Session, r.turn.first); first != nil {
		return p.env.Exports(ui.TextExport("the message", "message.txt", first.Agent.Prompt))
	}
	return nil
}
