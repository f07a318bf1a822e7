package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/fulltext"
)

var _ sessions.Searcher = (*Store)(nil)

// Search implements sessions.Searcher. The index names the steps that may match, and their own text decides.
func (s *Store) Search(ctx context.Context, query sessions.Query) (found sessions.Found, err error) {
	if err := query.Check(); err != nil {
		return found, err
	}
	if err := s.indexNewSteps(ctx, query.Progress); err != nil {
		return found, fmt.Errorf("update the search index: %w", err)
	}
	candidates, err := s.candidates(query)
	if err != nil {
		return found, err
	}
	view := s.Masked(sessions.MaskAll)
	for _, id := range candidates {
		if err := ctx.Err(); err != nil {
			return found, err
		}
		hit, err := hitIn(view, id, query)
		if errors.Is(err, sessions.ErrNotFound) || err == nil && len(hit.Matches) == 0 {
			continue
		} else if err != nil {
			return found, err
		}
		if found.More = query.Limit > 0 && len(found.Hits) == query.Limit; found.More {
			break
		}
		found.Hits = append(found.Hits, hit)
	}
	slices.SortFunc(found.Hits, func(a, b sessions.Hit) int {
		return cmp.Or(b.Session.Updated.Compare(a.Session.Updated), cmp.Compare(a.Session.ID, b.Session.ID), a.Step.Number-b.Step.Number)
	})
	return found, s.reads.QueryRow(`SELECT count(*) FROM searchable WHERE partial`).Scan(&found.Partial)
}

// candidates returns the IDs of the steps that have a query's terms, the newest first.
func (s *Store) candidates(query sessions.Query) ([]string, error) {
	from, terms := `searchable WHERE ?2 = ''`, fulltext.Terms(query.Phrases)
	if terms != "" {
		from = `search CROSS JOIN searchable ON searchable.id = search.rowid WHERE search MATCH ?2`
	}
	head := ""
	if query.Within != nil {
		head = query.Within.Step.ID
	}
	return collect(s.reads, scanString, withLineage+`
		SELECT step FROM `+from+` AND (?1 = '' OR EXISTS (
			SELECT 1 FROM steps JOIN lineage ON lineage.lane = steps.lane AND number <= last WHERE steps.id = step))
		ORDER BY searchable.id DESC`, head, terms)
}

func hitIn(view sessions.Reader, id string, query sessions.Query) (hit sessions.Hit, err error) {
	if hit.Step, err = view.Step(id); err != nil {
		return hit, err
	}
	document, _ := fulltext.Load(view, hit.Step.Record, query.Fields) // the index counts a damaged step as partial
	if hit.Matches = document.Find(query.Phrases); query.Within != nil {
		hit.Session = query.Within.Session
	} else if len(hit.Matches) > 0 {
		hit.Session, err = view.Session(hit.Step.Session)
	}
	return hit, err
}

// Steps are indexed in short transactions, so that a recording is never held up for long.
const (
	stepsPerIndexing = 512
	bytesPerIndexing = 1 << 20
)

type indexEntry struct {
	step, terms string
	partial     bool
}

func (s *Store) indexNewSteps(ctx context.Context, progress func(done, total int)) error {
	var behind bool
	if err := s.reads.QueryRow(`SELECT (SELECT count(*) FROM steps) > (SELECT count(*) FROM searchable)`).Scan(&behind); err != nil || !behind {
		return err
	}
	missing, err := collect(s.reads, scanString, `SELECT id FROM steps WHERE id NOT IN (SELECT step FROM searchable) ORDER BY rowid`)
	if err != nil {
		return err
	}
	var entries []indexEntry
	size, view := 0, s.Masked(sessions.MaskAll) // so that no credential gets into the index
	for i, id := range missing {
		if step, err := view.Step(id); err == nil {
			// One damaged step must not stop the search of all the others.
			document, err := fulltext.Load(view, step.Record, nil)
			entries = append(entries, indexEntry{id, document.Terms(), document.Partial || err != nil})
			size += len(entries[len(entries)-1].terms)
		} else if !errors.Is(err, sessions.ErrNotFound) {
			return err
		}
		if len(entries) < stepsPerIndexing && size < bytesPerIndexing && i+1 < len(missing) && ctx.Err() == nil {
			continue
		}
		if err := cmp.Or(s.Update(func(tx *Tx) error { return tx.index(entries) }), ctx.Err()); err != nil {
			return err
		}
		if entries, size = nil, 0; progress != nil {
			progress(i+1, len(missing))
		}
	}
	return nil
}

// index passes over steps that have meanwhile been deleted, or indexed by another search.
func (tx *Tx) index(entries []indexEntry) error {
	// FTS5 writes out what it has gathered whenever another table's statement might fail, so its rows go in last.
	rows := make([]int64, len(entries))
	for i, entry := range entries {
		err := tx.sql.QueryRow(`INSERT OR IGNORE INTO searchable (step, partial) SELECT id, ? FROM steps WHERE id = ? RETURNING id`, entry.partial, entry.step).Scan(&rows[i])
		if err != nil && !isNoRows(err) {
			return err
		}
	}
	for i, entry := range entries {
		if rows[i] != 0 {
			if err := tx.exec(`INSERT INTO search (rowid, terms) VALUES (?, ?)`, rows[i], entry.terms); err != nil {
				return err
			}
		}
	}
	return nil
}
