package cause

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

func (t *Tools) askBlame(at sessions.Position, file string) {
	if file != "" {
		t.blame(at, file)
		return
	}
	t.Env.Ask(ui.Prompt{Title: "Blame at " + at.String(), Help: "A file, absolute or inside the workspace.", Accept: func(name string) error {
		if name = strings.TrimSpace(name); name == "" {
			return errors.New("give a file's path")
		}
		t.blame(at, name)
		return nil
	}})
}

func (t *Tools) blame(at sessions.Position, name string) {
	env := t.Env
	ui.Start(env.Loop, new(ui.Task), "Blaming "+name, func(ctx context.Context) (provenance.Blamed, error) {
		return provenance.Blame(ctx, env.Reader, at, name)
	}, ui.OrFail(env.Loop, func(blamed provenance.Blamed) {
		s := t.newScreen("blame", termtext.Line(files.Relative(blamed.Path, at.Session.Config.WorkDir)+" at "+at.String()))
		s.status = env.Theme.Muted.Paint(termtext.Count(len(blamed.Lines), "line"))
		findings, cursor, latest := make([]finding, len(blamed.Lines)), 0, 0
		for i, line := range blamed.Lines {
			findings[i] = finding{file: line.Path, draw: func(width int) string { return blameRow(env.Theme, at, blamed.Lines, i, width) }}
			if line.Step == nil {
				findings[i].remarks = func(t ui.Theme) ui.Lines { return ui.Message(t.Muted, "No recorded step wrote this line") }
			} else if findings[i].ref = at.Session.Ref(line.Step.Number); line.Step.Number > latest {
				cursor, latest = i, line.Step.Number
			}
		}
		if s.show(findings, cursor); blamed.Notice != "" {
			env.Refuse(blamed.Notice)
		}
	}))
}

// blameRow names a step's command only on the first of a run of its lines.
func blameRow(t *ui.Theme, at sessions.Position, lines []provenance.Line, i, width int) string {
	line, step, command, ink := lines[i], "-", "", t.Muted
	if line.Step != nil {
		if step = strconv.Itoa(line.Step.Number); line.Step.Number > 0 {
			ink = t.Warn
		}
		if i == 0 || lines[i-1].Step != line.Step {
			if command = app.Command(t, line.Step.Record); line.Program != "" {
				command = t.Accent.Paint(termtext.Line(line.Program)) + t.Muted.Paint(" in ") + command
			}
		}
	}
	return ink.Paint(ui.Right(step, len(strconv.Itoa(at.Step.Number)))) + " " + termtext.Pad(command, min(width/4, 32)) + " " +
		t.Muted.Paint(ui.Right(strconv.Itoa(i+1), len(strconv.Itoa(len(lines))))+" │ ") + safe(line.Text)
}

// safe returns untrusted text as one line of a length that is quick to draw.
func safe(text string) string {
	const limit = 1000
	return termtext.Line(strings.ReplaceAll(text[:min(len(text), limit)], "\t", "    "))
}
