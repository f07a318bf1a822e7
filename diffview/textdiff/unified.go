package textdiff

import (
	"fmt"
	"strings"
)

// Unified returns the hunks as `diff -u` prints them, without the files' names.
// The text is exact, and so not safe for a terminal.
func (d *Diff) Unified() string {
	var text strings.Builder
	for _, hunk := range d.Hunks(DefaultContext) {
		var counts [3]int
		for _, line := range hunk.Lines {
			counts[line.Op]++
		}
		fmt.Fprintf(&text, "@@ -%s +%s @@\n", lineRange(hunk.A, counts[Equal]+counts[Delete]), lineRange(hunk.B, counts[Equal]+counts[Insert]))
		for _, line := range hunk.Lines {
			fmt.Fprintf(&text, "%c%s", " -+"[line.Op], line.Text)
			if !strings.HasSuffix(line.Text, "\n") {
				text.WriteString("\n\\ No newline at end of file\n")
			}
		}
	}
	return text.String()
}

func lineRange(before, count int) string {
	switch count {
	case 0:
		return fmt.Sprintf("%d,0", before)
	case 1:
		return fmt.Sprint(before + 1)
	}
	return fmt.Sprintf("%d,%d", before+1, count)
}
