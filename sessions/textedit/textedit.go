// Package textedit replaces text in a file, and keeps the file's line endings.
package textedit

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// ErrTooLarge means that the result would be over the limit.
var ErrTooLarge = errors.New("the result is too large")

// Edit replaces Old, which must occur once unless All is set, with New.
type Edit struct {
	Old, New string
	All      bool
}

// Apply returns the edited text of the named file, which may be up to limit bytes.
//
// Models write \n whatever the file has, so a line break in Old matches any ending, and New takes the ending of
// the line that it lands on. An edit that spells out a \r knows about endings, and is taken literally if it can be.
func (e Edit) Apply(name, text string, limit int) (string, error) {
	if strings.Contains(e.Old+e.New, "\r") && strings.Contains(text, e.Old) {
		return e.replace(name, text, text, limit, func(int) string { return e.New })
	}
	ending := "\r\n"
	if !strings.Contains(text, "\n") && strings.Contains(text, "\r") {
		ending = "\r"
	}
	plain := strings.ReplaceAll(text, ending, "\n")
	e.Old, e.New = strings.ReplaceAll(e.Old, "\r\n", "\n"), strings.ReplaceAll(e.New, "\r\n", "\n")
	if !e.All && strings.Count(plain, e.Old) > 1 && strings.Count(text, e.Old) == 1 {
		plain = text // with mixed endings, the one exact match is the one that was meant
	}
	converted, last, next := strings.ReplaceAll(e.New, "\n", ending), strings.LastIndexByte(text, '\n'), -1
	return e.replace(name, text, plain, limit, func(at int) string {
		if next < at && next < last { // the last line, if it has no ending, follows the one before
			next = min(at, last) + strings.IndexByte(text[min(at, last):], '\n')
		}
		if ending == "\r" || next > 0 && text[next-1] == '\r' {
			return converted
		}
		return e.New
	})
}

// replace finds Old in plain, which is text with some of its endings turned into \n, and makes the changes in text.
func (e Edit) replace(name, text, plain string, limit int, replacement func(at int) string) (string, error) {
	switch n := strings.Count(plain, e.Old); {
	case n == 0:
		return "", fmt.Errorf("%s does not contain the text to replace; %s", name, whyNot(text))
	case n > 1 && !e.All:
		return "", fmt.Errorf("the text to replace occurs %d times in %s: give more of what surrounds it, or replace all", n, name)
	}
	var edited strings.Builder
	at := 0
	pass := func(part string) string { // moves over what part is in text, and returns that
		start := at
		for i := range len(part) {
			if part[i] == '\n' && strings.HasPrefix(text[at:], "\r\n") {
				at++
			}
			at++
		}
		return text[start:at]
	}
	for edited.Len() <= limit {
		before, after, found := strings.Cut(plain, e.Old)
		edited.WriteString(pass(before))
		if !found {
			break
		}
		edited.WriteString(replacement(at))
		pass(e.Old)
		plain = after
	}
	if edited.Len() > limit {
		return "", ErrTooLarge
	}
	return edited.String(), nil
}

func whyNot(text string) string {
	switch {
	case strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff"):
		return "the file is UTF-16, so convert it with iconv or change it with a command"
	case !utf8.ValidString(text):
		return "it must match exactly, and the file is not UTF-8, so only its ASCII can"
	}
	return "it must match exactly, white space included"
}
