package ui

import (
	"cmp"
	"slices"

	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// Text scrolls, wraps and searches a Document. Embedding it gives a pane all
// but its Draw. Only what is in view is ever wrapped.
type Text struct {
	desk *Desk
	doc  Document
	// Wrapped is whether long lines wrap rather than scroll sideways.
	Wrapped bool
	// Tail keeps the end in view as the document grows.
	Tail bool

	top           spot
	shift         int
	width, height int

	// revealed is a line to bring into view, once the size of the view is known.
	revealed *int
	search
}

// spot is a row on screen: a line, and which of the rows that it wraps to.
type spot struct{ line, row int }

func (s spot) after(other spot) bool {
	return s.line > other.line || s.line == other.line && s.row > other.row
}

// NewText returns an empty text that wraps.
func NewText(desk *Desk) *Text {
	return &Text{desk: desk, doc: Lines{}, Wrapped: true, width: 80, height: 24}
}

// Show starts on another document.
func (t *Text) Show(doc Document) {
	t.top, t.shift, t.Tail, t.revealed, t.landed = spot{}, 0, false, nil, false
	t.Update(doc)
}

// Update replaces the document and keeps the place in it.
func (t *Text) Update(doc Document) {
	t.doc, t.matches = doc, nil
	t.fit(t.width+2, t.height)
}

// Len returns the number of lines in the document.
func (t *Text) Len() int { return t.doc.Len() }

// Height returns the rows that the document needs at a width, up to a limit.
func (t *Text) Height(width, limit int) (rows int) {
	t.fit(width, limit)
	for line := 0; line < t.doc.Len() && rows < limit; line++ {
		rows += len(t.rows(line))
	}
	return min(rows, limit)
}

// Fill puts the rows in view into a box.
func (t *Text) Fill(box *Box, width, height int) {
	t.fit(width, height)
	t.scrollToRevealed()
	end := t.end()
	if t.Tail || t.top.after(end) {
		t.top = end
	}
	at := t.top
	for ; at.line < t.doc.Len() && len(box.Lines) < height; at = (spot{at.line + 1, 0}) {
		rows, marked := t.rows(at.line), -1
		if t.landed && at.line == t.current && slices.Contains(t.matchingLines(), at.line) {
			marked = t.matchingRow(rows)
		}
		for n := min(at.row, len(rows)-1); n < len(rows); n++ {
			margin := " "
			if n == marked {
				margin = t.desk.Theme.Warn.Paint("▶")
			}
			box.Lines = append(box.Lines, margin+rows[n])
		}
	}
	if end != (spot{}) {
		shown := max(at.line-t.top.line, 1)
		box.Scroll = Scroll{t.top.line, shown, max(end.line, 1) + shown}
	}
	box.Foot = cmp.Or(t.searchFoot(), box.Foot)
}

// Reveal brings a line into view, with what leads up to it and what follows.
func (t *Text) Reveal(line int) { t.revealed, t.Tail = &line, false }

// Scrolled reports whether the start of the document is out of view.
func (t *Text) Scrolled() bool { return t.top != spot{} }

func (t *Text) scrollToRevealed() {
	if t.revealed != nil && *t.revealed < t.doc.Len() {
		at := spot{line: *t.revealed}
		at.row = t.matchingRow(t.rows(at.line))
		if t.top.after(at) || at.after(t.move(t.top, t.height*2/3)) {
			t.top = t.move(at, -t.height/2)
		}
	}
	t.revealed = nil
}

func (t *Text) fit(width, height int) {
	t.width, t.height = max(width-2, 1), height
	fitAll(t.doc, View{t.width, height, t.shift, t.Wrapped && t.shift == 0})
}

// rows returns one line as it is drawn.
func (t *Text) rows(i int) []string {
	doc, i := innermost(t.doc, i)
	if fitted, ok := doc.(Fitted); ok {
		rows := fitted.Rows(i)
		for n, row := range rows {
			rows[n] = t.highlight(row)
		}
		return rows
	}
	line := doc.Line(i)
	text := t.highlight(line.Text)
	indent := termtext.Width(line.Gutter)
	if line.Flow == Rigid || line.Flow == Code && (!t.Wrapped || t.shift > 0) {
		if t.shift > 0 {
			text = ansi.TruncateLeft(text, t.shift, "")
		}
		return []string{termtext.Fit(line.Gutter+text, t.width+1)}
	}
	rows := Wrap(text, t.width-indent)
	for n := range rows {
		switch {
		case n == 0:
			rows[n] = line.Gutter + rows[n]
		case line.Hang != "":
			rows[n] = line.Hang + rows[n]
		default:
			rows[n] = Spaces(indent) + rows[n]
		}
	}
	return rows
}

// move returns the spot so many rows from another, within the document.
func (t *Text) move(from spot, rows int) spot {
	at := spot{min(from.line, t.doc.Len()), from.row + rows}
	for at.row < 0 && at.line > 0 {
		at.line--
		at.row += len(t.rows(at.line))
	}
	for at.row > 0 && at.line < t.doc.Len() {
		length := len(t.rows(at.line))
		if at.row < length {
			break
		}
		at = spot{at.line + 1, at.row - length}
	}
	return spot{at.line, max(at.row, 0)}
}

// end returns the top of the last page.
func (t *Text) end() spot {
	if last := t.doc.Len() - t.height; !t.Tail && last > t.top.line+t.height {
		return spot{last, 0} // far enough away not to need wrapping
	}
	return t.move(spot{t.doc.Len(), 0}, -t.height)
}

// Scroll implements Pane.
func (t *Text) Scroll(rows int) { t.top, t.Tail = t.move(t.top, rows), t.Tail && rows > 0 }

// Click implements Pane.
func (t *Text) Click(int) {}

// Actions returns the keys that scroll and search.
func (t *Text) Actions() []Action {
	const sideways = 8
	return append(append(movement(t.height, t.Scroll, func() { t.top, t.Tail = spot{}, false }, func() { t.Tail = true }),
		On(keys.Left, func() { t.shift = max(t.shift-sideways, 0) }),
		On(keys.Right, func() { t.shift = min(t.shift+sideways, maxLineWidth) }),
		On(keys.Wrap, func() { t.Wrapped, t.shift = !t.Wrapped, 0 }),
	), t.searchActions()...)
}
