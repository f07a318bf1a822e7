package effects

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// origins tells what a run made from what it found. The first that is seen of a path decides.
type origins struct {
	workspace string
	// isOwn has the paths whose origin is known.
	isOwn map[string]bool
	// texts are scripts and arguments, which may name what a program went on to make. They are split into names when asked.
	texts []string
	names map[string]bool
}

func newOrigins(workspace string) *origins {
	return &origins{workspace: path.Clean(workspace), isOwn: map[string]bool{path.Clean(workspace): false, "/": false, ".": false}, names: map[string]bool{}}
}

func (o *origins) made(name string) {
	if _, known := o.isOwn[name]; !known {
		o.isOwn[name] = true
	}
}

// found notes that a path was there, and so were the directories above it.
func (o *origins) found(name string) {
	if o.own(name) || o.likelyOwn(name) && !strings.Contains(name, "test") {
		return
	}
	for _, known := o.isOwn[name]; !known; _, known = o.isOwn[name] {
		o.isOwn[name], name = false, path.Dir(name)
	}
}

// mention notes text that may name files which a program makes.
func (o *origins) mention(text string) { o.texts = append(o.texts, text) }

// own reports whether the run made a path, or a directory that holds it.
func (o *origins) own(name string) bool {
	for {
		if own, known := o.isOwn[name]; known {
			return own
		}
		name = path.Dir(name)
	}
}

// usual reports whether most projects have a directory of this name, so that `mkdir -p` says nothing of it.
func (o *origins) usual(name string) bool {
	return path.Dir(name) == o.workspace && slices.Contains([]string{"test", "tests", "spec", "src"}, path.Base(name))
}

// likelyOwn reports whether a path that was never found is one that the run has spoken of before.
func (o *origins) likelyOwn(name string) bool {
	if _, known := o.isOwn[name]; known || o.usual(name) {
		return false
	}
	for _, text := range o.texts {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != '_' && r != '-'
		}) {
			o.names[word] = true
		}
	}
	o.texts = nil
	dir, base := path.Split(name)
	stem, _, isGlob := strings.Cut(base, "*")
	if !isGlob {
		return o.names[base]
	}
	// Among a project's tests, test_* also matches the project's own.
	if stem == "" || path.Clean(dir) != o.workspace && len(stem) <= len("test_") {
		return false
	}
	for made, own := range o.isOwn {
		if matches, _ := path.Match(name, made); matches && own { // a bad pattern matches nothing
			return true
		}
	}
	return false
}
