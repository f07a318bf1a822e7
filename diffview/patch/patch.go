// Package patch writes changes to files as a patch that `git apply` accepts.
package patch

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// MaxFileSize bounds a file in a patch. Git refuses larger patches.
const MaxFileSize = 1 << 30

// Summary says what went into a patch.
type Summary struct {
	Files int
	// Omitted lists the changes that git has no way to express: empty
	// directories, special files, owners, other mode bits, and .git itself.
	Omitted []string
}

// entry is one file's part of a patch. Paths are relative, and both are always set.
type entry struct {
	from, to      string
	before, after tree.File
	similarity    int // percent, for a rename
}

// Write writes the patch that turns A into B, with paths relative to root.
func Write(ctx context.Context, w io.Writer, objects object.Getter, root string, changes []diffview.Change) (Summary, error) {
	return WriteBelow(ctx, w, objects, root, "", changes)
}

// WriteBelow is Write for a root that is a subfolder of its repository. Each path starts with prefix: see Prefix.
func WriteBelow(ctx context.Context, w io.Writer, objects object.Getter, root, prefix string, changes []diffview.Change) (Summary, error) {
	entries, omitted, err := plan(root, changes)
	if err == nil {
		entries, err = findRenames(ctx, objects, entries)
	}
	out := &writer{bufio.NewWriter(w), objects}
	for i := 0; err == nil && i < len(entries); i++ {
		entries[i].from, entries[i].to = prefix+entries[i].from, prefix+entries[i].to
		err = out.entry(ctx, entries[i])
	}
	if err != nil {
		return Summary{}, err
	}
	return Summary{len(entries), omitted}, out.Flush()
}

func plan(root string, changes []diffview.Change) (entries []entry, omitted []string, err error) {
	for _, change := range changes {
		name := strings.TrimPrefix(change.Path, strings.TrimSuffix(root, "/")+"/")
		before, after := tracked(change.A), tracked(change.B)
		switch size := max(before.Size(), after.Size()); {
		case !Writable(name) || before.SameContent(after) && gitMode(before) == gitMode(after):
			omitted = append(omitted, name)
		case size > MaxFileSize:
			return nil, nil, sessions.Errorf(sessions.ErrInvalid, "%q is %s, and git applies no patch over %s: leave it out with --ignore",
				name, termtext.Bytes(size), termtext.Bytes(MaxFileSize))
		case before.Exists() && after.Exists() && before.Kind != after.Kind:
			entries = append(entries, entry{from: name, to: name, before: before}, entry{from: name, to: name, after: after})
		default:
			entries = append(entries, entry{from: name, to: name, before: before, after: after})
		}
	}
	return entries, omitted, nil
}

// tracked takes whatever git does not track to be absent.
func tracked(f tree.File) tree.File {
	if f.Kind == tree.Regular || f.Kind == tree.Symlink {
		return f
	}
	return tree.File{}
}

// Writable reports whether a relative path stays below where it starts, and out of every .git.
func Writable(name string) bool {
	return !strings.ContainsRune(name, 0) && !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "" || part == "." || part == ".." || isGitDir(part)
	})
}

// isGitDir allows for the other spellings that the file systems of macOS and Windows take for .git.
func isGitDir(name string) bool {
	name = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

func gitMode(f tree.File) string {
	switch {
	case f.Kind == tree.Symlink:
		return "120000"
	case f.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// writer leaves write errors to Flush.
type writer struct {
	*bufio.Writer
	objects object.Getter
}

func (w *writer) printf(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func (w *writer) entry(ctx context.Context, e entry) error {
	w.printf("diff --git %s %s\n", quote("a/"+e.from), quote("b/"+e.to))
	var sameMode string
	switch before, after := gitMode(e.before), gitMode(e.after); {
	case !e.before.Exists():
		w.printf("new file mode %s\n", after)
	case !e.after.Exists():
		w.printf("deleted file mode %s\n", before)
	case before != after:
		w.printf("old mode %s\nnew mode %s\n", before, after)
	default:
		sameMode = " " + before
	}
	if e.from != e.to {
		w.printf("similarity index %d%%\nrename from %s\nrename to %s\n", e.similarity, quote(e.from), quote(e.to))
	}
	if e.before.SameContent(e.after) {
		return nil
	}
	before, err := w.gitID(e.before)
	if err != nil {
		return err
	}
	after, err := w.gitID(e.after)
	if err != nil {
		return err
	}
	w.printf("index %s..%s%s\n", before, after, sameMode)
	return w.contents(ctx, e)
}

func (w *writer) contents(ctx context.Context, e entry) error {
	var texts [2][]byte
	for side, file := range [...]tree.File{e.before, e.after} {
		var err error
		if texts[side], err = io.ReadAll(io.LimitReader(w.open(file), textdiff.MaxBytes+1)); err != nil {
			return err
		}
	}
	d, err := textdiff.Compare(ctx, texts[0], texts[1])
	if err != nil {
		return err
	}
	if d.Summarised {
		return w.binary(e)
	}
	if hunks := d.Unified(); hunks != "" {
		w.printf("--- %s\n+++ %s\n%s", label("a/"+e.from, e.before), label("b/"+e.to, e.after), hunks)
	}
	return nil
}

// open reads a file as git sees it: a symlink holds its target.
func (w *writer) open(f tree.File) *io.SectionReader {
	if f.Kind == tree.Symlink {
		return io.NewSectionReader(strings.NewReader(f.Target), 0, int64(len(f.Target)))
	}
	return blob.Open(w.objects, f.Content)
}

func label(name string, f tree.File) string {
	if !f.Exists() {
		return "/dev/null"
	}
	return quote(name)
}

// quote writes a name with unusual bytes as a C string. Spaces count as unusual,
// since git misreads some names that it would itself leave bare.
func quote(name string) string {
	var quoted []byte
	for _, b := range []byte(name) {
		if i := strings.IndexByte("\"\\\t\n\r", b); i >= 0 {
			quoted = append(quoted, '\\', `"\tnr`[i])
		} else if b < ' ' || b > '~' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	if len(quoted) == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + string(quoted) + `"`
}
