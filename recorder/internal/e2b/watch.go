package e2b

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/vmm/guest"
)

type watchRequest struct {
	Path, WatcherID         string
	Recursive, IncludeEntry bool
}

// watcher is a client's place among the events that the guest keeps.
type watcher struct {
	mu sync.Mutex
	guest.PathRequest
	includeEntry bool
}

func (v *server) routeWatchers() {
	const service = "/filesystem.Filesystem/"
	streaming(v.envd, service+"WatchDir", call.watch)
	unary(v.envd, service+"CreateWatcher", func(c call, ctx context.Context, request watchRequest) (object, error) {
		w, err := c.startWatcher(ctx, request)
		return object{"watcherId": w.Watcher}, err
	})
	unary(v.envd, service+"GetWatcherEvents", func(c call, ctx context.Context, request watchRequest) (object, error) {
		events, err := c.changes(ctx, request.WatcherID, false)
		return object{"events": events}, err
	})
	unary(v.envd, service+"RemoveWatcher", func(c call, ctx context.Context, request watchRequest) (object, error) {
		return nil, c.endWatcher(ctx, request.WatcherID)
	})
}

func (c call) askGuest(ctx context.Context, op string, request guest.PathRequest) (guest.PathReply, error) {
	m, err := c.machine(ctx)
	if err != nil {
		return guest.PathReply{}, err
	}
	defer m.Keep()()
	return m.Guest.Path(ctx, op, request)
}

func (c call) startWatcher(ctx context.Context, request watchRequest) (*watcher, error) {
	w := &watcher{PathRequest: c.pathRequest(request.Path), includeEntry: request.IncludeEntry}
	w.Watcher, w.Recursive = rand.Text(), request.Recursive
	_, err := c.askGuest(ctx, guest.OpWatchStart, w.PathRequest)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.watchers[w.Watcher] = w
	}
	return w, err
}

func (c call) endWatcher(ctx context.Context, id string) error {
	c.mu.Lock()
	delete(c.watchers, id)
	c.mu.Unlock()
	_, err := c.askGuest(ctx, guest.OpWatchEnd, guest.PathRequest{Watcher: id})
	return err
}

func (c call) changes(ctx context.Context, id string, wait bool) ([]object, error) {
	c.mu.Lock()
	w := c.watchers[id]
	c.mu.Unlock()
	if w == nil {
		return nil, notFound("watcher %.100q not found", id)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Wait = wait
	found, err := c.askGuest(ctx, guest.OpWatchEvents, w.PathRequest)
	w.Offset += int64(len(found.Events))
	events := []object{}
	for _, change := range found.Events {
		event := object{"name": change.Name, "type": "EVENT_TYPE_" + strings.ToUpper(change.Type)}
		if events = append(events, event); w.includeEntry && change.Entry != nil {
			event["entry"] = entryJSON(*change.Entry)
		}
	}
	return events, err
}

func (c call) watch(ctx context.Context, request watchRequest, send func(object) error) error {
	life := c.lifetime()
	w, err := c.startWatcher(ctx, request)
	if err != nil {
		return err
	}
	defer func() {
		if life.Err() == nil { // or this would wake the machine
			_ = c.endWatcher(life, w.Watcher) // the client has gone
		}
	}()
	for err = send(object{"start": object{}}); err == nil; {
		var events []object
		if events, err = c.changes(ctx, w.Watcher, true); err == nil && len(events) == 0 {
			err = send(object{"keepalive": object{}})
		}
		for i := 0; i < len(events) && err == nil; i++ {
			err = send(object{"filesystem": events[i]})
		}
	}
	return err
}
