package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
)

const (
	// reserveLimit keeps one recorder that has stalled from holding up the queue.
	reserveLimit = 2 * time.Second
	// maxOrphans bounds the sessions that wait to be recovered.
	maxOrphans = 10_000
)

var errNoRecorders = notBegun{errors.New("the fleet has no recorder that is ready")}

// queue serves new sessions in order of arrival, and remembers where they went.
type queue struct {
	// first is held by the one that is looking for room. It is a channel, since that serves them in order.
	first   chan struct{}
	waiting atomic.Int64

	mu sync.Mutex
	// sent has when each recorder was given a session. Its Lease does not count those yet.
	sent map[string][]time.Time
}

func newQueue() *queue { return &queue{first: make(chan struct{}, 1), sent: map[string][]time.Time{}} }

func (q *queue) note(r cluster.Recorder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sent[r.ID] = append(q.sent[r.ID], time.Now())
}

// candidates lists the recorders that take new work, the emptiest first.
func (g *gateway) candidates() []cluster.Recorder {
	all, _ := g.view.Recorders()
	all = slices.DeleteFunc(all, func(r cluster.Recorder) bool { return r.Draining })
	// If all are overdue, it is the API server that is silent.
	if prompt := slices.DeleteFunc(slices.Clone(all), cluster.Recorder.Overdue); len(prompt) > 0 {
		all = prompt
	}
	g.queue.mu.Lock()
	defer g.queue.mu.Unlock()
	uncounted := map[string][]time.Time{}
	for i, r := range all {
		uncounted[r.ID] = slices.DeleteFunc(g.queue.sent[r.ID], r.Heard.After)
		all[i].Machines += len(uncounted[r.ID])
	}
	g.queue.sent = uncounted
	slices.SortStableFunc(all, func(a, b cluster.Recorder) int { return cmp.Compare(a.Machines*b.Capacity, b.Machines*a.Capacity) })
	return all
}

// anywhere chooses the emptiest recorder, whether or not it has room.
func (g *gateway) anywhere(context.Context) (destination, error) {
	all := g.candidates()
	if len(all) == 0 {
		return destination{}, errNoRecorders
	}
	g.queue.note(all[0]) // so that another is tried next, should it have died
	return destination{Recorder: all[0]}, nil
}

// always chooses the same recorder for a key on every gateway, for as long as that recorder stays.
func (g *gateway) always(key string) chooser {
	return func(context.Context) (destination, error) {
		all, _ := g.view.Recorders()
		if all = slices.DeleteFunc(all, func(r cluster.Recorder) bool { return r.Draining }); len(all) == 0 {
			return destination{}, errNoRecorders
		}
		return destination{Recorder: slices.MinFunc(all, func(a, b cluster.Recorder) int {
			x, y := sha256.Sum256([]byte(a.ID+key)), sha256.Sum256([]byte(b.ID+key))
			return bytes.Compare(x[:], y[:])
		})}, nil
	}
}

// ownerOf chooses a session's owner, or else a recorder to become that. Such a one need not have room: it then stops an idle machine.
func (g *gateway) ownerOf(name string) chooser {
	return func(ctx context.Context) (to destination, err error) {
		owner, claimed := g.view.Owner(name)
		if to.Recorder = owner; !claimed {
			to, err = g.anywhere(ctx)
		} else if owner.ID == "" {
			err = notBegun{fmt.Errorf("the recorder of %s was lost", name)}
		}
		to.own = name
		return to, err
	}
}

// forkOf chooses where to run throwaway machines of a session: on its owner, which has its memory, or else always in the same place.
func (g *gateway) forkOf(name string) chooser {
	return g.copying(func(ctx context.Context) (destination, error) {
		if owner, _ := g.view.Owner(name); owner.ID != "" && !owner.Draining {
			return destination{Recorder: owner}, nil
		}
		return g.always(name)(ctx)
	}, name)
}

// copying has the chosen recorder fetch a session's steps, once they and their memory are in the bucket. The name may be empty.
func (g *gateway) copying(choose chooser, name string) chooser {
	return func(ctx context.Context) (destination, error) {
		to, err := choose(ctx)
		if owner, _ := g.view.Owner(name); err == nil && owner.ID != to.ID {
			err = g.flush(ctx, name, true)
		}
		to.copies = append(to.copies, name)
		return to, err
	}
}

// withRoom chooses a recorder that has room for another machine, and waits for one if need be. The owner of near comes first.
func (g *gateway) withRoom(near string) chooser {
	return func(ctx context.Context) (destination, error) {
		full := api.ReasonFleetFull.Mark(fmt.Errorf("no recorder had room for another machine in %s: try again, stop some sessions, or add recorders", g.QueueTime))
		g.queue.waiting.Add(1)
		defer g.queue.waiting.Add(-1)
		// However short the time, it allows for one look.
		ctx, cancel := context.WithTimeoutCause(ctx, max(g.QueueTime, reserveLimit), full)
		defer cancel()
		select {
		case g.queue.first <- struct{}{}:
			defer func() { <-g.queue.first }()
		case <-ctx.Done():
			return destination{}, context.Cause(ctx)
		}
		for {
			all := g.candidates()
			if owner, _ := g.view.Owner(near); owner.ID != "" && !owner.Overdue() {
				all = slices.Insert(all, 0, owner)
			}
			for _, r := range all {
				if ticket, err := g.reserve(ctx, r); err == nil {
					return destination{Recorder: r, ticket: ticket}, nil
				}
			}
			select {
			case <-time.After(2 * retryPause):
			case <-ctx.Done():
				return destination{}, context.Cause(ctx)
			}
		}
	}
}

func (g *gateway) reserve(ctx context.Context, r cluster.Recorder) (ticket string, err error) {
	ctx, cancel := context.WithTimeout(ctx, reserveLimit)
	defer cancel()
	if ticket, err = call[string](ctx, g, destination{Recorder: r}, http.MethodPost, protocol.ReserveRoute); err == nil {
		g.queue.note(r)
	}
	return ticket, err
}

// recoverOrphans has each session of a lost recorder adopted, so that it says what was lost even if no client comes back for it.
func (g *gateway) recoverOrphans(orphans <-chan string) {
	for {
		select {
		case <-g.life.Done():
			return
		case name := <-orphans:
			err := persist(g.life, func() error {
				to, err := g.ownerOf(name)(g.life)
				if err == nil {
					_, err = call[any](g.life, g, to, http.MethodPost, protocol.AdoptRoute)
				}
				return err
			})
			if err != nil && g.life.Err() == nil {
				slog.Warn("recover a session of a lost recorder", "session", name, "error", err)
			}
		}
	}
}
