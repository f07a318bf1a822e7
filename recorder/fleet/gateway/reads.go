package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/transfer"
)

const (
	evictEvery = time.Minute
	// sizeEvery is how many sessions a search fetches between two looks at the cache's size.
	sizeEvery = 64
)

// flush has a session's owner, if it has one, upload all that it has acknowledged.
func (g *gateway) flush(ctx context.Context, name string, withMemory bool) error {
	query := url.Values{"session": {name}}
	if withMemory {
		query.Set("memory", "")
	}
	return persist(ctx, func() (err error) {
		if owner, _ := g.view.Owner(name); owner.ID != "" {
			_, err = call[any](ctx, g, destination{Recorder: owner}, http.MethodPost, protocol.UploadRoute+"?"+query.Encode())
		}
		if errors.Is(err, api.ReasonDisconnected) {
			return notBegun{err} // asking twice does no harm
		}
		return err
	})
}

// fetch brings the copy of a session up to date, and keeps it for as long as the context lasts.
func (g *gateway) fetch(ctx context.Context, name string) (found bool, err error) {
	context.AfterFunc(ctx, g.copies.Keep(name))
	if err := g.flush(ctx, name, false); err != nil {
		return false, err
	}
	return g.copies.Refresh(ctx, name, transfer.ToRead, nil)
}

// FetchSession implements relay.Source. It takes any ref.
func (g *gateway) FetchSession(ctx context.Context, ref string) error {
	name, _, err := g.resolve(ctx, ref)
	if err != nil || sessions.CheckName(name) != nil {
		return err
	}
	if found, err := g.fetch(ctx, name); found || err != nil {
		return err
	}
	// The store may still have it under an ID.
	if stale, err := g.copies.Store.Session(name); err == nil {
		_, err = g.fetch(ctx, stale.Name)
		return err
	}
	return nil
}

// FetchStep implements relay.Source.
func (g *gateway) FetchStep(ctx context.Context, id string) error {
	g.index.mu.Lock()
	names := slices.Clone(g.index.heads[id])
	g.index.mu.Unlock()
	// Any of them has the step, and a few are enough for its tags and notes.
	names = names[:min(len(names), parallel)]
	s := g.copies.Store
	if step, err := s.Step(id); err == nil {
		if session, err := s.Session(step.Session); err == nil && !slices.Contains(names, session.Name) {
			names = append(names, session.Name)
		}
	}
	for _, name := range names {
		if _, err := g.fetch(ctx, name); err != nil {
			return err
		}
	}
	if _, err := s.Step(id); !errors.Is(err, sessions.ErrNotFound) {
		return nil
	}
	name, err := g.locate(ctx, id)
	if name != "" && err == nil {
		_, err = g.fetch(ctx, name)
	}
	return err
}

// FetchAll implements relay.Source.
func (g *gateway) FetchAll(ctx context.Context) error {
	all, err := g.indexed(ctx, nil)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, fetched := 0, 0; i < len(all) && failed.Err() == nil; i++ {
		name := all[i].Session.Name
		present[name] = true
		context.AfterFunc(ctx, g.copies.Keep(name))
		if _, claimed := g.view.Owner(name); !claimed && g.copies.Version(ctx, name) == all[i].Version {
			continue
		}
		fetched++
		measure := fetched%sizeEvery == 0
		group.Go(func() error {
			if measure && g.reader.StoreBytes() > g.CacheBytes {
				return sessions.Errorf(sessions.ErrInvalid, "a search of the whole fleet needs all of its recordings, which are more than the gateway's cache of %s: search one session, or raise --cache", humanize.IBytes(uint64(g.CacheBytes)))
			}
			_, err := g.fetch(ctx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = g.copies.Evict(ctx, func(name string, _ time.Duration) bool { return !present[name] })
	return err
}

// evictCopies keeps the cache to its size, by forgetting first what has been unused for longest.
func (g *gateway) evictCopies() {
	for {
		select {
		case <-g.life.Done():
			return
		case <-time.After(evictEvery):
		}
		var err error
		for age := 64 * time.Hour; err == nil && age >= evictEvery/2 && g.reader.StoreBytes() > g.CacheBytes; age /= 4 {
			var evicted int
			if evicted, err = g.copies.Evict(g.life, func(_ string, unused time.Duration) bool { return unused > age }); evicted > 0 && err == nil {
				_, err = g.reader.GC(g.life, api.GC{}, api.Listener{})
			}
		}
		if err != nil && g.life.Err() == nil {
			slog.Error("free the cache's space", "error", err)
		}
	}
}
