package remote

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
)

// maxPage bounds the sessions that a listing holds at a time.
const maxPage = 200

// Listed is a session as its pusher described it. Updated is when it was pushed, and Task may be cut short.
type Listed struct {
	sessions.Session
	// From names the session that it left after step Fork.
	From      string
	Snapshots int
	// Diverged is set if another session has the same name.
	Diverged bool
}

// ListOptions choose what is listed. The zero value lists everything.
type ListOptions struct {
	// After is the last name of an earlier listing.
	After string
	// Limit bounds the names listed.
	Limit int
	// Where is as for Session.Matches.
	Where map[string]string
}

// List yields pages of sessions, in the order of their keys, where fix.1 comes before fix. It goes round damaged entries, and ends with an error if there were any.
func (r *Remote) List(ctx context.Context, options ListOptions) iter.Seq2[[]Listed, error] {
	return func(yield func([]Listed, error) bool) {
		l := &lister{Remote: r, ListOptions: options, yield: yield}
		if err := l.run(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(nil, fmt.Errorf("list %s: %w", r.Address(), err))
		}
	}
}

var errEnough = errors.New("the caller has had enough")

type lister struct {
	*Remote
	ListOptions
	yield          func([]Listed, error) bool
	listed, failed int
}

func (l *lister) run(ctx context.Context) error {
	if err := l.checkFormat(ctx); err != nil {
		return err
	}
	after := ""
	if l.After != "" {
		after = prefixOf(l.After) + "~"
	}
	var names [][]string
	for keys, err := range l.tipKeys(ctx, entryDir, after) {
		if errors.Is(err, object.ErrDamaged) {
			l.skip(err)
			continue
		} else if err != nil {
			return err
		}
		// Without a filter, no more entries are read than will be shown.
		if names = append(names, keys); len(names) == maxPage || len(l.Where) == 0 && l.listed+len(names) == l.Limit {
			if err := l.page(ctx, names); err != nil {
				return err
			}
			if names = nil; l.full() {
				break
			}
		}
	}
	if err := l.page(ctx, names); err != nil || l.failed == 0 {
		return err
	}
	return damagedf("%d of its entries could not be read", l.failed)
}

func (l *lister) full() bool { return l.Limit > 0 && l.listed >= l.Limit }

func (l *lister) skip(damage error) {
	l.failed++
	l.sayf("%v", damage)
}

func (l *lister) page(ctx context.Context, names [][]string) error {
	found, damage := make([][]Listed, len(names)), make([]error, len(names))
	err := inParallel(ctx, names, func(ctx context.Context, i int, keys []string) error {
		for _, key := range keys {
			e, err := l.readEntry(ctx, key)
			if errors.As(err, new(deleted)) {
				continue
			} else if errors.Is(err, object.ErrDamaged) {
				damage[i] = err
			} else if err != nil {
				return err
			} else if session := e.session(); session.Matches(l.Where) {
				found[i] = append(found[i], Listed{session, e.Parent, e.Summary.Snapshots, len(keys) > 1})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var page []Listed
	for i := 0; i < len(names) && !l.full(); i++ {
		if damage[i] != nil {
			l.skip(damage[i])
		}
		page, l.listed = slices.Concat(page, found[i]), l.listed+min(len(found[i]), 1)
	}
	if len(page) > 0 && !l.yield(page, nil) {
		return errEnough
	}
	return nil
}

func (e *entry) session() sessions.Session {
	s := e.Summary
	return sessions.Session{
		ID: s.ID, Name: e.Name, Head: e.Head, Steps: e.Steps, Fork: e.Fork, LastExit: s.LastExit, Created: s.Created, Updated: s.Pushed, Details: s.Details,
	}
}
