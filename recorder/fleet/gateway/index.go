package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote"
)

const (
	// surveyEvery is how often the whole bucket is listed. Between surveys, only a prune goes unnoticed.
	surveyEvery = 5 * time.Minute
	// parallel bounds the sessions that one request fetches at a time.
	parallel = 8
	// minID is the shortest text that is taken for an ID.
	minID = 4
)

// index is the bucket's list of sessions. A session changes only while it has an owner, so the Leases say which to read again.
type index struct {
	// surveyed is closed once the first survey has ended.
	surveyed chan struct{}

	mu       sync.Mutex
	err      error
	sessions map[string]*remote.Live
	// stale has when each session gained or lost an owner, unless it has been read since.
	stale map[string]time.Time
	// read has those that were read again since the last survey began.
	read map[string]bool
	// heads has the names of the sessions that ended in each step at the last listing.
	heads map[string][]string
}

func newIndex() *index {
	return &index{surveyed: make(chan struct{}), stale: map[string]time.Time{}, read: map[string]bool{}}
}

func (x *index) invalidate(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stale[name] = time.Now()
}

// doubt has a session read again if it is listed, as one that was pruned is until the next survey.
func (x *index) doubt(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.sessions[name] != nil {
		x.stale[name] = time.Now()
	}
}

func (g *gateway) surveyOften() {
	x, survey := g.index, new(remote.Survey)
	for ended := sync.OnceFunc(func() { close(x.surveyed) }); ; {
		pause := surveyEvery
		x.mu.Lock()
		clear(x.read)
		x.mu.Unlock()
		all, err := g.bucket.All(g.life, survey)
		x.mu.Lock()
		if err == nil {
			// What was read of a session during the survey may be newer than what the survey saw.
			for name := range x.read {
				x.stale[name] = time.Now()
			}
			x.sessions, x.err = all, nil
		} else if pause = time.Second; x.sessions == nil {
			x.err = err
		}
		x.mu.Unlock()
		if ended(); err != nil && g.life.Err() == nil {
			slog.Error("list the bucket", "error", err)
		}
		select {
		case <-time.After(pause):
		case <-g.life.Done():
			return
		}
	}
}

// indexed returns the sessions that the bucket has, but for those named in except.
func (g *gateway) indexed(ctx context.Context, except map[string]bool) ([]*remote.Live, error) {
	x := g.index
	select {
	case <-x.surveyed:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	x.mu.Lock()
	stale, err := maps.Clone(x.stale), x.err
	x.mu.Unlock()
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4 * parallel)
	for name, since := range stale {
		if !except[name] {
			group.Go(func() error { return g.readAgain(ctx, name, since) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(x.sessions)), func(live *remote.Live) bool { return except[live.Session.Name] }), nil
}

func (g *gateway) readAgain(ctx context.Context, name string, since time.Time) error {
	_, claimed := g.view.Owner(name)
	live, err := g.bucket.Find(ctx, name)
	if err != nil && !errors.Is(err, object.ErrDamaged) { // which the survey reports
		return err
	}
	x := g.index
	x.mu.Lock()
	defer x.mu.Unlock()
	current, stale := x.stale[name]
	if !stale {
		return nil // a later read has come first
	}
	if x.sessions[name], x.read[name] = live.Brief(), true; live == nil {
		delete(x.sessions, name)
	}
	if !claimed && current.Equal(since) {
		delete(x.stale, name)
	}
	return nil
}

// Sessions implements relay.Source. Those that have an owner are as it has them.
func (g *gateway) Sessions(ctx context.Context) ([]sessions.Session, error) {
	all, owned := []sessions.Session{}, map[string]bool{}
	for _, session := range slices.Concat(askAll[[]sessions.Session](ctx, g, http.MethodPost, protocol.SessionsRoute)...) {
		if !owned[session.Name] { // it may have moved between two answers
			all, owned[session.Name] = append(all, session), true
		}
	}
	rest, err := g.indexed(ctx, owned)
	if err != nil {
		return nil, err
	}
	for _, live := range rest {
		all = append(all, live.Session)
	}
	ids, heads := map[string]bool{}, map[string][]string{}
	for _, session := range all {
		ids[session.ID], heads[session.Head] = true, append(heads[session.Head], session.Name)
	}
	for i, session := range all {
		if !ids[session.Parent] {
			all[i].Parent, all[i].Fork = "", 0
		}
	}
	slices.SortFunc(all, func(a, b sessions.Session) int {
		return cmp.Or(b.Updated.Compare(a.Updated), cmp.Compare(a.Name, b.Name))
	})
	g.index.mu.Lock()
	defer g.index.mu.Unlock()
	g.index.heads = heads
	return all, nil
}

// resolve returns the name of the session that a ref is of. If there is none, it returns the ref's own, with found unset.
func (g *gateway) resolve(ctx context.Context, ref string) (name string, found bool, err error) {
	name, _, _ = strings.Cut(ref, "@")
	if _, claimed := g.view.Owner(name); claimed {
		return name, true, nil
	} else if sessions.CheckName(name) != nil {
		return name, false, nil
	}
	live, err := g.bucket.Find(ctx, name)
	if live != nil || err != nil || len(name) < minID || strings.Trim(name, "0123456789abcdef") != "" {
		return name, live != nil, err
	}
	located, err := g.locate(ctx, name)
	return cmp.Or(located, name), located != "", err
}

// locate returns the name of the session that has an ID, or that a step's ID leads to. It is empty if there is none.
func (g *gateway) locate(ctx context.Context, id string) (string, error) {
	var best protocol.Match
	for _, match := range askAll[protocol.Match](ctx, g, http.MethodPost, protocol.LocateRoute+"?id="+url.QueryEscape(id)) {
		best = best.Better(match)
	}
	if best.Name != "" && !best.Inherited {
		return best.Name, nil
	}
	all, err := g.indexed(ctx, nil)
	for _, live := range all {
		if session := live.Session; session.ID == id {
			return session.Name, nil
		} else if number, found := live.StepNumber(id); found {
			best = best.Better(protocol.Match{Name: session.Name, Inherited: session.Parent != "" && number <= session.Fork})
		}
	}
	return best.Name, err
}
