package api

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
)

// Route is one operation: its place in the HTTP API, and the types that it takes and gives.
// Its path has at most one variable, the target. A GET route takes its request as query parameters.
type Route[Request, Reply any] struct {
	Method, Path string
}

// None is a request or a reply with nothing in it.
type None struct{}

// Bytes is a body that is not JSON.
type Bytes struct{}

// Service carries out operations. A client.Client does so over HTTP, and a service.Service in its own process.
type Service interface {
	// Perform returns the reply as JSON. Route.Call is the same with types.
	Perform(context.Context, Call) (json.RawMessage, error)
}

// Call is one request to a Service.
type Call struct {
	Operation Operation
	Target    string
	Request   any
	Listener  Listener
}

// Operation is a Route of any types.
type Operation struct {
	Method, Path   string
	Request, Reply reflect.Type
}

// Operation returns the route without its type parameters.
func (r Route[Request, Reply]) Operation() Operation {
	return Operation{r.Method, r.Path, reflect.TypeFor[Request](), reflect.TypeFor[Reply]()}
}

// Call carries out the operation. The target is the session, ref or ID that the path names, if it names one.
func (r Route[Request, Reply]) Call(ctx context.Context, s Service, target string, request Request, listener Listener) (reply Reply, err error) {
	data, err := s.Perform(ctx, Call{r.Operation(), target, request, listener})
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}

var readOnlyPatterns []string

// readOnly opens a route to a read-only token. All others are closed to it.
func readOnly[Request, Reply any](route Route[Request, Reply]) Route[Request, Reply] {
	readOnlyPatterns = append(readOnlyPatterns, route.Method+" "+route.Path)
	return route
}

// LookingPatterns lists the routes that a read-only token may call, as patterns for an http.ServeMux.
func LookingPatterns() []string { return slices.Clone(readOnlyPatterns) }
