package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"
)

// keepAliveEvery stays under the idle limits of common proxies.
const keepAliveEvery = 25 * time.Second

// jsonCodec lets Connect carry plain structs. E2B's clients all send JSON.
type jsonCodec string

func (c jsonCodec) Name() string                         { return string(c) }
func (jsonCodec) Marshal(value any) ([]byte, error)      { return json.Marshal(value) }
func (jsonCodec) Unmarshal(data []byte, value any) error { return json.Unmarshal(data, value) }

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
	connect.WithReadMaxBytes(64<<20), connect.WithCompressMinBytes(1<<30),
)

var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusUnauthorized: connect.CodeUnauthenticated,
	http.StatusForbidden: connect.CodePermissionDenied, http.StatusNotFound: connect.CodeNotFound,
	http.StatusConflict: connect.CodeAlreadyExists, http.StatusNotImplemented: connect.CodeUnimplemented,
	http.StatusBadGateway: connect.CodeUnavailable,
}

func rpcError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	err = cmp.Or(context.Cause(ctx), err)
	countFailure(ctx, err)
	if errors.Is(err, context.DeadlineExceeded) {
		return connect.NewError(connect.CodeDeadlineExceeded, err)
	}
	return connect.NewError(cmp.Or(rpcCodes[failureOf(err).Code], connect.CodeInternal), err)
}

func unary[Request any](mux *http.ServeMux, name string, serve func(call, context.Context, Request) (object, error)) {
	mux.Handle(name, connect.NewUnaryHandlerSimple(name, func(ctx context.Context, request *Request) (*object, error) {
		reply, err := serve(callOf(ctx), ctx, *request)
		if reply == nil {
			reply = object{}
		}
		return &reply, rpcError(ctx, err)
	}, rpcOptions))
}

func streaming[Request any](mux *http.ServeMux, name string, serve func(call, context.Context, Request, func(object) error) error) {
	mux.Handle(name, connect.NewServerStreamHandlerSimple(name, func(ctx context.Context, request *Request, stream *connect.ServerStream[object]) error {
		return rpcError(ctx, serve(callOf(ctx), ctx, *request, func(message object) error { return stream.Send(&message) }))
	}, rpcOptions))
}
