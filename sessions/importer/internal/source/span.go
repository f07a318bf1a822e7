package source

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	bom = "\ufeff"
	// maxKey is longer than the name of any field worth reading.
	maxKey = 1024
)

func trimBOM(text string) string { return strings.TrimPrefix(text, bom) }

// Span is a JSON value that has been located but not loaded. The zero Span is absent.
type Span struct {
	// Line is where it starts, counting from 1.
	Line       int
	file       *File
	start, end int64
	first      int
	cut        bool
}

// IsArray reports whether the value is an array.
func (s Span) IsArray() bool { return s.first == '[' }

// IsCut reports whether the text ends before the value does.
func (s Span) IsCut() bool { return s.cut }

// Records yields the objects and arrays at the top of the file: one document,
// or one to a line. It warns of any other text, and of a record that is cut off.
func (f *File) Records() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		in := Span{file: f, start: f.start, end: f.size, Line: f.skippedLines + 1}.scanner()
		for first := true; in.skipWhile(isSpace) != eof; {
			if in.fill(len(bom)) && string(in.unread[:len(bom)]) == bom {
				in.unread = in.unread[len(bom):]
				continue
			}
			if !in.opensRecord() {
				f.Warn(in.line, "skipped: it is not a JSON record")
				in.skipWhile(func(b int) bool { return b != '\n' })
				continue
			}
			record := in.value(in.peek(0) == '{')
			if record.cut && first { // or is it a document with no indentation?
				again := Span{file: f, start: record.start, end: f.size, Line: record.Line}.scanner()
				if whole := again.value(false); !whole.cut {
					record, in = whole, again
				}
			}
			first = false
			if last := in.line; record.cut {
				if last > record.Line && in.skipWhile(isSpace) != eof && in.peek(0) != '{' {
					f.Fail(fmt.Errorf("line %d: the JSON is damaged: a string is not closed", last))
					return
				}
				f.Warn(last, "skipped: the record is cut off")
			}
			if !yield(record) || f.err != nil {
				return
			}
		}
	}
}

// Items yields the elements of an array, as far as it goes.
func (s Span) Items() iter.Seq[Span] { return s.members('[') }

func (s Span) members(opener int) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		if s.first != opener {
			return
		}
		in := s.scanner()
		if in.peek(0) != eof {
			in.advance()
		}
		for s.file.err == nil {
			if b := in.skipWhile(isSeparator); b == eof || b == '}' || b == ']' || !yield(in.value(false)) {
				return
			}
		}
	}
}

// Values yields the elements of an array that load, each with its line.
func (s Span) Values() iter.Seq2[int, gjson.Result] { return load(s.Items()) }

// Values yields the flattened records that load, each with its line.
func (f *File) Values() iter.Seq2[int, gjson.Result] { return load(f.Flattened()) }

// Flattened is like Records, but an array stands for its elements.
func (f *File) Flattened() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for record := range f.Records() {
			if !record.IsArray() && !yield(record) {
				return
			}
			for item := range record.Items() {
				if !yield(item) {
					return
				}
			}
		}
	}
}

func load(spans iter.Seq[Span]) iter.Seq2[int, gjson.Result] {
	return func(yield func(int, gjson.Result) bool) {
		for span := range spans {
			if value := span.Load(); value.Exists() && !yield(span.Line, value) {
				return
			}
		}
	}
}

// Load reads the value. If it cannot, it warns and returns one that does not exist.
func (s Span) Load() gjson.Result {
	if s.file == nil || s.cut { // Records has warned of the cut
		return gjson.Result{}
	}
	if s.end-s.start > MaxRecord {
		s.file.Warn(s.Line, "skipped: the record is over the limit of %d MiB", MaxRecord>>20)
		return gjson.Result{}
	}
	value, err := Parse(s.text())
	if err != nil {
		s.file.Warn(s.Line, "skipped: %v", err)
	}
	return value
}

func (s Span) text() string {
	var text strings.Builder
	text.Grow(int(s.end - s.start))
	for in := s.scanner(); in.fill(1); in.unread = nil {
		text.Write(in.unread)
	}
	return text.String()
}

// Outline loads an object except for the fields named, which it only locates.
// That is how a document of any size is read, whatever the order of its fields.
func (s Span) Outline(bulky ...string) (gjson.Result, map[string]Span) {
	located := map[string]Span{}
	var fields []string
	var key *Span
	size := int64(0)
	for member := range s.members('{') {
		if key == nil {
			key = &member
			continue
		}
		name := *key
		key = nil
		if name.first != '"' || name.end-name.start > maxKey {
			continue
		}
		quoted := name.text()
		if plain := gjson.Parse(quoted).Str; slices.Contains(bulky, plain) {
			located[plain] = member
		} else if value := member.Load(); value.Exists() {
			if size += member.end - name.start + maxKey; size > MaxRecord {
				s.file.Warn(name.Line, "skipped the rest of the record: it is over the limit of %d MiB", MaxRecord>>20)
				break
			}
			fields = append(fields, quoted+":"+value.Raw)
		}
	}
	return gjson.Parse("{" + strings.Join(fields, ",") + "}"), located
}

// Python writes these for floats, though JSON has no such words.
var nonNumbers = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// Parse checks JSON text, including how deep it nests.
func Parse(text string) (gjson.Result, error) {
	if tooDeep(text) {
		return gjson.Result{}, fmt.Errorf("the record nests deeper than the limit of %d", MaxDepth)
	}
	if gjson.Valid(text) {
		return gjson.Parse(text), nil
	}
	if strings.Contains(text, "NaN") || strings.Contains(text, "Infinity") {
		text = nonNumbers.ReplaceAllStringFunc(text, func(token string) string {
			if token[0] == '"' {
				return token
			}
			return "null"
		})
		if gjson.Valid(text) {
			return gjson.Parse(text), nil
		}
	}
	return gjson.Result{}, errors.New("the record is not valid JSON")
}

func tooDeep(text string) bool {
	if strings.Count(text, "{")+strings.Count(text, "[") <= MaxDepth {
		return false
	}
	quoted := false
	for i, depth := 0, 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			if depth++; depth > MaxDepth {
				return true
			}
		case b == '}' || b == ']':
			depth--
		}
	}
	return false
}
