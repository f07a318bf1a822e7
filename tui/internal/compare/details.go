package compare

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// filesPane lists the files that differ after the selected row.
type filesPane struct {
	*files.Changes
	*Screen
	// total shows every difference so far, rather than those that the row's steps made.
	total   bool
	loading ui.Memo
	leftOut string
}

func (p *filesPane) load() {
	result, total := p.result, p.total
	steps, row := p.steps.selected()
	if result == nil || !p.loading.Stale([...]any{result, row, total}) {
		return
	}
	ui.Start(p.env.Loop, &p.loading.Task, "", func(ctx context.Context) (diffview.State, error) {
		switch {
		case row == diffview.None:
			return result.Files, nil
		case total:
			return result.StateAfter(ctx, row)
		}
		return result.StepFiles(ctx, row)
	}, func(state diffview.State, err error) {
		set := changeSet(state)
		at := after(result, row)
		set.At, set.B, set.Span, set.Empty = at[0], at[1], "A → B", "No files differ"
		switch {
		case err != nil:
			set.Empty = err.Error()
		case !state.Known || filesUnknown(steps.A) || filesUnknown(steps.B):
			set.Empty = fmt.Sprintf("Unknown: a transcript does not show what a command did to files. %s or %s opens a run, and %s there reruns it.", keys.OpenA, keys.OpenB, keys.Rerun)
		case !total:
			set.Empty = "These steps made no files differ"
		}
		p.leftOut = state.LeftOut.String()
		p.Show(set)
	})
}

func filesUnknown(step *sessions.Step) bool {
	return step != nil && provenance.FilesUnknown(step.Record)
}

func changeSet(state diffview.State) files.ChangeSet {
	set := files.ChangeSet{Files: make([]sessions.FileChange, len(state.Changes))}
	for i, change := range state.Changes {
		set.Files[i] = sessions.FileChange{Path: change.Path, Before: change.A, After: change.B}
	}
	set.Label = func(file *sessions.FileChange) string {
		i := sort.Search(len(state.Changes)-1, func(i int) bool { return tree.Compare(state.Changes[i].Path, file.Path) >= 0 })
		return state.Changes[i].Label()
	}
	return set
}

// Draw implements ui.Pane.
func (p *filesPane) Draw(width, height int, focused bool) ui.Box {
	p.load()
	t, box := p.env.Theme, p.Changes.Draw(width, height, focused)
	if box.Note = t.Muted.Paint("this step"); p.total {
		box.Note = t.Muted.Paint("in total")
	}
	if p.leftOut != "" {
		box.Foot = t.Muted.Paint("left out: " + p.leftOut)
	}
	t.Waiting(&box, &p.loading.Task)
	return box
}

// Actions implements ui.Pane.
func (p *filesPane) Actions() []ui.Action {
	return slices.Concat(p.Changes.Actions(), ui.Drives(p.viewer), p.viewer.Shared())
}

// outputPane compares what the selected row's steps ran and printed.
type outputPane struct {
	*ui.Text
	*Screen
	loading ui.Memo
	width   int
	// diffs are what the pane shows, for copying.
	diffs []*textdiff.Diff
	doc   ui.Stack
}

func (p *outputPane) load(width int) {
	p.width = width
	result, layout := p.result, p.layout.For(width)
	steps, row := p.steps.selected()
	if row == diffview.None || !p.loading.Stale([...]any{result, row, layout}) {
		return
	}
	var diffs []*textdiff.Diff
	ui.Start(p.env.Loop, &p.loading.Task, "", func(ctx context.Context) (ui.Document, error) {
		command, err := result.CommandDiff(ctx, row)
		if err != nil {
			return nil, err
		}
		output, err := result.OutputDiff(ctx, row)
		if err != nil {
			return nil, err
		}
		heading := "output"
		if len(output.Lines) == 0 && !output.Summarised {
			heading = "no output"
		}
		output.Notes = slices.Insert(output.Notes, 0, heading)
		diffs = append(diffs, command, output)
		return preview.NewDiff(p.env.Theme, whole(command, layout), whole(output, layout)), nil
	}, func(doc ui.Document, err error) {
		if err != nil {
			doc = ui.Message(p.env.Theme.Bad, err.Error())
		}
		p.diffs, p.doc = diffs, ui.Stack{newReasoning(p.env.Theme, steps, func() bool { return p.frame.Focused() == p }), doc}
		p.Show(p.doc)
	})
}

// addFlags puts the flags of a row's steps at the top. They may be found after the rest has loaded.
func (p *outputPane) addFlags(row diffview.Row) {
	var flags ui.Lines
	for side, step := range [...]*sessions.Step{row.A, row.B} {
		if step == nil {
			continue
		}
		for _, line := range p.env.FlagLines(p.sessionID(side), step) {
			line.Gutter = p.env.Theme.Note.And(ui.Bold).Paint("AB"[side:side+1]) + " " + line.Gutter
			flags = append(flags, line)
		}
	}
	if p.Len() != len(flags)+p.doc.Len() {
		p.Update(ui.Stack{flags, p.doc})
	}
}

// whole lays a diff out, but does not fold away one that has no changes.
func whole(diff *textdiff.Diff, layout textdiff.Layout) *textdiff.View {
	if diff.Added+diff.Deleted == 0 {
		layout.Context = textdiff.WholeText
	}
	return textdiff.NewView(diff, layout)
}

// Draw implements ui.Pane.
func (p *outputPane) Draw(width, height int, _ bool) ui.Box {
	p.load(width)
	box := ui.Box{Title: "Command and output"}
	if row, index := p.steps.selected(); index != diffview.None {
		box.Note = p.env.Theme.Muted.Paint(map[diffview.Status]string{
			diffview.Same: "the same", diffview.OtherResult: "another result", diffview.OtherCommand: "another command",
			diffview.OnlyA: "only in A", diffview.OnlyB: "only in B",
		}[row.Status])
		p.addFlags(row)
	}
	p.Fill(&box, width, height)
	p.env.Theme.Waiting(&box, &p.loading.Task)
	return box
}

// Actions implements ui.Pane.
func (p *outputPane) Actions() []ui.Action {
	copyDiff := ui.On(keys.Copy, func() {
		var text strings.Builder
		for i, diff := range p.diffs {
			if hunks := diff.Unified(); hunks != "" {
				fmt.Fprintf(&text, "--- A/%[1]s\n+++ B/%[1]s\n%s", [...]string{"command", "output"}[i], hunks)
			}
		}
		if text.Len() == 0 {
			p.env.Refuse("The commands and their output do not differ")
			return
		}
		p.env.Copy(ui.TextExport("the diff", "", text.String()))
	})
	return slices.Concat(p.Text.Actions(), p.layout.Actions(p.env.Desk, p.width), []ui.Action{copyDiff})
}
