package ui

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/clipperhouse/displaywidth"

	"github.com/stepwind/stepwind/diffview/termtext"
)

// Spaces returns n spaces, or none.
func Spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

// Right aligns text to the right of width cells.
func Right(text string, width int) string {
	text = termtext.Fit(text, width)
	return Spaces(width-termtext.Width(text)) + text
}

// Spread puts two texts at the ends of a line. The left one gives way.
func Spread(left, right string, width int) string {
	if right == "" {
		return termtext.Pad(left, width)
	}
	right = termtext.Fit(right, width-min(termtext.Width(left)+1, width/3))
	return termtext.Pad(termtext.Fit(left, width-termtext.Width(right)-1), width-termtext.Width(right)) + right
}

// FitEnd cuts text from the left, for paths, whose ends matter most.
func FitEnd(text string, width int) string {
	over := termtext.Width(text) - width
	if over <= 0 {
		return text
	}
	for cut := over + 1; width > 0; cut++ { // a wide character may straddle the cut
		if fitted := ansi.TruncateLeft(text, cut, "…"); termtext.Width(fitted) <= width {
			return fitted
		}
	}
	return ""
}

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// Summary returns the start of untrusted text as one safe line.
func Summary(text string) string {
	const limit = 600 // bytes: wider than any pane
	text = strings.TrimSpace(text)
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = termtext.Line(strings.TrimSpace(line))
	}
	return Join(" ↵ ", lines...)
}

// Wrap breaks safe text into lines that each set and reset their own inks. It
// breaks after a space, unless that would leave a line half empty.
func Wrap(text string, width int) (lines []string) {
	if width = max(width, 2); termtext.Width(text) <= width {
		return []string{text}
	}
	for open := ""; text != ""; {
		end := breakPoint(text, width)
		line := open + text[:end]
		if open, text = openInks(line), text[end:]; open != "" {
			line += reset
		}
		lines = append(lines, line)
		if text = strings.TrimPrefix(text, " "); text == reset || text == "\x1b[0m" {
			break
		}
	}
	return lines
}

// breakPoint returns how many bytes of text go on its first line.
func breakPoint(text string, width int) int {
	end := fitting(text, width)
	if end == len(text) {
		return end
	}
	if space := strings.LastIndexByte(text[:end+1], ' '); space > 0 && termtext.Width(text[:space]) >= width/2 {
		return space
	}
	return end
}

// fitting returns how many bytes of safe text fit in width cells. A line of two cells or more takes at least one character.
func fitting(text string, width int) (end int) {
	for g := (displaywidth.Options{ControlSequences: true}).StringGraphemes(text); g.Next(); end += len(g.Value()) {
		if width -= g.Width(); width < 0 {
			break
		}
	}
	return end
}

// openInks returns the sequences still in force at the end of a line.
func openInks(line string) (open string) {
	for {
		_, rest, found := strings.Cut(line, "\x1b[")
		if !found {
			return open
		}
		var params string
		params, line, _ = strings.Cut(rest, "m")
		if params == "" || params == "0" || strings.HasPrefix(params, "0;") {
			open = ""
		}
		if params != "" && params != "0" {
			open += "\x1b[" + params + "m"
		}
	}
}

// Centre returns lines as a block in the middle of an area.
func Centre(lines []string, width, height int) []string {
	block := make([]string, max((height-len(lines))/2, 0), max(height, 0))
	indent := Spaces((width - widest(lines)) / 2)
	for _, line := range lines {
		block = append(block, indent+line)
	}
	return block
}

func widest(lines []string) (width int) {
	for _, line := range lines {
		width = max(width, termtext.Width(line))
	}
	return width
}

var anyInk = regexp.MustCompile(`\x1b\[[0-9;:]*m`)

// Lay draws a box over the middle of a screen, and fades the rest to an ink.
func Lay(screen, box []string, width int, faded Ink) {
	if len(box) == 0 {
		return
	}
	top, wide := max((len(screen)-len(box))*2/5, 0), widest(box)
	left := max((width-wide)/2, 0)
	for y, line := range screen {
		// Taking the inks out instead could join two characters into one of another width.
		line = anyInk.ReplaceAllLiteralString(line, "\x1b["+string(faded)+"m")
		if y < top || y >= top+len(box) {
			screen[y] = faded.Paint(line)
			continue
		}
		before, after := line[:fitting(line, left)], line[fitting(line, left+wide):]
		if termtext.Width(after) > width-left-wide { // half of a wide character is under the box
			after = line[fitting(line, left+wide+1):]
		}
		screen[y] = faded.Paint(termtext.Pad(before, left)) + box[y-top] + faded.Paint(Right(after, width-left-wide))
	}
}
