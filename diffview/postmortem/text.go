package postmortem

import (
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/secret"
)

// What a Report keeps of one text. Markdown shows less.
const (
	maxLines     = 1000
	maxLineWidth = 2000
	maxText      = 128 << 10
)

// line makes untrusted text one line of a report. The store masks what it found when a
// step was recorded; masking again covers steps from before it looked, and names.
func line(text string) string { return termtext.Fit(termtext.Line(secret.Mask(text)), maxLineWidth) }

// source is for commands and diffs, in which no character may hide another.
func source(text string) string {
	return clip(termtext.Source(strings.TrimRight(strings.ReplaceAll(secret.Mask(text), "\r\n", "\n"), "\n")), maxLines, maxLineWidth, maxText, mostlyEnd)
}

// prose is for output and the model's words, as a terminal would have left them.
// It masks after colours are dropped and before anything is cut, as either could split a key.
func prose(text string) string {
	plain := strings.Join(termtext.Lines([]byte(text), false), "\n")
	return clip(strings.Trim(secret.Mask(plain), "\n"), maxLines, maxLineWidth, maxText, mostlyEnd)
}

// keeping says which part of a long text matters: one in so many of the lines that are kept is from its start.
type keeping int

const (
	onlyStart keeping = 1
	mostlyEnd keeping = 3 // where failures are summed up
)

func gap(lines int) string { return "[… " + termtext.Count(lines, "line") + " left out …]" }

// clip shortens a long text, and says where.
func clip(text string, lines, width, bytes int, keep keeping) string {
	all := strings.Split(text, "\n")
	for i := range all {
		if len(all[i]) > width {
			all[i] = termtext.Fit(all[i], width)
		}
	}
	if len(all) <= lines+lines/4 {
		lines = len(all) // so few lines are not worth a gap
	}
	head, tail := 0, len(all)
	for kept := 0; kept < lines && head < tail && bytes > 0; kept++ {
		if kept%int(keep) == 0 {
			bytes -= len(all[head])
			head++
		} else {
			tail--
			bytes -= len(all[tail])
		}
	}
	if head == tail {
		return strings.Join(all, "\n")
	}
	leftOut := 0
	for _, line := range all[head:tail] {
		stoodFor := 1
		if strings.HasPrefix(line, "[…") {
			_, _ = fmt.Sscanf(line, "[… %d", &stoodFor) // the gap of an earlier clip
		}
		leftOut += stoodFor
	}
	return strings.Join(append(append(all[:head:head], gap(leftOut)), all[tail:]...), "\n")
}
