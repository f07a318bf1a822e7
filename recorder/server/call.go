package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/query"
	"github.com/stepwind/stepwind/sessions"
)

// maxBody bounds a request's JSON. Files travel as uploads.
const maxBody = 64 << 20

// call is a decoded request.
type call[Body any] struct {
	// ctx ends when the request is cancelled by its ID, and not when the client hangs up.
	ctx context.Context
	// target is the variable in the route's path.
	target   string
	body     Body
	listener api.Listener
}

// register adds a route. Its handler may fail only before it writes.
func register[Body, Reply any](s *Server, route api.Route[Body, Reply], serve func(http.ResponseWriter, *http.Request) error) {
	s.routes = append(s.routes, routeInfo{route.Method, route.Path, reflect.TypeFor[Body](), reflect.TypeFor[Reply]()})
	s.mux.HandleFunc(route.Method+" "+route.Path, func(w http.ResponseWriter, request *http.Request) {
		if err := serve(w, request); err != nil {
			reply(w, nil, err)
		}
	})
}

// routeInfo is what the OpenAPI file is made from.
type routeInfo struct {
	method, path   string
	request, reply reflect.Type
}

// decode reads the variable in a request's path, and its query or its JSON.
func decode[Body, Reply any](route api.Route[Body, Reply], w http.ResponseWriter, request *http.Request) (target string, body Body, err error) {
	if route.Method == http.MethodGet {
		err = query.Decode(request.URL.RawQuery, &body)
	} else {
		decoder := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxBody))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&body)
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return "", body, sessions.Errorf(sessions.ErrInvalid, "the request's JSON is over the limit of %d MiB: send large files as uploads", maxBody>>20)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return "", body, sessions.Errorf(sessions.ErrInvalid, "read the request: %w", err)
	}
	if key := request.Header.Get(api.IdempotencyHeader); key != "" {
		if step, ok := any(&body).(interface{ SetIdempotencyKey(string) }); ok {
			step.SetIdempotencyKey(key)
		}
	}
	_, variable, _ := strings.Cut(route.Path, "{")
	variable, _, _ = strings.Cut(variable, "}")
	return request.PathValue(variable), body, nil
}

// handle serves a route with plain JSON, or as a stream of messages if the client asks for that.
func handle[Body, Reply any](s *Server, route api.Route[Body, Reply], serve func(call[Body]) (Reply, error)) {
	register(s, route, func(w http.ResponseWriter, request *http.Request) (err error) {
		var c call[Body]
		if c.target, c.body, err = decode(route, w, request); err != nil {
			return err
		}
		ctx, done := s.requests.add(request)
		defer done()
		if c.ctx = ctx; request.Header.Get("Accept") != api.StreamType {
			c.listener = withdrawing(request, done, c.listener)
			result, err := serve(c)
			reply(w, result, err)
			return nil
		}
		out := newOutbox(w)
		c.listener = withdrawing(request, done, out.listener())
		go func() { out.finish(serve(c)) }()
		out.deliver()
		return nil
	})
}

// withdrawing cancels a call whose client hangs up while it is held, as nobody is left to run it for.
func withdrawing(request *http.Request, cancel func(), listener api.Listener) api.Listener {
	inner := listener
	var stop func() bool
	listener.Held = func(held bool) {
		if inner.Hold(held); held {
			stop = context.AfterFunc(request.Context(), cancel)
		} else {
			stop()
		}
	}
	return listener
}

func reply(w http.ResponseWriter, result any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		failure, status := api.NewError(err)
		w.WriteHeader(status)
		result = api.Message{Error: failure}
	}
	_ = json.NewEncoder(w).Encode(result) // fails only if the client has gone
}

// requestTable holds the requests that can be cancelled by ID.
type requestTable struct{ cancels sync.Map }

func (t *requestTable) add(request *http.Request) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	id := request.Header.Get(api.RequestHeader)
	if id != "" {
		t.cancels.Store(id, cancel)
	}
	return ctx, func() {
		t.cancels.Delete(id)
		cancel()
	}
}

func (t *requestTable) cancel(id string) error {
	cancel, ok := t.cancels.Load(id)
	if !ok {
		return sessions.Errorf(sessions.ErrNotFound, "no request with the id %q is under way", id)
	}
	cancel.(context.CancelFunc)()
	return nil
}
