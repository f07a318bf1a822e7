package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/query"
	"github.com/stepwind/stepwind/sessions"
)

// maxBody bounds a request's JSON. Files travel as uploads.
const maxBody = 64 << 20

// decode reads the variable in a request's path, and its query or its JSON.
func decode(operation api.Operation, w http.ResponseWriter, request *http.Request) (call api.Call, err error) {
	body, limit := reflect.New(operation.Request), int64(maxBody)
	if operation == api.SpacePutRoute.Operation() { // a full space, in base64
		limit *= 2
	}
	if operation.Method == http.MethodGet {
		err = query.Decode(request.URL.RawQuery, body.Interface())
	} else {
		decoder := json.NewDecoder(http.MaxBytesReader(w, request.Body, limit))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(body.Interface())
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return call, sessions.Errorf(sessions.ErrInvalid, "the request's JSON is over the limit of %d MiB: send large files as uploads", limit>>20)
	} else if err != nil && strings.HasPrefix(err.Error(), "json: unknown field") { // that error has no type
		return call, sessions.Errorf(sessions.ErrInvalid, "read the request: %w; if Stepwind was upgraded, run `stepwind daemon stop`", err)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return call, sessions.Errorf(sessions.ErrInvalid, "read the request: %w", err)
	}
	// net/http watches for a hang-up only once the body has been read to its end.
	_, _ = io.CopyN(io.Discard, request.Body, maxBody)
	if step, ok := body.Interface().(interface{ SetIdempotencyKey(string) }); ok && request.Header.Get(api.IdempotencyHeader) != "" {
		step.SetIdempotencyKey(request.Header.Get(api.IdempotencyHeader))
	}
	_, variable, _ := strings.Cut(operation.Path, "{")
	variable, _, _ = strings.Cut(variable, "}")
	return api.Call{Operation: operation, Target: request.PathValue(variable), Request: body.Elem().Interface()}, nil
}

// handle serves an operation with plain JSON, or as a stream of messages if the client asks for that.
func (s *Server) handle(operation api.Operation, perform func(context.Context, api.Call) (json.RawMessage, error)) {
	s.register(operation, func(w http.ResponseWriter, request *http.Request) error {
		call, err := decode(operation, w, request)
		if err != nil {
			return err
		}
		// A step outlives its client, so hanging up does not end this context. The recorder learns of that from the Peer.
		ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
		defer cancel()
		if id := request.Header.Get(api.RequestHeader); id != "" {
			s.cancels.Store(id, cancel)
			defer s.cancels.Delete(id)
		}
		run := func(listener api.Listener) (json.RawMessage, error) {
			call.Listener = listener
			return perform(api.WithPeer(ctx, api.Peer{Connection: request.Context(), Listener: call.Listener}), call)
		}
		stream := func(send func(...api.Message)) {
			result, err := run(listenerOf(send))
			if err != nil {
				s.countFailure(err)
			}
			send(lastMessage(result, err))
		}
		switch {
		case request.Header.Get("Accept") != api.StreamType:
			result, err := run(api.Listener{})
			if err == nil {
				w.Header().Set("Content-Type", "application/json")
				_, _ = w.Write(append(result, '\n')) // fails only if the client has gone
			}
			return err
		case operation.Method == http.MethodGet: // a read holds up no session, so it can go at its client's pace
			lines := newLineWriter(w, cancel)
			lines.write()
			stream(lines.write)
		default:
			out := newOutbox(w)
			go stream(out.post)
			out.deliver()
		}
		return nil
	})
}

func (s *Server) cancel(_ context.Context, call api.Call) (json.RawMessage, error) {
	cancel, ok := s.cancels.Load(call.Target)
	if !ok {
		return nil, sessions.Errorf(sessions.ErrNotFound, "no request with the id %q is under way", call.Target)
	}
	cancel.(context.CancelFunc)()
	return json.Marshal(api.None{})
}
