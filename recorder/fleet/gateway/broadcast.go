package gateway

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// askLimit is how long a question to all the recorders waits for one that has stalled.
const askLimit = 5 * time.Second

// askAll returns the replies of the recorders that answer. What the others had is in the bucket, or is lost with them.
func askAll[Reply any](ctx context.Context, g *gateway, method, path string) (replies []Reply) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	all, _ := g.view.Recorders()
	for _, r := range all {
		asking.Go(func() {
			if reply, err := call[Reply](ctx, g, destination{Recorder: r}, method, path); err == nil {
				mu.Lock()
				defer mu.Unlock()
				replies = append(replies, reply)
			}
		})
	}
	asking.Wait()
	return replies
}

func (g *gateway) status(r *http.Request) (any, error) {
	status := api.Status{PID: os.Getpid(), Machines: []api.Machine{}, StoreFormat: store.FormatVersion}
	for _, one := range askAll[api.Status](r.Context(), g, r.Method, r.URL.Path) {
		status.Machines = append(status.Machines, one.Machines...)
	}
	return status, nil
}

func (g *gateway) cancel(r *http.Request) (any, error) {
	if len(askAll[api.None](r.Context(), g, r.Method, r.URL.EscapedPath())) == 0 {
		return nil, sessions.Errorf(sessions.ErrNotFound, "no request with the id %q is under way", r.PathValue("request"))
	}
	return api.None{}, nil
}

func (g *gateway) breakpoints(r *http.Request) (any, error) {
	all := slices.Concat(askAll[[]api.Breakpoints](r.Context(), g, http.MethodPost, protocol.BreakpointsRoute)...)
	indexed, err := g.indexed(r.Context(), nil)
	for _, live := range indexed {
		set := sessions.Breakpoints{Pause: live.Breakpoints.Pause, Conditions: jsonview.List(live.Breakpoints.Conditions)}
		if _, claimed := g.view.Owner(live.Session.Name); !claimed && (set.Pause != nil || len(set.Conditions) > 0) {
			all = append(all, api.Breakpoints{Session: live.Session.Name, SessionID: live.Session.ID, Breakpoints: set})
		}
	}
	slices.SortFunc(all, func(a, b api.Breakpoints) int { return strings.Compare(a.Session, b.Session) })
	return jsonview.List(all), err
}

// followAll keeps a streamed request open to every recorder, present and future, until the context ends. It passes each stream to
// read, in a goroutine of its own. Opened is called once the present ones have been tried.
func (g *gateway) followAll(ctx context.Context, method, path string, opened func(), read func(io.Reader)) {
	var streams, first sync.WaitGroup
	defer streams.Wait()
	follow := func(r cluster.Recorder, tried func()) {
		for ctx.Err() == nil && r.Life.Err() == nil {
			attempt, cancel := context.WithCancel(ctx)
			stalled := time.AfterFunc(askLimit, tried)
			body, err := g.open(attempt, destination{Recorder: r}, method, path)
			stalled.Stop()
			if tried(); err == nil {
				read(body)
				_ = body.Close() // it was only read
			}
			cancel()
			time.Sleep(retryPause)
		}
		tried()
	}
	following, announce := map[string]bool{}, sync.OnceFunc(func() {
		first.Wait()
		opened()
	})
	for {
		all, changed := g.view.Recorders()
		for _, r := range all {
			if !following[r.ID] {
				following[r.ID] = true
				first.Add(1)
				streams.Go(func() { follow(r, sync.OnceFunc(first.Done)) })
			}
		}
		announce()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// streamAll answers a client with what every recorder streams to the same request. Relay takes each stream, and a way to write to the client.
func (g *gateway) streamAll(serving context.Context, first api.Message, relay func(stream io.Reader, write func(any))) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, hangUp := context.WithCancel(r.Context())
		defer hangUp()
		if r.Method == http.MethodGet { // a viewer can go to another gateway at once, but a debugger's held calls would run
			defer context.AfterFunc(serving, hangUp)()
		}
		var mu sync.Mutex
		w.Header().Set("Content-Type", api.StreamType)
		write := func(message any) {
			mu.Lock()
			defer mu.Unlock()
			if json.NewEncoder(w).Encode(message) != nil || http.NewResponseController(w).Flush() != nil {
				hangUp()
			}
		}
		g.followAll(ctx, r.Method, r.URL.EscapedPath(), func() { write(first) }, func(stream io.Reader) { relay(stream, write) })
		return nil
	}
}

var sessionsChanged = api.Message{Event: &api.Event{Type: api.SessionsChanged}}

func relayEvents(stream io.Reader, write func(any)) {
	for decoder := json.NewDecoder(stream); ; {
		var message json.RawMessage
		if decoder.Decode(&message) != nil {
			write(sessionsChanged) // the recorder's machines may have gone with it
			return
		}
		write(message)
	}
}

func relayNothing(stream io.Reader, _ func(any)) { _, _ = io.Copy(io.Discard, stream) } // any end is the end
