package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/term"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(file.Fd()) }

func useColour(file *os.File) bool {
	return isTerminal(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// say prints a message. It may quote the guest, so it is made safe.
func (a *app) say(message string) {
	prefix := "stepwind: "
	for line := range strings.SplitSeq(message, "\n") {
		fmt.Fprintln(a.stderr, prefix+termtext.Line(strings.ReplaceAll(line, "\t", "  ")))
		prefix = "  "
	}
}

func (a *app) sayf(format string, args ...any) { a.say(fmt.Sprintf(format, args...)) }

// ask puts a question, and returns the line that answers it.
func (a *app) ask(ctx context.Context, question string) (string, error) {
	fmt.Fprint(a.stderr, question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of input is no answer
		answer <- line
	}()
	select {
	case line := <-answer:
		if !isTerminal(a.stdin) || !strings.HasSuffix(line, "\n") { // no Enter was echoed
			fmt.Fprintln(a.stderr)
		}
		return strings.TrimSpace(line), nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// notices is the listener of a call that has no output of its own.
func (a *app) notices() api.Listener { return api.Listener{Notice: a.say} }

// print writes a result: as JSON if that was asked for, and otherwise as text does.
func (a *app) print(value any, text func(*page)) error {
	if a.json {
		return a.printJSON(value)
	}
	return a.printText(text)
}

// report ends a command that has data only for scripts, and a message for people.
func (a *app) report(value any, format string, args ...any) error {
	if a.json {
		return a.printJSON(value)
	}
	a.sayf(format, args...)
	return nil
}

func (a *app) printJSON(value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON lets DEL and the C1 controls stand as they are, and a terminal would obey them.
	out := bufio.NewWriter(a.stdout)
	for _, r := range encoded.String() {
		if r >= 0x7f && r <= 0x9f {
			fmt.Fprintf(out, `\u%04x`, r)
		} else {
			_, _ = out.WriteRune(r) // Flush reports it
		}
	}
	return out.Flush()
}

func (a *app) printText(text func(*page)) error {
	p := &page{out: bufio.NewWriter(a.stdout), colour: useColour(a.stdout)}
	p.width, _, _ = term.GetSize(a.stdout.Fd()) // zero off a terminal
	text(p)
	return p.out.Flush()
}

// guestWriter passes guest bytes to a pipe or a file as they are, and to a terminal only as text.
func guestWriter(file *os.File) io.WriteCloser {
	if isTerminal(file) {
		return termtext.NewWriter(file, useColour(file))
	}
	return unclosed{file}
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// page is text on its way to standard output. What it is given must already be safe.
type page struct {
	out    *bufio.Writer
	colour bool
	width  int
}

type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (p *page) paint(s style, text string) string {
	if !p.colour || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p.out, format+"\n", args...) }

// table is rows of cells in aligned columns. The last column is cut to fit a terminal.
type table [][]string

func (p *page) headings(names ...string) table {
	for i, name := range names {
		names[i] = p.paint(dim, name)
	}
	return table{names}
}

// lines lays the table out, one line for each row.
func (p *page) lines(rows table) []string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], termtext.Width(cell))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if widths[i] > 0 {
				lines[n] += termtext.Pad(cell, widths[i]) + "  "
			}
		}
		last := row[len(row)-1]
		if p.width > 0 {
			last = termtext.Fit(last, max(p.width-termtext.Width(lines[n]), 20))
		}
		lines[n] = strings.TrimRight(lines[n]+last, " ")
	}
	return lines
}

func (p *page) table(rows table) {
	for _, line := range p.lines(rows) {
		p.linef("%s", line)
	}
}
