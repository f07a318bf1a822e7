package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stepwind/stepwind/diffview/postmortem"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// report is about what the marks select: a stretch of one session, or two
// runs. With no mark it is about the whole session, and the step that is selected.
func (e *Env) report(at sessions.Position) {
	marks := e.marks
	if len(marks) == 1 {
		marks = append(marks, at)
	}
	switch {
	case len(marks) == 0:
		options, about := postmortem.Options{}, "It tells the steps with a note or a tag, or else the last that failed."
		if !at.IsHead() {
			options.Also, about = []int{at.Step.Number}, fmt.Sprintf("It tells step %d, and any step with a note or a tag.", at.Step.Number)
		}
		about += fmt.Sprintf(" For a stretch of steps, mark its start with %s first.", keys.Mark)
		e.offerReport(about, options, at.Session.Name)
	case marks[0].Session.ID == marks[1].Session.ID:
		a, b := marks[0].Step.Number, marks[1].Step.Number
		e.ReportSteps(marks[0].Session, min(a, b), max(a, b))
	default:
		e.ReportComparison(marks[0], marks[1])
	}
}

// ReportSteps offers a report on a stretch of a session.
func (e *Env) ReportSteps(session sessions.Session, first, last int) {
	e.offerReport(fmt.Sprintf("It tells steps %d to %d.", first, last), postmortem.Options{Steps: &postmortem.Range{First: first, Last: last}}, session.Name)
}

// ReportComparison offers a report on two runs.
func (e *Env) ReportComparison(a, b sessions.Position) {
	e.offerReport(fmt.Sprintf("It compares %s with %s.", a, b), postmortem.Options{}, a.String(), b.String())
}

func (e *Env) offerReport(about string, options postmortem.Options, refs ...string) {
	reader := e.Reader
	name, _, _ := strings.Cut(refs[0], "@")
	write := func(page bool, then func(string)) {
		options := options
		options.Timeline = page
		ui.Start(e.Loop, new(ui.Task), "Writing the report", func(ctx context.Context) (_ string, err error) {
			at := make([]sessions.Position, len(refs))
			for i, ref := range refs {
				if at[i], err = sessions.Resolve(reader, ref); err != nil {
					return "", err
				}
			}
			report, err := postmortem.New(ctx, reader, at, options)
			if err != nil {
				return "", err
			}
			if !page {
				return report.Markdown(), nil
			}
			var text bytes.Buffer
			err = report.HTML(&text)
			return text.String(), err
		}, ui.OrFail(e.Loop, then))
	}
	markdown := func(send func(ui.Export)) func() {
		return func() { write(false, func(text string) { send(ui.TextExport("the report", "report.md", text)) }) }
	}
	save := func(file string) error {
		if file = strings.TrimSpace(file); file == "" {
			return errors.New("give a file's name")
		}
		file, err := filepath.Abs(e.ExpandHome(file))
		if err == nil {
			write(!strings.EqualFold(filepath.Ext(file), ".md"), func(text string) { e.saveReport(file, text) })
		}
		return err
	}
	e.Choose("Report on "+name, about+" Secrets are masked.",
		ui.Choice{Key: "y", Label: "copy as Markdown", Do: markdown(e.Copy)},
		ui.Choice{Key: "o", Label: "read it", Do: markdown(e.Page)},
		ui.Choice{Key: "s", Label: "save as a web page", Do: func() {
			e.Ask(ui.Prompt{Title: "Save the report", Help: "One page to browse and search. A name that ends in .md gets Markdown.", Value: name + ".html", Accept: save})
		}})
}

func (e *Env) saveReport(file, text string) {
	write := func() {
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			e.Fail(err)
			return
		}
		e.Say("Wrote " + file)
	}
	if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		write()
		return
	}
	e.Confirm("Save the report", file+" exists.", "replace it", write)
}

// ExpandHome reads a leading ~/ in a path that the user typed, as a shell would.
func (e *Env) ExpandHome(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(e.Getenv("HOME"), rest)
	}
	return name
}
