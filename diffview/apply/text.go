package apply

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/textdiff"
)

// hunk replaces the base's lines from start up to end.
type hunk struct {
	start, end int
	lines      []string
}

func hunksOf(ctx context.Context, base []string, text string) (hunks []hunk, err error) {
	d, err := textdiff.CompareLines(ctx, base, slices.Collect(strings.Lines(text)), nil)
	if err != nil {
		return nil, err
	}
	at, inside := 0, false
	for _, line := range d.Lines {
		if line.Op != textdiff.Equal && !inside {
			hunks = append(hunks, hunk{start: at, end: at})
		}
		inside = line.Op != textdiff.Equal
		switch line.Op {
		case textdiff.Equal:
			at++
		case textdiff.Delete:
			at++
			hunks[len(hunks)-1].end = at
		case textdiff.Insert:
			hunks[len(hunks)-1].lines = append(hunks[len(hunks)-1].lines, line.Text)
		}
	}
	return hunks, nil
}

// mergeText brings both sides' changes into base. As in git, changes that overlap or touch conflict unless they are the same.
func mergeText(ctx context.Context, base, ours, theirs, label string) (merged []byte, clean bool, err error) {
	base, ours, theirs = withOneLineEnd(base, ours, theirs)
	lines := slices.Collect(strings.Lines(base))
	var sides [2][]hunk
	for i, text := range []string{ours, theirs} {
		if sides[i], err = hunksOf(ctx, lines, text); err != nil {
			return nil, false, err
		}
	}
	out := output{newline: "\n"}
	if first, _, _ := strings.Cut(ours, "\n"); strings.HasSuffix(first, "\r") {
		out.newline = "\r\n"
	}
	done := 0
	for clean = true; len(sides[0])+len(sides[1]) > 0; {
		start, end, group := nextGroup(&sides)
		out.write(lines[done:start])
		a, b := replace(lines, start, end, group[0]), replace(lines, start, end, group[1])
		switch {
		case len(group[0]) == 0:
			out.write(b)
		case len(group[1]) == 0 || slices.Equal(a, b):
			out.write(a)
		default:
			out.conflict(a, b, label)
			clean = false
		}
		done = end
	}
	out.write(lines[done:])
	return out.Bytes(), clean, nil
}

// withOneLineEnd gives all three texts the line ends of a side that has converted them, which would otherwise
// conflict with every edit. If a text mixes both kinds, all stay as they are.
func withOneLineEnd(base, ours, theirs string) (string, string, string) {
	texts := [3]string{base, ours, theirs}
	var crlf [3]bool
	for i, text := range texts {
		count := strings.Count(text, "\r\n")
		if count > 0 && count != strings.Count(text, "\n") {
			return base, ours, theirs
		}
		crlf[i] = count > 0
		if !strings.Contains(text, "\n") {
			crlf[i] = crlf[0]
		}
	}
	want := crlf[1]
	if want == crlf[0] && strings.Contains(base, "\n") {
		want = crlf[2]
	}
	for i, text := range texts {
		if want && !crlf[i] {
			texts[i] = strings.ReplaceAll(text, "\n", "\r\n")
		} else if !want {
			texts[i] = strings.ReplaceAll(text, "\r\n", "\n")
		}
	}
	return texts[0], texts[1], texts[2]
}

// nextGroup takes the first hunk of either side, and all that overlap or touch it, directly or through others.
func nextGroup(sides *[2][]hunk) (start, end int, group [2][]hunk) {
	first := 0
	if len(sides[0]) == 0 || len(sides[1]) > 0 && sides[1][0].start < sides[0][0].start {
		first = 1
	}
	start, end = sides[first][0].start, sides[first][0].end
	for grown := true; grown; {
		grown = false
		for i, side := range sides {
			if len(side) > 0 && side[0].start <= end {
				group[i], sides[i], end, grown = append(group[i], side[0]), side[1:], max(end, side[0].end), true
			}
		}
	}
	return start, end, group
}

// replace returns a range of the base with some hunks applied.
func replace(base []string, start, end int, hunks []hunk) (lines []string) {
	for _, h := range hunks {
		lines, start = append(append(lines, base[start:h.start]...), h.lines...), h.end
	}
	return append(lines, base[start:end]...)
}

type output struct {
	bytes.Buffer
	newline string
}

func (o *output) write(lines []string) {
	for _, line := range lines {
		o.WriteString(line)
	}
}

// conflict keeps the lines that both sides start or end with outside the markers.
func (o *output) conflict(ours, theirs []string, label string) {
	head, tail := 0, 0
	for head < min(len(ours), len(theirs)) && ours[head] == theirs[head] {
		head++
	}
	for head+tail < min(len(ours), len(theirs)) && ours[len(ours)-1-tail] == theirs[len(theirs)-1-tail] {
		tail++
	}
	o.write(ours[:head])
	o.marker("<<<<<<< yours")
	o.write(ours[head : len(ours)-tail])
	o.marker("=======")
	o.write(theirs[head : len(theirs)-tail])
	o.marker(">>>>>>> " + label)
	o.write(ours[len(ours)-tail:])
}

func (o *output) marker(text string) {
	if o.Len() > 0 && !bytes.HasSuffix(o.Bytes(), []byte("\n")) {
		o.WriteString(o.newline)
	}
	o.WriteString(text + o.newline)
}
