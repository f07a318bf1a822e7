package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/query"
	"github.com/stepwind/stepwind/sessions"
)

// call makes a streamed request, passes on what happens, and returns the result.
func call[Request, Reply any](ctx context.Context, via *http.Client, route api.Route[Request, Reply], target string, request Request, listener api.Listener) (reply Reply, err error) {
	var body []byte
	if route.Method == http.MethodGet {
		route = withQuery(route, request)
	} else if body, err = json.Marshal(request); err != nil {
		return reply, err
	}
	// Until the recorder has the request, cancelling hangs up. After that it asks, and goes on listening.
	connection, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	stayConnected := context.AfterFunc(ctx, hangUp)
	id := rand.Text()
	response, err := send(connection, via, route, target, bytes.NewReader(body), http.Header{"Accept": {api.StreamType}, api.RequestHeader: {id}})
	stayConnected()
	if err != nil {
		return reply, err
	}
	defer response.Close()
	defer context.AfterFunc(ctx, func() {
		if cancelled, err := send(connection, via, api.CancelRoute, id, nil, nil); err == nil {
			_ = cancelled.Close()
		} else if !errors.Is(err, sessions.ErrNotFound) { // else it has just finished
			hangUp()
		}
	})()
	reply, err = receive[Reply](response, listener)
	_, _ = io.CopyN(io.Discard, response, 1) // finding the end lets the connection be used again
	return reply, err
}

// receive reads a streamed reply.
func receive[Reply any](response io.Reader, listener api.Listener) (reply Reply, err error) {
	for decoder := json.NewDecoder(response); ; {
		var message api.Message
		switch err := decoder.Decode(&message); {
		case err != nil:
			return reply, fmt.Errorf("the recorder went away before it answered (%w); `stepwind log` shows what was recorded", err)
		case message.Error != nil:
			return reply, message.Error
		case message.Result != nil:
			err := json.Unmarshal(message.Result, &reply)
			return reply, err
		case message.Output != nil:
			listener.Print(message.Output.Chunk())
		case message.Held != nil:
			listener.Hold(*message.Held)
		case message.Notice != "":
			listener.Say(message.Notice)
		}
	}
}

func withQuery[Request, Reply any](route api.Route[Request, Reply], request Request) api.Route[Request, Reply] {
	route.Path += "?" + query.Encode(request)
	return route
}

// send makes a request, and returns the body of a successful response.
func send[Request, Reply any](ctx context.Context, via *http.Client, route api.Route[Request, Reply], target string, body io.Reader, header http.Header) (io.ReadCloser, error) {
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
	for name, values := range header {
		request.Header[name] = values
	}
	response, err := via.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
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
