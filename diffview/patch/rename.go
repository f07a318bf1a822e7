package patch

import (
	"context"
	"slices"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

const (
	// minSimilarity is the percentage of lines that an edited file must keep to count as renamed.
	minSimilarity = 50
	// maxCandidates bounds the pairs of files that are searched for edited renames.
	maxCandidates = 1000
)

// Renames maps the new path of each file that the changes rename to its old one.
func Renames(ctx context.Context, objects object.Getter, changes []diffview.Change) (map[string]string, error) {
	entries := make([]entry, len(changes))
	for i, change := range changes {
		entries[i] = entry{from: change.Path, to: change.Path, before: change.A, after: change.B}
	}
	entries, err := findRenames(ctx, objects, entries)
	renames := map[string]string{}
	for _, e := range entries {
		if e.from != e.to {
			renames[e.to] = e.from
		}
	}
	return renames, err
}

// findRenames joins each deleted file to a created one with the same or similar contents.
func findRenames(ctx context.Context, objects object.Getter, entries []entry) ([]entry, error) {
	uses := map[string]int{}
	for _, e := range entries {
		uses[e.to]++
	}
	var deleted, created []*entry
	byContent := map[blob.Blob][]*entry{}
	for i, e := range entries {
		switch {
		case uses[e.to] > 1: // a change of type
		case e.before.Size() > 0 && !e.after.Exists():
			deleted = append(deleted, &entries[i])
			byContent[e.before.Content] = append(byContent[e.before.Content], &entries[i])
		case e.after.Size() > 0 && !e.before.Exists():
			created = append(created, &entries[i])
		}
	}
	for _, to := range created {
		if same := byContent[to.after.Content]; len(same) > 0 {
			byContent[to.after.Content] = same[1:]
			join(same[0], to, 100)
		}
	}
	deleted = slices.DeleteFunc(deleted, func(e *entry) bool { return !e.before.Exists() })
	created = slices.DeleteFunc(created, func(e *entry) bool { return e.before.Exists() })
	if len(deleted)*len(created) <= maxCandidates {
		for _, to := range created {
			if err := joinLikeliest(ctx, objects, deleted, to); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return !e.before.Exists() && !e.after.Exists() }), nil
}

func joinLikeliest(ctx context.Context, objects object.Getter, deleted []*entry, to *entry) error {
	var best *entry
	bestScore := minSimilarity - 1
	for _, from := range deleted {
		if a, b := from.before.Size(), to.after.Size(); 2*min(a, b) < max(a, b) {
			continue
		}
		d, err := textdiff.CompareFiles(ctx, objects, from.before, to.after)
		if err != nil {
			return err
		}
		kept := len(d.Lines) - d.Added - d.Deleted
		if score := 100 * kept / max(1, kept+max(d.Added, d.Deleted)); score > bestScore {
			best, bestScore = from, score
		}
	}
	if best != nil {
		join(best, to, bestScore)
	}
	return nil
}

func join(from, to *entry, similarity int) {
	to.from, to.before, to.similarity = from.from, from.before, similarity
	from.before = tree.File{}
}
