package member

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/recorder/server"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
)

// ticketLife is how long reserved room waits for its machine.
const ticketLife = 30 * time.Second

var errFull = errors.New("the recorder is full")

// handler serves gateways: the recorder's own routes, and clients' requests with what package protocol adds to them.
func (m *member) handler(settings fleet.Settings) (http.Handler, error) {
	e2bID, err := m.serveE2B(settings)
	if err != nil {
		return nil, err
	}
	clients, mux := server.New(m.recorder, func() {}), http.NewServeMux()
	mux.Handle("/", clients)
	for route, serve := range map[string]func(*http.Request) (any, error){
		protocol.ReserveRoute:     m.reserveRoom,
		protocol.SessionsRoute:    m.listOwned,
		protocol.BreakpointsRoute: m.listBreakpoints,
		protocol.LocateRoute:      m.locate,
		protocol.UploadRoute:      m.uploadNow,
		protocol.AdoptRoute:       func(*http.Request) (any, error) { return nil, nil },
	} {
		mux.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
			if reply, err := serve(r); err != nil {
				refuse(w, err)
			} else {
				_ = json.NewEncoder(w).Encode(reply) // fails only if the gateway has gone
			}
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, end := context.WithCancel(r.Context())
		done, err := m.admit(ctx, r.Header, end)
		defer end()
		defer done()
		if err != nil {
			refuse(w, err)
			return
		}
		if r.Header.Get("Expect") != "" { // the gateway has kept the body back, in case of a refusal
			w.WriteHeader(http.StatusContinue)
			r.Header.Del("Expect")
		}
		if r = r.WithContext(ctx); r.Header.Get(api.E2BHeader) != "" {
			r.Header.Set(api.E2BHeader, e2bID)
			clients.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}), nil
}

func (m *member) serveE2B(settings fleet.Settings) (id string, err error) {
	settings.E2B.Key = protocol.E2BKey(settings.Key)
	ids, failed := make(chan string, 1), make(chan error, 1)
	go func() { failed <- m.recorder.ServeE2B(m.life, settings.E2B, func(id string) { ids <- id }) }()
	select {
	case id = <-ids:
	case err = <-failed:
	}
	return id, err
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusMisdirectedRequest
	if errors.Is(err, object.ErrDamaged) {
		status = http.StatusInternalServerError
	}
	w.Header().Set(protocol.RefusedHeader, "true")
	http.Error(w, err.Error(), status)
}

// admit does what a request's headers ask, and takes them out. Done must be called, even after a failure.
func (m *member) admit(ctx context.Context, header http.Header, cutOff func()) (done func(), err error) {
	var undo []func()
	done = func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	}
	take := func(key string) (names []string) {
		for _, value := range header.Values(key) {
			name, _ := url.QueryUnescape(value) // a gateway has escaped it
			names = append(names, name)
		}
		header.Del(key)
		return names
	}
	owned, copied, tickets := take(protocol.OwnHeader), take(protocol.CopyHeader), take(protocol.TicketHeader)
	if len(owned) == 0 && len(copied)+len(tickets) > 0 {
		if err := m.countStarting(1); err != nil {
			return done, err
		}
		undo = append(undo, func() { _ = m.countStarting(-1) }) // which never fails
	}
	for _, ticket := range tickets {
		undo = append(undo, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.tickets, ticket)
		})
	}
	for _, name := range owned {
		h, err := m.enter(ctx, name, false)
		if errors.Is(err, errAbsent) {
			continue // which the request will find out
		} else if err != nil {
			return done, err
		}
		stop := context.AfterFunc(h.requests, cutOff)
		undo = append(undo, func() { m.exit(h, true) }, func() { stop() })
	}
	for _, name := range copied {
		undo = append(undo, m.copies.Keep(name))
		if err := m.Copy(ctx, name); err != nil {
			return done, err
		}
	}
	return done, nil
}

// countStarting refuses such a request during a drain, which waits for those that it has.
func (m *member) countStarting(change int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change > 0 && m.drainingLocked() {
		return errDraining
	}
	m.starting += change
	return nil
}

func (m *member) loadLocked() int {
	maps.DeleteFunc(m.tickets, func(_ string, until time.Time) bool { return time.Now().After(until) })
	return len(m.recorder.Machines()) + len(m.tickets)
}

func (m *member) reserveRoom(*http.Request) (any, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drainingLocked() {
		return nil, errDraining
	} else if m.loadLocked() >= m.MaxMachines {
		return nil, errFull
	}
	ticket := rand.Text()
	m.tickets[ticket] = time.Now().Add(ticketLife)
	return ticket, nil
}

func (m *member) listOwned(*http.Request) (any, error) {
	all, err := m.copies.Store.Sessions()
	return slices.DeleteFunc(all, func(session sessions.Session) bool { return !m.owns(session.Name) }), err
}

func (m *member) listBreakpoints(*http.Request) (any, error) {
	all, err := m.recorder.Breakpoints()
	return slices.DeleteFunc(all, func(b api.Breakpoints) bool { return !m.owns(b.Session) }), err
}

func (m *member) owns(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.held[name]
	return h != nil && h.phase != adopting && !h.moved
}

func (m *member) locate(r *http.Request) (any, error) {
	s, id := m.copies.Store, r.URL.Query().Get("id")
	var match protocol.Match
	if session, err := s.Session(id); err == nil && m.owns(session.Name) {
		return protocol.Match{Name: session.Name}, nil
	}
	step, err := s.Step(id)
	if err != nil {
		return match, nil
	}
	for _, h := range m.holdings() {
		session, err := s.Session(h.name)
		if err != nil || !m.owns(h.name) {
			continue
		}
		if there, err := s.Steps(session.Head, step.Number, step.Number); err == nil && len(there) > 0 && there[0].ID == step.ID {
			match = match.Better(protocol.Match{Name: h.name, Inherited: session.Parent != "" && step.Number <= session.Fork})
		}
	}
	return match, nil
}

func (m *member) uploadNow(r *http.Request) (any, error) {
	h := m.holdingOf(r.URL.Query().Get("session"))
	if h == nil {
		return nil, nil
	} else if r.URL.Query().Has("memory") {
		return nil, m.uploadWhole(r.Context(), h)
	}
	return nil, m.Upload(r.Context(), h.name, false)
}
