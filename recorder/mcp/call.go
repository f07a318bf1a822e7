package mcp

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// progressEvery keeps well inside the timeouts that clients restart on progress.
const progressEvery = 2 * time.Second

// call is one tool call under way.
type call struct {
	*Server
	ctx      context.Context
	listener api.Listener
}

type tool struct {
	name string
	add  func(*Server)
}

// effect is what a tool does to the sandbox, which clients use to decide whether to ask the user.
type effect int

const (
	reads effect = iota
	adds
	changes
	// runs is for code, which may also reach the hosts that its session allows.
	runs
)

// define describes a tool. An error from run goes to the model as a result.
func define[Input any](name string, effect effect, description string, run func(call, Input) (*sdk.CallToolResult, error)) tool {
	annotations := &sdk.ToolAnnotations{ReadOnlyHint: effect == reads, DestructiveHint: new(effect >= changes), OpenWorldHint: new(effect == runs)}
	return tool{name, func(s *Server) {
		sdk.AddTool(s.sdk, &sdk.Tool{Name: name, Description: description, Annotations: annotations, InputSchema: schemaFor[Input]()},
			func(ctx context.Context, request *sdk.CallToolRequest, input Input) (*sdk.CallToolResult, any, error) {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				if caller, ok := ctx.Value(callerKey{}).(context.Context); ok {
					defer context.AfterFunc(caller, cancel)()
				}
				listener, stop := reportProgress(ctx, request)
				defer stop()
				result, err := run(call{s, ctx, s.requests.withdrawing(request, cancel, listener)}, input)
				if errors.Is(err, sessions.ErrNotFound) {
					err = cmp.Or(s.scope.leaveDeleted(ctx), err)
				}
				if err != nil {
					return nil, nil, errors.New(clean(err.Error()))
				}
				return result, nil, nil
			})
	}}
}

// reportProgress tells a client that asked for it that a slow call is still alive.
func reportProgress(ctx context.Context, request *sdk.CallToolRequest) (listener api.Listener, stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return listener, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	news := make(chan string)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		progress := sdk.ProgressNotificationParams{ProgressToken: token, Message: "running"}
		for {
			select {
			case progress.Message = <-news:
			case <-time.After(progressEvery):
			case <-ctx.Done():
				return
			}
			progress.Progress++
			_ = request.Session.NotifyProgress(ctx, new(progress)) // a client that has gone cancels the call
		}
	})
	say := func(message string) {
		select {
		case news <- clean(message):
		case <-ctx.Done():
		}
	}
	listener = api.Listener{Notice: say, Held: func(held bool) {
		if held {
			say("held at a breakpoint")
		} else {
			say("running")
		}
	}}
	return listener, func() {
		cancel()
		reporter.Wait()
	}
}

// ref names a step. Models give step numbers both as strings and as numbers.
type ref = api.StepName

// schemaFor describes a tool's input.
func schemaFor[Input any]() *jsonschema.Schema {
	schema, err := jsonschema.For[Input](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[ref](): {AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "integer"}}},
	}})
	if err != nil {
		panic(err) // the input types are fixed
	}
	return schema
}
