package recorder

import (
	"context"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// SnapshotCosts lists the memory snapshots of the named sessions, or with no names of every session.
func SnapshotCosts(ctx context.Context, s *store.Store, names []string) ([]store.SnapshotCost, error) {
	var ids []string
	for _, name := range names {
		session, err := sessions.Find(s, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, session.ID)
	}
	costs, err := s.SnapshotCosts(ctx, ids...)
	return jsonview.List(costs), err
}
