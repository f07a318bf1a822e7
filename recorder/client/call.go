package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/query"
	"github.com/stepwind/stepwind/sessions"
)

// link is an api.Service at the other end of an HTTP client.
type link struct{ http *http.Client }

// Perform makes a streamed request, passes on what happens, and returns the result.
func (l link) Perform(ctx context.Context, call api.Call) (reply json.RawMessage, err error) {
	var body []byte
	operation := call.Operation
	if operation.Method == http.MethodGet {
		operation = withQuery(operation, call.Request)
	} else if body, err = json.Marshal(call.Request); err != nil {
		return nil, err
	}
	// Until the recorder has the request, cancelling hangs up. After that it asks, and goes on listening.
	connection, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	stayConnected := context.AfterFunc(ctx, hangUp)
	id := rand.Text()
	response, err := l.send(connection, operation, call.Target, bytes.NewReader(body), http.Header{"Accept": {api.StreamType}, api.RequestHeader: {id}})
	stayConnected()
	if err != nil {
		return reply, err
	}
	defer response.Close()
	defer context.AfterFunc(ctx, func() {
		if cancelled, err := l.send(connection, api.CancelRoute.Operation(), id, nil, nil); err == nil {
			_ = cancelled.Close()
		} else if !errors.Is(err, sessions.ErrNotFound) { // else it has just finished
			hangUp()
		}
	})()
	reply, err = receive(response, call.Listener)
	_, _ = io.CopyN(io.Discard, response, 1) // finding the end lets the connection be used again
	return reply, err
}

// receive reads a streamed reply.
func receive(response io.Reader, listener api.Listener) (json.RawMessage, error) {
	for decoder := json.NewDecoder(response); ; {
		var message api.Message
		switch err := decoder.Decode(&message); {
		case err != nil:
			return nil, wentAway(err)
		case message.Error != nil:
			return nil, message.Error
		case message.Result != nil:
			return message.Result, nil
		case message.Progress != nil:
			listener.Report(*message.Progress)
		case message.Output != nil:
			listener.Print(message.Output.Chunk())
		case message.Held != nil:
			listener.Hold(*message.Held)
		case message.Notice != "":
			listener.Say(message.Notice)
		}
	}
}

func wentAway(err error) error {
	return api.ReasonDisconnected.Mark(fmt.Errorf("the recorder went away before it answered (%w); `stepwind log` shows what was recorded", err))
}

func withQuery(operation api.Operation, request any) api.Operation {
	operation.Path += "?" + query.Encode(request)
	return operation
}

// send makes a request, and returns the body of a successful response.
func (l link) send(ctx context.Context, route api.Operation, target string, body io.Reader, header http.Header) (io.ReadCloser, error) {
	path := route.Path
	if before, rest, ok := strings.Cut(path, "{"); ok {
		variable, after, _ := strings.Cut(rest, "}")
		if target == "" {
			return nil, sessions.Errorf(sessions.ErrInvalid, "the %s is empty", variable)
		}
		// Dots are escaped too, or a name of only dots would be cleaned out of the path.
		path = before + strings.ReplaceAll(url.PathEscape(target), ".", "%2E") + after
	}
	request, err := http.NewRequestWithContext(ctx, route.Method, "http://stepwind"+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	response, err := l.http.Do(request)
	_, isServer := l.http.Transport.(*serverLink)
	// A Unix socket is reset only if its other end closes with bytes unread. So that daemon never had the request, and its successor may.
	if isReset(err) && !isServer && request.GetBody != nil {
		request.Body, _ = request.GetBody() // never fails for bytes in memory
		response, err = l.http.Do(request)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if errors.Is(err, io.EOF) || isReset(err) {
			if isServer { // which has explained it
				return nil, api.ReasonDisconnected.Mark(failure.Err)
			}
			return nil, wentAway(failure.Err)
		}
		return nil, failure.Err // the URL means nothing to a user
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent || response.StatusCode == http.StatusSwitchingProtocols {
		return response.Body, nil
	}
	defer response.Body.Close()
	var message api.Message
	if err := json.NewDecoder(response.Body).Decode(&message); err != nil || message.Error == nil {
		return nil, fmt.Errorf("the recorder answered %s", response.Status)
	}
	return nil, message.Error
}

func isReset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
