package timeline

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// stepPane shows the step under the cursor: its command, its output and all else that is known of it.
type stepPane struct {
	*ui.Text
	*Screen
	loading ui.Memo
	// about names the step that command and output belong to.
	about           string
	command, output ui.Document
	// assembled is what the document was last put together from.
	assembled ui.Memo
}

// load reads the slow parts in the background, and adds the rest as it changes.
func (p *stepPane) load() {
	theme, step, running := *p.env.Theme, p.at.Step, p.running()
	switch {
	case running != nil && (!p.loading.Busy() || p.about != fmt.Sprintf("%p", running)):
		if p.loading.Stale([...]any{running, running.Printed, theme}) {
			chunks := slices.Clone(running.Output)
			p.read(fmt.Sprintf("%p", running), running.Snippet, true, sessions.Record{}, func() ([]sessions.Chunk, error) { return chunks, nil })
		}
	case p.missing == "" && p.loading.Stale([...]any{step.ID, theme}):
		p.read(step.ID, ui.Snippet{Lang: step.Lang, Code: step.Command}, false, step.Record, func() ([]sessions.Chunk, error) {
			return preview.ReadOutput(p.env.Reader, step.Output)
		})
	}
	traced := p.files.set.At.Step.ID == step.ID
	if p.about == step.ID && p.missing == "" &&
		p.assembled.Stale(fmt.Sprint(step.ID, step.Tags, len(step.Notes), step.Shown != nil, step.Snapshot, traced, p.at.Session.ID, theme)) {
		d := details{env: p.env, at: p.at}
		if traced {
			d.trace = p.files.trace
		}
		p.Update(ui.Stack{p.command, d.before(), p.output, d.after()})
	}
}

func (p *stepPane) read(about string, code ui.Snippet, live bool, recorded sessions.Record, chunks func() ([]sessions.Chunk, error)) {
	theme := *p.env.Theme
	ui.Start(p.env.Loop, &p.loading.Task, "", func(ctx context.Context) (docs [2]ui.Document, err error) {
		if docs[0], err = preview.Command(ctx, theme, code); err != nil {
			return docs, err
		}
		output, err := chunks()
		if err == nil {
			docs[1], err = preview.WithResults(ctx, theme, output, p.env.Reader, recorded)
		}
		return docs, err
	}, func(docs [2]ui.Document, err error) {
		if err != nil {
			docs = [2]ui.Document{ui.Lines{}, ui.Message(theme.Bad, err.Error())}
		}
		if about != p.about {
			p.Text.Show(ui.Lines{})
			p.Tail = live || p.following && p.env.Catalog.Live(p.at.Session.ID)
		}
		p.about, p.command, p.output, p.assembled = about, docs[0], docs[1], ui.Memo{}
		p.Update(ui.Stack(docs[:]))
	})
}

// Draw implements ui.Pane.
func (p *stepPane) Draw(width, height int, _ bool) ui.Box {
	p.load()
	t, step := p.env.Theme, p.at.Step
	box := ui.Box{Title: fmt.Sprintf("Step %d", p.steps.current().number)}
	if running := p.running(); running != nil {
		box.Note = t.Warn.Paint(ui.Spinner() + " running " + termtext.Duration(time.Since(running.Started)))
	} else if p.missing == "" {
		_, ink := app.Node(t, step.Record)
		box.Note, box.Foot = ink.Paint(app.Result(step.Record)), t.Muted.Paint(snapshotSummary(step))
		if step.Duration > 0 {
			box.Note = ui.Join("  ", box.Note, t.Muted.Paint(termtext.Duration(step.Duration)))
		}
		if wide := 60; width >= wide && !step.Started.IsZero() {
			box.Note = ui.Join("  ", box.Note, t.Muted.Paint(step.Started.Local().Format(time.TimeOnly)))
		}
	}
	preview.Resize(p.output, width, height)
	p.Fill(&box, width, height)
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
func (p *stepPane) Actions() []ui.Action {
	if p.missing != "" {
		return p.Text.Actions()
	}
	return append(p.Text.Actions(), p.env.Exports(preview.OutputExport(p.env.Reader, p.at.Step.Output))...)
}
