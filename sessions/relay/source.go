package relay

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Source has more sessions than the store that answers for it. Each Fetch brings the store up to
// date, for as long as the context lasts, and does nothing if there is no such thing.
type Source interface {
	Sessions(ctx context.Context) ([]sessions.Session, error)
	// FetchSession takes a name or an ID.
	FetchSession(ctx context.Context, name string) error
	// FetchStep fetches a session that holds the step.
	FetchStep(ctx context.Context, id string) error
	FetchAll(ctx context.Context) error
}

// reasonNotFetched asks a reader which steps an object may belong to. Its earlier questions may have gone to another cache.
const reasonNotFetched sessions.Reason = "not_fetched"

// fetch brings what a question is about into the cache.
func (q question) fetch(ctx context.Context, cache *store.Store, source Source) (err error) {
	switch q.Method {
	case findSession:
		return source.FetchSession(ctx, q.Name)
	case findStep, listSteps, listTags:
		return source.FetchStep(ctx, q.Name)
	case search:
		if q.Query.Within != nil {
			return source.FetchStep(ctx, q.Query.Within.Step.ID)
		}
		return source.FetchAll(ctx)
	case prepare:
		for i := 0; err == nil && i < len(q.Names); i++ {
			err = source.FetchSession(ctx, q.Names[i])
		}
	case getObjects:
		for steps := q.Steps; len(q.Objects) > 0; steps = steps[1:] {
			if lacking, err := cache.Lacks(q.Objects[:1]); err != nil || len(lacking) == 0 {
				return err
			} else if len(steps) == 0 {
				return reasonNotFetched.Mark(sessions.Errorf(sessions.ErrNotFound, "this gateway has not fetched object %s, or its session has been deleted: try again", lacking[0]))
			}
			if _, unknown := cache.Step(steps[0]); unknown != nil {
				if err := source.FetchStep(ctx, steps[0]); err != nil {
					return err
				}
			}
		}
	}
	return err
}

// askedSteps remembers when a reader last asked about each step. The zero value is ready to use.
type askedSteps struct {
	mu    sync.Mutex
	turns map[string]int
	turn  int
}

func (a *askedSteps) add(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.turn++; a.turns == nil {
		a.turns = map[string]int{}
	}
	if id != "" {
		a.turns[id] = a.turn
	}
}

func (a *askedSteps) latestFirst() []string {
	const most = 100_000 // which fit in a question
	a.mu.Lock()
	defer a.mu.Unlock()
	ids := slices.SortedFunc(maps.Keys(a.turns), func(x, y string) int { return a.turns[y] - a.turns[x] })
	return ids[:min(len(ids), most)]
}
