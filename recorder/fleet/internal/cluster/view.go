package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// sweepEvery is how often a view looks for Leases that have run out.
const sweepEvery = 200 * time.Millisecond

// ErrLost is why a Recorder's Life ends.
var ErrLost = errors.New("the recorder was lost")

// Recorder is one as a gateway last saw it.
type Recorder struct {
	ID string
	Status
	// Life ends once it has left the fleet.
	Life context.Context
	// Heard is when its Lease last changed, by this host's clock, since another's cannot be trusted.
	Heard time.Time

	lease *lease
	end   context.CancelCauseFunc
}

func (r Recorder) leaseTime() time.Duration {
	return time.Duration(*r.lease.Spec.LeaseDurationSeconds) * time.Second
}

// Overdue reports whether it has missed some renewals.
func (r Recorder) Overdue() bool { return time.Since(r.Heard) > r.leaseTime()/2 }

// Listener hears of sessions, by name. It must not block.
type Listener struct {
	// Changed hears of each that gains or loses an owner.
	Changed func(session string)
	// Orphaned hears of each whose recorder went without giving it up. Of all the views, one hears of it.
	Orphaned func(session string)
}

// View follows a fleet's Leases, and deletes those that have run out. It is safe for concurrent use.
type View struct {
	cluster  *Cluster
	listener Listener

	mu        sync.Mutex
	recorders map[string]Recorder // by ID
	claims    map[string]*lease   // by session
	changed   chan struct{}
}

// Watch returns a view once it is up to date. It lasts until the context ends.
func (c *Cluster) Watch(ctx context.Context, listener Listener) (*View, error) {
	v := &View{cluster: c, listener: listener, recorders: map[string]Recorder{}, claims: map[string]*lease{}, changed: make(chan struct{})}
	selector := fleetLabel + "=" + c.fleet
	// The informer would try for ever, and say nothing of a missing permission.
	if _, err := c.leases.List(ctx, meta.ListOptions{LabelSelector: selector, Limit: 1}); err != nil {
		return nil, fmt.Errorf("find the fleet's recorders: %w", err)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: new(lease),
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options meta.ListOptions) (runtime.Object, error) {
				options.LabelSelector = selector
				return c.leases.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options meta.ListOptions) (watch.Interface, error) {
				options.LabelSelector = selector
				return c.leases.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(added any) { v.apply(nil, added) },
			UpdateFunc: v.apply,
			DeleteFunc: func(deleted any) {
				if missed, ok := deleted.(cache.DeletedFinalStateUnknown); ok {
					deleted = missed.Obj
				}
				v.apply(deleted, nil)
			},
		},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, ctx.Err()
	}
	go v.sweepUntil(ctx)
	return v, nil
}

func (v *View) apply(before, after any) {
	old, _ := before.(*lease)
	current, _ := after.(*lease)
	v.mu.Lock()
	defer v.mu.Unlock()
	if old != nil && (current == nil || holderOf(current) != holderOf(old)) {
		if session, ok := old.Annotations[sessionAnnotation]; ok {
			delete(v.claims, session)
			v.listener.Changed(session)
		} else if r, ok := v.recorders[holderOf(old)]; ok {
			r.end(ErrLost)
			delete(v.recorders, r.ID)
		}
	}
	if current != nil {
		v.note(current)
	}
	close(v.changed)
	v.changed = make(chan struct{})
}

func (v *View) note(l *lease) {
	if session, ok := l.Annotations[sessionAnnotation]; ok {
		v.claims[session] = l
		v.listener.Changed(session)
		return
	}
	var status Status
	if json.Unmarshal([]byte(l.Annotations[statusAnnotation]), &status) != nil || l.Spec.LeaseDurationSeconds == nil {
		return // it is none of ours
	}
	r, known := v.recorders[holderOf(l)]
	if !known {
		r.Life, r.end = context.WithCancelCause(context.Background())
	}
	if !known || r.lease.ResourceVersion != l.ResourceVersion {
		r.ID, r.Status, r.lease, r.Heard = holderOf(l), status, l, time.Now()
		v.recorders[r.ID] = r
	}
}

// Recorders lists them in no order. The channel is closed at the next change to any Lease.
func (v *View) Recorders() ([]Recorder, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Values(v.recorders)), v.changed
}

// Owner returns a session's recorder. If that has gone and its claim has yet to, claimed is set and the ID is empty.
func (v *View) Owner(session string) (owner Recorder, claimed bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	claim, claimed := v.claims[session]
	if claimed {
		owner = v.recorders[holderOf(claim)]
	}
	return owner, claimed
}

func (v *View) sweepUntil(ctx context.Context) {
	var troubled time.Time
	suspects := map[*lease]bool{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepEvery):
		}
		for _, l := range v.expired(troubled, suspects) {
			removed, err := v.cluster.remove(ctx, l)
			if err != nil {
				// If the API server is what is silent, the recorders must have time to reach it again.
				slog.Warn("delete a lease that has run out", "lease", l.Name, "error", err)
				troubled = time.Now()
				break
			}
			if session, ok := l.Annotations[sessionAnnotation]; ok && removed {
				v.listener.Orphaned(session)
			} else if removed {
				slog.Warn("a recorder is lost", "recorder", NameOf(holderOf(l)))
			}
		}
	}
}

// expired lists the Leases of silent recorders, and the claims of those that have gone. A
// fresh listing comes in no order, so a claim must be without its recorder at two sweeps.
func (v *View) expired(troubled time.Time, suspects map[*lease]bool) (leases []*lease) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range v.recorders {
		if min(time.Since(r.Heard), time.Since(troubled)) > r.leaseTime() {
			leases = append(leases, r.lease)
		}
	}
	earlier := maps.Clone(suspects)
	clear(suspects)
	for _, claim := range v.claims {
		if _, present := v.recorders[holderOf(claim)]; !present {
			if suspects[claim] = true; earlier[claim] {
				leases = append(leases, claim)
			}
		}
	}
	return leases
}
