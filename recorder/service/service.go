// Package service defines each of Stepwind's operations once. The server gives
// every one its route, and a front end calls any with api.Route.Call.
//
// To add an operation, declare its route in package api, and pass that to define or defineRead here.
package service

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Service is an api.Service that works in this process. It is safe for concurrent use.
type Service struct {
	recorder  *recorder.Recorder
	openStore func() (*store.Store, error)
	storeOnly bool
}

// New returns the service of a recorder.
func New(r *recorder.Recorder) *Service {
	return &Service{recorder: r, openStore: func() (*store.Store, error) { return r.Store(), nil }}
}

// ForStore returns a service of the operations that only read a store, which need no daemon.
// It refuses the others with api.ReasonNoRoute. Each call gets its store from open.
func ForStore(open func() (*store.Store, error)) *Service {
	return &Service{openStore: open, storeOnly: true}
}

// call is what an operation works with. Its recorder is nil if it was defined with defineRead.
type call struct {
	ctx      context.Context
	target   string
	listener api.Listener
	store    *store.Store
	catalog  catalog.Catalog
	recorder *recorder.Recorder
}

type definition struct {
	run       func(call, any) (any, error)
	storeOnly bool
}

var definitions = map[api.Operation]*definition{}

// define gives a route its meaning. Call it from init.
func define[Request, Reply any](route api.Route[Request, Reply], run func(call, Request) (Reply, error)) {
	definitions[route.Operation()] = &definition{run: func(c call, request any) (any, error) { return run(c, request.(Request)) }}
}

// defineRead is define for an operation that needs only the store, and changes no session.
func defineRead[Request, Reply any](route api.Route[Request, Reply], run func(call, Request) (Reply, error)) {
	define(route, run)
	definitions[route.Operation()].storeOnly = true
}

// Operations lists all that are defined.
func Operations() []api.Operation { return slices.Collect(maps.Keys(definitions)) }

// Perform implements api.Service.
func (s *Service) Perform(ctx context.Context, request api.Call) (_ json.RawMessage, err error) {
	name, defined := request.Operation.Method+" "+request.Operation.Path, definitions[request.Operation]
	if defined == nil || s.storeOnly && !defined.storeOnly {
		return nil, api.ReasonNoRoute.Mark(sessions.Errorf(sessions.ErrNotFound, "this service cannot carry out %s", name))
	}
	defer survive(name, &err)
	c := call{ctx: ctx, target: request.Target, listener: request.Listener}
	if !defined.storeOnly {
		c.recorder = s.recorder
	}
	if c.store, err = s.openStore(); err != nil {
		return nil, err
	}
	if c.catalog = catalog.In(c.store.Dir()); s.recorder != nil {
		c.catalog = s.recorder.Catalog()
	}
	reply, err := defined.run(c, request.Request)
	if err != nil {
		return nil, err
	}
	return json.Marshal(reply)
}

// survive, when deferred, turns a panic into an error, so that one bad request does not end every session's machine.
func survive(name string, err *error) {
	if cause := recover(); cause != nil {
		slog.Error("panic", "in", name, "cause", cause, "stack", string(debug.Stack()))
		*err = api.ReasonInternal.Mark(fmt.Errorf("%s ran into a bug in Stepwind; daemon.log in the store has the details", name))
	}
}
