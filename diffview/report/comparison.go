package report

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
)

// maxDetailRows is how much of one diff a report shows unless it is Full.
const maxDetailRows = 500

var statusStyles = map[diffview.Status]string{
	diffview.Same: faint, diffview.OtherResult: magenta, diffview.OtherCommand: yellow, diffview.OnlyA: red, diffview.OnlyB: green,
}

// Comparison writes two runs, where they diverged, their aligned steps, the
// files that differ, and the differences themselves.
func Comparison(ctx context.Context, w io.Writer, c *diffview.Comparison, options Options) error {
	p := newPrinter(w, options)
	p.header(c)
	commandWidth := p.steps(c)
	files := outlineFiles(c, p.Full)
	if err := p.files(ctx, c, files); err != nil {
		return err
	}
	if !p.Stat {
		for _, detail := range outlineDetails(c, files, commandWidth) {
			// Flushing as it goes fills a pager early, and stops when that quits.
			if err := p.Flush(); err != nil {
				return err
			}
			if err := p.detail(ctx, detail); err != nil {
				return err
			}
		}
	}
	return p.Flush()
}

func (p *printer) header(c *diffview.Comparison) {
	var rows [][]string
	for side, run := range [...]diffview.Run{c.A, c.B} {
		outcome := run.Outcome()
		rows = append(rows, []string{
			p.paint(bold, "AB"[side:side+1]), p.paint(bold, runName(run)), termtext.Count(run.Step.Number, "step"),
			duration(run.Duration()), p.paint(resultStyles[outcome.Result], outcome.String()),
		})
	}
	p.table("", "llrrl", rows)
	p.line("")
	style := bold
	for _, sentence := range c.Summary() {
		p.prose(style, sentence)
		style = ""
	}
	if leftOut := c.LeftOut(); leftOut != "" {
		if counts := c.Files.LeftOut; counts.Ignored+counts.OutsidePaths == 0 {
			leftOut += " (--strict counts them)"
		}
		p.prose(faint, "Left out: "+leftOut+".")
	}
}

// steps draws the aligned steps, and returns the width that a command is sure to have.
func (p *printer) steps(c *diffview.Comparison) int {
	const effectWidth, middle = 11, len(" == ")
	digits := len(strconv.Itoa(max(c.A.Step.Number, c.B.Step.Number)))
	items := outlineSteps(c, p.Full)
	needed := 20
	for _, item := range items {
		for _, step := range [...]*sessions.Step{item.A, item.B} {
			if step != nil {
				needed = max(needed, termtext.Width(diffview.OneLine(step.Command)))
			}
		}
	}
	half := min((p.columns()-middle-2)/2, digits+1+needed+effectWidth)
	room := half - digits - 1
	if len(items) == 0 {
		return room
	}

	p.line("")
	p.line(p.paint(bold, "  "+termtext.Pad("A "+runName(c.A), half+middle-1)+" "+termtext.Fit("B "+runName(c.B), half)))
	for _, item := range items {
		if item.Note != "" {
			p.line(p.paint(faint, "  "+item.Note))
			continue
		}
		cells := p.stepCells(item.Row, digits, room)
		mark := "  "
		switch item.Index {
		case c.FirstDivergence:
			mark = p.paint(bold, "* ")
		case c.Lead:
			mark = p.paint(bold, "! ")
		}
		p.line(mark + termtext.Pad(cells[0], half) + " " + p.paint(statusStyles[item.Status], termtext.Pad(item.Status.Symbol(), 2)) + " " + cells[1])
	}
	if c.FirstDivergence != diffview.None {
		marks := "  * first"
		if c.Lead != c.FirstDivergence {
			marks += "  ! matters most"
		}
		p.prose(faint, marks+"  == same  != other command  ~ other result  < only A  > only B")
	}
	return room - effectWidth
}

func (p *printer) stepCells(row diffview.Row, digits, room int) (cells [2]string) {
	for side, step := range [...]*sessions.Step{row.A, row.B} {
		if step == nil {
			continue
		}
		note, noteStyle := effect(step, row.OtherExit), faint
		if step.Failed() {
			noteStyle = red
		}
		if note != "" {
			note = " " + termtext.Fit(note, room/2)
		}
		style := ""
		if row.Status == diffview.Same {
			style = faint
		}
		text := termtext.Pad(commands(row, room-8)[side], room-termtext.Width(note))
		cells[side] = p.paint(faint, fmt.Sprintf("%*d ", digits, step.Number)) + p.paint(style, text) + p.paint(noteStyle, note)
	}
	return cells
}

// commands returns a row's commands as safe lines, whose difference shows within width.
func commands(row diffview.Row, width int) [2]string {
	var a, b string
	if row.A != nil {
		a = row.A.Command
	}
	if row.B != nil {
		b = row.B.Command
	}
	if row.Status == diffview.OtherCommand {
		a, b = diffview.Contrast(a, b, width)
	}
	return [2]string{diffview.OneLine(a), diffview.OneLine(b)}
}

func (p *printer) files(ctx context.Context, c *diffview.Comparison, files []fileItem) error {
	if len(files) == 0 {
		return nil
	}
	var rows [][]string
	for _, file := range files {
		size, err := file.size(ctx, c)
		if err != nil {
			return err
		}
		style := yellow
		if !file.B.Exists() {
			style = red
		} else if !file.A.Exists() {
			style = green
		}
		rows = append(rows, []string{p.paint(style, file.Label()), file.Name, p.paint(faint, size)})
	}
	p.heading("Files that differ: " + strconv.Itoa(len(c.Files.Changes)))
	p.table("  ", "lll", rows)
	return nil
}

func (p *printer) detail(ctx context.Context, detail detail) error {
	d, err := detail.load(ctx)
	if err != nil || isEmpty(d) {
		return err
	}
	view := textdiff.NewView(d, p.Layout)
	window := textdiff.Window{Height: view.Len(), Wrap: true, Theme: p.Theme}
	if p.SideBySide || p.Width > 0 {
		window.Width = p.columns()
	}
	if !p.Full {
		window.Height = min(window.Height, maxDetailRows)
	}
	p.heading(detail.title)
	for _, line := range view.Render(window) {
		p.line(line)
	}
	if rest := view.Len() - window.Height; rest > 0 {
		p.line(p.paint(faint, "  ... "+termtext.Count(rest, "more row")+" (--full shows them)"))
	}
	return nil
}
