package ui

import (
	"github.com/stepwind/stepwind/diffview/termtext"
)

// Line is one line of a document. Its text must be safe.
type Line struct {
	// Gutter stays put when Text scrolls sideways. If Text wraps, the later
	// rows get Hang, or else blanks.
	Gutter, Hang string
	Text         string
	Flow         Flow
}

// Flow says what becomes of a line that is too long.
type Flow uint8

// The flows.
const (
	Code  Flow = iota // wraps, unless the user turns that off
	Prose             // always wraps
	Rigid             // never wraps
)

// Document is what a Text shows. Only the lines in view are asked for.
type Document interface {
	Len() int
	Line(i int) Line
}

// Fitted is a Document that lays itself out, such as a diff or an image. Its
// Line is only searched.
type Fitted interface {
	Document
	Fit(View)
	// Rows draws one line for the last View.
	Rows(i int) []string
}

// View is the space that a document is shown in.
type View struct {
	Width, Height int
	// Shift counts the columns scrolled off to the left.
	Shift int
	Wrap  bool
}

// Lines is a document that is held whole.
type Lines []Line

// Len implements Document.
func (l Lines) Len() int { return len(l) }

// Line implements Document.
func (l Lines) Line(i int) Line { return l[i] }

// Add appends lines of safe text.
func (l *Lines) Add(texts ...string) {
	for _, text := range texts {
		*l = append(*l, Line{Text: Bounded(text)})
	}
}

// Gap appends an empty line, unless there is one already or nothing at all.
func (l *Lines) Gap() {
	if n := len(*l); n > 0 && (*l)[n-1] != (Line{}) {
		l.Add("")
	}
}

// Field appends untrusted prose beside a gutter, if there is any.
func (l *Lines) Field(gutter string, ink Ink, text string) {
	for _, line := range termtext.Lines([]byte(text), false) {
		*l = append(*l, Line{Gutter: gutter, Text: ink.Paint(Bounded(line)), Flow: Prose})
		gutter = Spaces(termtext.Width(gutter))
	}
}

// Message is a document that only says something.
func Message(ink Ink, text string) Lines {
	var lines Lines
	lines.Field("", ink, text)
	return lines
}

// maxLineWidth keeps a minified file from slowing every frame.
const maxLineWidth = 8000

// Bounded cuts a line of safe text down to what is worth drawing.
func Bounded(text string) string {
	if len(text) <= maxLineWidth {
		return text
	}
	return termtext.Fit(text, maxLineWidth)
}

// Stack is several documents, one after another.
type Stack []Document

// Len implements Document.
func (s Stack) Len() (n int) {
	for _, doc := range s {
		n += doc.Len()
	}
	return n
}

// Line implements Document.
func (s Stack) Line(i int) Line {
	doc, i := innermost(s, i)
	return doc.Line(i)
}

// innermost finds the document that a line belongs to, and its place there.
func innermost(doc Document, i int) (Document, int) {
	stack, ok := doc.(Stack)
	if !ok {
		return doc, i
	}
	for _, part := range stack {
		if i < part.Len() {
			return innermost(part, i)
		}
		i -= part.Len()
	}
	return Lines{{}}, 0
}

// fitAll tells every part of a document that lays itself out of its space.
func fitAll(doc Document, view View) {
	switch doc := doc.(type) {
	case Fitted:
		doc.Fit(view)
	case Stack:
		for _, part := range doc {
			fitAll(part, view)
		}
	}
}
