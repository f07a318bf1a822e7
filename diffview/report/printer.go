// Package report writes comparisons and rankings for people to read: as text
// for a terminal, and as one self-contained HTML page.
package report

import (
	"bufio"
	"io"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
)

// Options say how a text report looks.
type Options struct {
	// Width is the terminal's, in cells, or 0 if there is no terminal.
	Width int
	Theme textdiff.Theme
	textdiff.Layout
	// Stat leaves out the contents of files and of output.
	Stat bool
	// Full folds no steps or directories, and cuts no long diff short.
	Full bool
}

const (
	// pipedWidth is the width of whatever has columns, when there is no terminal.
	pipedWidth = 120
	minWidth   = 40
)

// SGR parameters. The basic colours suit light and dark backgrounds alike.
const (
	bold    = "1"
	faint   = "2"
	red     = "31"
	green   = "32"
	yellow  = "33"
	magenta = "35"
)

var resultStyles = map[diffview.Result]string{diffview.Pass: green, diffview.Fail: red, diffview.Unknown: yellow, tasks.Mixed: magenta}

// printer takes text that is already safe, and leaves write errors to Flush.
type printer struct {
	*bufio.Writer
	Options
}

func newPrinter(w io.Writer, options Options) *printer { return &printer{bufio.NewWriter(w), options} }

func (p *printer) columns() int {
	if p.Width == 0 {
		return pipedWidth
	}
	return max(p.Width, minWidth)
}

func (p *printer) paint(style, text string) string {
	if p.Theme == textdiff.Plain || style == "" || text == "" || p.Theme == textdiff.Mono && style != bold && style != faint {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[m"
}

func (p *printer) line(text string) { _, _ = p.WriteString(strings.TrimRight(text, " ") + "\n") }

// prose breaks a line between words to fit a terminal.
func (p *printer) prose(style, text string) {
	var line string
	for word := range strings.SplitAfterSeq(text, " ") {
		if p.Width > 0 && line != "" && termtext.Width(line+word) > p.columns() {
			p.line(p.paint(style, line))
			line = ""
		}
		line += word
	}
	p.line(p.paint(style, line))
}

func (p *printer) heading(text string) {
	p.line("")
	p.line(p.paint(bold, text))
}

// table aligns cells. Each letter of sides says whether a column keeps left or right.
func (p *printer) table(indent, sides string, rows [][]string) {
	const widest = 72 // one very long cell does not push all the rest aside
	widths := make([]int, len(sides))
	for _, row := range rows {
		for i, cell := range row {
			if width := termtext.Width(cell); width <= widest {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			switch padding := strings.Repeat(" ", max(0, widths[i]-termtext.Width(cell))); {
			case cell+padding == "":
			case sides[i] == 'r':
				cells = append(cells, padding+cell)
			default:
				cells = append(cells, cell+padding)
			}
		}
		p.line(indent + strings.Join(cells, "  "))
	}
}
