package postmortem

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// MaxMarkdown is what a GitHub issue holds, in bytes.
const MaxMarkdown = 65_000

// Markdown returns the report for an issue. It shortens texts, and then
// leaves out steps, until it fits MaxMarkdown, and says where it has.
func (r *Report) Markdown() string {
	const fewestLines = 6
	for lines, items := 48, 512; ; {
		m := &markdown{lines: lines, items: items}
		m.report(r)
		switch {
		case m.Len() <= MaxMarkdown || items == 0:
			return strings.TrimSuffix(m.String(), "\n")
		case lines > fewestLines:
			lines /= 2
		default:
			items = items * 3 / 4
		}
	}
}

// markdown puts all untrusted text in code, where no link, image, mention or HTML takes effect.
type markdown struct {
	strings.Builder
	// lines bounds an ordinary text, and items a list of steps, notes or diffs.
	lines, items int
}

func (m *markdown) paragraph(format string, args ...any) { fmt.Fprintf(m, format+"\n\n", args...) }

// ticks returns more backticks than text has in a row, and at least so many.
func ticks(text string, least int) string {
	run := 0
	for _, c := range []byte(text) {
		if run++; c != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}

func code(text string) string {
	text = termtext.Fit(text, 200)
	if strings.Contains(text, "`") {
		text = " " + text + " "
	}
	return ticks(text, 1) + text + ticks(text, 1)
}

func (m *markdown) fence(language, text string) {
	m.paragraph("%s%s\n%s\n%[1]s", ticks(text, 3), language, text)
}

// block writes a labelled text, if there is any.
func (m *markdown) block(label, language, text string) { m.clipped(label, language, text, mostlyEnd) }

func (m *markdown) clipped(label, language, text string, keep keeping) {
	if text == "" {
		return
	}
	if label != "" {
		m.paragraph("%s", label)
	}
	m.fence(language, clip(text, m.lines, 300, 100*m.lines, keep))
}

// prose is wrapped, since a code block does not wrap by itself.
func (m *markdown) prose(label, text string) { m.block(label, "text", ansi.Wordwrap(text, 100, "")) }

// request is prose from the user, which puts the problem first and any standing instructions after it.
func (m *markdown) request(label, text string) {
	m.clipped(label, "text", ansi.Wordwrap(text, 100, ""), onlyStart)
}

// some writes as many of a list as there is room for.
func some[T any](m *markdown, all []T, noun string, write func(T)) {
	for _, item := range all[:min(len(all), m.items)] {
		write(item)
	}
	if more := len(all) - m.items; more > 0 {
		m.paragraph("*Left out for lack of room: %s. `stepwind report --html` has more.*", termtext.Count(more, "more "+noun))
	}
}

func (m *markdown) report(r *Report) {
	if r.Comparison == nil {
		m.paragraph("# Postmortem of %s", code(r.Runs[0].Name))
		m.run("##", r.Runs[0], true)
		return
	}
	a, b := r.Runs[0], r.Runs[1]
	m.paragraph("# Comparison of %s (A) with %s (B)", code(a.Name), code(b.Name))
	m.paragraph("**Verdict on A:** %s. **Verdict on B:** %s.", a.Verdict, b.Verdict)
	if a.Task == b.Task {
		m.request("## Task", a.Task)
	}
	m.prose("## Where they differ", strings.Join(r.Comparison.Summary, "\n"))
	m.alignment(r.Comparison.Rows)
	some(m, r.Comparison.Files, "file", m.diff)
	for i, run := range [...]Run{a, b} {
		m.paragraph("## %c: %s", 'A'+i, code(run.Name))
		m.run("###", run, a.Task != b.Task)
	}
}

// alignment draws the rows that differ, A beside B. Of too many, it keeps those around the parting.
func (m *markdown) alignment(rows []Row) {
	const width = 36
	rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return row.Status == diffview.Same })
	first := max(min(slices.IndexFunc(rows, func(row Row) bool { return row.Parting })-m.lines/4, len(rows)-m.lines), 0)
	end := min(first+m.lines, len(rows))
	var lines []string
	if first > 0 {
		lines = append(lines, gap(first))
	}
	for _, row := range rows[first:end] {
		var commands, cells [2]string
		commands[0], commands[1] = diffview.Contrast(row.Sides[0].Command, row.Sides[1].Command, width)
		for i, side := range row.Sides {
			if side.Number > 0 {
				cells[i] = fmt.Sprintf("%3d %s", side.Number, termtext.Pad(commands[i], width))
			}
			if side.Exit != "" {
				cells[i] = termtext.Pad(cells[i], width+10-len(side.Exit)) + " " + side.Exit
			}
		}
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%s %-2s %s", termtext.Pad(cells[0], width+12), row.Status.Symbol(), cells[1]), " "))
	}
	if end < len(rows) {
		lines = append(lines, gap(len(rows)-end))
	}
	if len(lines) > 0 {
		m.fence("text", strings.Join(lines, "\n"))
		m.paragraph("`!=` is another command, `~` another result, `<` only in A and `>` only in B. Steps that match are left out.")
	}
}

func (m *markdown) run(heading string, run Run, withTask bool) {
	facts := []string{"- **Verdict:** " + run.Verdict}
	for _, fact := range run.Facts {
		facts = append(facts, "- **"+fact.Name+":** "+code(fact.Value))
	}
	m.paragraph("%s", strings.Join(facts, "\n"))
	if withTask {
		m.request(heading+" Task", run.Task)
	}

	m.paragraph("%s %s", heading, run.Selection)
	featured := slices.DeleteFunc(slices.Clone(run.Steps), func(s Step) bool { return !s.Featured })
	some(m, featured, "step", func(step Step) { m.step(heading+"#", run, step) })

	m.paragraph("%s Final patch", heading)
	// Half a patch would be taken for the whole, so it is all there or not at all.
	if len(run.Patch) > 800*m.lines {
		m.paragraph("The patch, of %s, is too long for an issue. `stepwind patch` prints it.", termtext.Count(strings.Count(run.Patch, "\n")+1, "line"))
	} else if run.Patch != "" {
		m.fence("diff", run.Patch)
	}
	if run.PatchNote != "" {
		m.paragraph("%s", run.PatchNote)
	}
	m.paragraph("%s How to reopen it", heading)
	m.fence("sh", run.Reopen)
}

func (m *markdown) step(heading string, run Run, step Step) {
	m.paragraph("%s Step %d: %s", heading, step.Number, cmp.Or(step.Result, code(step.Headline())))
	if len(step.Tags) > 0 {
		m.paragraph("**Tags:** %s", code(strings.Join(step.Tags, ", ")))
	}
	some(m, step.Notes, "note", func(note string) { m.prose("**Note**", note) })
	if step.Prompt != run.Task {
		m.request("The user asked:", step.Prompt)
	}
	m.prose("The model said:", step.Reasoning)
	m.block("The call:", "sh", step.Command)
	m.block("Failing tests:", "text", strings.Join(step.FailingTests, "\n"))
	m.block("Its output:", "text", step.Output)
	some(m, step.Diffs, "file", m.diff)
	m.prose("The model replied:", step.Reply)
	m.prose("Remarks:", strings.Join(step.Remarks, "\n"))
}

func (m *markdown) diff(diff Diff) {
	// A word comes first, as a line that starts with backticks could open a block.
	m.paragraph("File %s", code(diff.Title))
	m.block("", "diff", diff.Hunks)
}
