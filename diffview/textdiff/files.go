package textdiff

import (
	"bytes"
	"context"
	"fmt"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Texts beyond either limit are summarised instead of compared.
const (
	MaxBytes = 4 << 20
	MaxLines = 200_000
)

// sniffBytes is how far IsBinary looks, which is as far as git does.
const sniffBytes = 8000

// IsBinary reports whether data starts like something other than text.
func IsBinary(data []byte) bool {
	return bytes.IndexByte(data[:min(len(data), sniffBytes)], 0) >= 0
}

// CompareFiles returns the difference between two files of any kind, either of
// which may be absent. It reads no more of a file than it can show.
func CompareFiles(ctx context.Context, objects object.Getter, a, b tree.File) (*Diff, error) {
	d, err := compareContents(ctx, objects, a, b)
	if err != nil {
		return nil, err
	}
	if !d.Summarised && d.Added+d.Deleted == 0 && a.Content != b.Content {
		d.Notes = append(d.Notes, "only a masked credential differs")
	}
	d.Notes = append(fileNotes(a, b), d.Notes...)
	return d, nil
}

func compareContents(ctx context.Context, objects object.Getter, a, b tree.File) (*Diff, error) {
	limit := int64(MaxBytes)
	huge := max(a.Size(), b.Size()) > MaxBytes
	if huge {
		limit = sniffBytes
	}
	dataA, err := blob.Read(objects, a.Content, limit)
	if err != nil {
		return nil, err
	}
	dataB, err := blob.Read(objects, b.Content, limit)
	if err != nil {
		return nil, err
	}
	reason := whyNotLines(dataA, dataB)
	if reason == "" && huge {
		reason = tooLarge
	}
	switch {
	case reason == "":
		return Compare(ctx, dataA, dataB)
	case a.Kind != tree.Regular || b.Kind != tree.Regular:
		return summary(reason, termtext.Bytes(max(a.Size(), b.Size()))), nil
	case a.Content == b.Content:
		return summary(reason, termtext.Bytes(a.Size())+", same contents"), nil
	}
	return summary(reason, sizes(a.Size(), b.Size())+", contents differ"), nil
}

const tooLarge = "too large to show"

func whyNotLines(a, b []byte) string {
	newline := []byte{'\n'}
	switch {
	case IsBinary(a) || IsBinary(b):
		return "binary"
	case max(len(a), len(b)) > MaxBytes || max(bytes.Count(a, newline), bytes.Count(b, newline)) > MaxLines:
		return tooLarge
	}
	return ""
}

func summary(reason, size string) *Diff {
	return &Diff{Summarised: true, Notes: []string{reason + ", " + size}}
}

func sizes(a, b int64) string {
	if from, to := termtext.Bytes(a), termtext.Bytes(b); from != to {
		return from + " to " + to
	}
	return termtext.Bytes(a)
}

func fileNotes(a, b tree.File) (notes []string) {
	if !a.Exists() || !b.Exists() {
		if b.Exists() {
			a = b
		}
		if a.Exists() && (a.Kind != tree.Regular || a.Size() == 0) {
			notes = append(notes, describe(a))
		}
		return notes
	}
	if a.Kind != b.Kind || a.Target != b.Target {
		notes = append(notes, describe(a)+" became "+describe(b))
	}
	if a.Kind == b.Kind && a.Mode != b.Mode {
		notes = append(notes, fmt.Sprintf("mode %04o to %04o", a.Mode, b.Mode))
	}
	if a.UID != b.UID || a.GID != b.GID {
		notes = append(notes, fmt.Sprintf("owner %d:%d to %d:%d", a.UID, a.GID, b.UID, b.GID))
	}
	return notes
}

func describe(f tree.File) string {
	switch {
	case f.Kind == tree.Symlink:
		return "symlink to " + termtext.Line(f.Target)
	case f.Kind == tree.Dir:
		return "directory"
	case f.Kind == tree.Regular && f.Size() == 0:
		return "empty file"
	}
	return f.Kind.String()
}
