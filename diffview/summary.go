package diffview

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// quoteWidth is how much of a command a sentence quotes.
const quoteWidth = 48

// Summary says in sentences how the runs differ, starting with what matters most.
// The first can stand alone. All are safe for a terminal.
func (c *Comparison) Summary() []string {
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	told := None
	// The first divergence goes first only where it is itself the edit that matters.
	if c.Files.Known && len(c.findings) > 0 && c.findings[0].about == "edits" {
		told = c.findings[0].row
	}
	for i, f := range c.findings {
		if i == 0 && told != None && told == c.FirstDivergence {
			f.sentence = "First divergence: " + c.explain(told) + "."
		}
		say("%s", f.sentence)
	}
	switch {
	case told != None && told == c.FirstDivergence:
	case c.FirstDivergence != None:
		say("First divergence: %s.", c.explain(c.FirstDivergence))
	case len(c.Files.Changes) > 0:
		say("The steps match, but the runs differ in %s.", termtext.Count(len(c.Files.Changes), "file"))
	case c.Files.Known:
		say("No divergence: the steps, their results and the files match.")
	default:
		say("No divergence: the steps and their results match.")
	}
	if c.FirstCommand != None && c.FirstCommand != c.FirstDivergence && c.FirstCommand != told {
		say("First different command: %s.", c.explain(c.FirstCommand))
	}
	if c.FirstResult != None && c.FirstResult != c.FirstDivergence && c.FirstResult != c.FirstCommand && c.FirstResult != told {
		say("First different result: %s.", c.explain(c.FirstResult))
	}
	switch {
	case !c.Files.Known:
		say("Files are not compared: %s.", c.withoutFiles())
	case len(c.Start.Changes) > 0:
		say("The files differ from the start.")
	case c.FirstFiles != None && len(c.Files.Changes) == 0:
		say("The files first differ after %s, and match again by the end.", c.Rows[c.FirstFiles].Where())
	case c.FirstFiles != None:
		say("The files first differ after %s.", c.Rows[c.FirstFiles].Where())
	}
	if a, b := c.A.Session.Config, c.B.Session.Config; c.Files.Known && a.Image != b.Image {
		say("The images differ (%s and %s): only files that a run wrote are compared.", termtext.Line(a.Image), termtext.Line(b.Image))
	}
	return sentences
}

func (c *Comparison) withoutFiles() string {
	switch {
	case c.A.Step.HasFiles:
		return "B has none recorded"
	case c.B.Step.HasFiles:
		return "A has none recorded"
	}
	return "neither run has any recorded"
}

// LeftOut counts all that the comparison does not show. It is empty if that is nothing.
func (c *Comparison) LeftOut() string {
	var parts []string
	if n := c.noisySteps(); n > 0 {
		parts = append(parts, "noise in "+termtext.Count(n, "step"))
	}
	if files := c.Files.LeftOut.String(); files != "" {
		parts = append(parts, files)
	}
	return strings.Join(parts, ", ")
}

func (c *Comparison) noisySteps() (count int) {
	for _, row := range c.Rows {
		if row.Noisy {
			count++
		}
	}
	return count
}

// Where names a row by its steps, such as "step 8" or "A's step 3 and B's step 5".
func (r Row) Where() string {
	switch {
	case r.B == nil:
		return fmt.Sprintf("A's step %d", r.A.Number)
	case r.A == nil:
		return fmt.Sprintf("B's step %d", r.B.Number)
	case r.A.Number == r.B.Number:
		return fmt.Sprintf("step %d", r.A.Number)
	}
	return fmt.Sprintf("A's step %d and B's step %d", r.A.Number, r.B.Number)
}

func (c *Comparison) explain(index int) string {
	r := c.Rows[index]
	var what string
	switch r.Status {
	case OnlyA:
		what = "only A ran " + quote(r.A.Command)
	case OnlyB:
		what = "only B ran " + quote(r.B.Command)
	case OtherCommand:
		a, b := Contrast(r.A.Command, r.B.Command, quoteWidth)
		what = "A ran " + quote(a) + r.exit(r.A) + " and B ran " + quote(b) + r.exit(r.B)
	default:
		what = quote(r.A.Command) + " " + r.otherResult()
	}
	return "at " + r.Where() + ", " + what
}

func (r Row) exit(step *sessions.Step) string {
	if !r.OtherExit {
		return ""
	}
	return " (" + ending(step) + ")"
}

func ending(step *sessions.Step) string {
	if exit := Exit(step.Record); exit != "" {
		return exit
	}
	return "no error"
}

func (r Row) otherResult() string {
	switch {
	case r.OtherExit:
		return "ended differently (A: " + ending(r.A) + ", B: " + ending(r.B) + ")"
	case r.OtherOutput && r.OtherFiles:
		return "gave different output and files"
	case r.OtherOutput:
		return "gave different output"
	}
	return "left different files"
}

func quote(command string) string { return "`" + termtext.Fit(OneLine(command), quoteWidth) + "`" }

// OneLine returns the start of a command as one line that is safe for a terminal.
func OneLine(command string) string {
	const enough = 1024
	command = strings.TrimSpace(command)
	if len(command) > enough {
		command = strings.ToValidUTF8(command[:enough], "") + "…"
	}
	return termtext.Line(command)
}

// Contrast drops as much of two commands' common start as would keep their
// first difference from showing within width cells.
func Contrast(a, b string, width int) (string, string) {
	common := 0
	for common < min(len(a), len(b)) && a[common] == b[common] {
		common++
	}
	if a == b || common < width*2/3 || max(len(a), len(b)) <= width {
		return a, b
	}
	from := common - width/3
	if line := strings.LastIndexByte(a[:common], '\n'); line >= common-width/2 {
		from = line + 1
	}
	for from > 0 && from < len(a) && !utf8.RuneStart(a[from]) {
		from--
	}
	return "…" + a[from:], "…" + b[from:]
}
