package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/sessions"
)

const (
	// patience is how long a request waits for a recorder to take it, as while its session moves.
	patience   = 2 * time.Minute
	retryPause = 100 * time.Millisecond
	// A body of up to maxKept bytes is kept, so that it can be sent again. A longer one waits until a recorder asks for it.
	maxKept = 1 << 20
	// maxJSON is the recorders' own limit.
	maxJSON = 64 << 20
)

// destination is a recorder, and what it must do before it serves a request.
type destination struct {
	cluster.Recorder
	own, ticket string
	copies      []string
}

// A chooser says where a request should go now.
type chooser func(context.Context) (destination, error)

// notBegun is a failure after which the request can safely be sent again.
type notBegun struct{ error }

func (e notBegun) Unwrap() error { return e.error }

// persist calls try until a recorder has taken it up.
func persist(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := try()
		if !errors.As(err, new(notBegun)) {
			return err
		} else if time.Now().After(deadline) {
			return api.ReasonNoRecorder.Mark(fmt.Errorf("no recorder took the request in %s, so it was not carried out: %w", patience, err))
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// send makes one try. The reply's body lasts until the context ends, or the recorder is lost.
func (g *gateway) send(ctx context.Context, to destination, original *http.Request) (*http.Response, error) {
	// A context of its own keeps the recorder's "100 Continue" from the client.
	attempt, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	stop := context.AfterFunc(to.Life, func() { cancel(cluster.ErrLost) })
	context.AfterFunc(attempt, func() { stop() })
	var begun atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { begun.Store(original.Method != http.MethodGet || isE2B(original)) }}
	request := original.Clone(attempt)
	request.URL.Scheme, request.URL.Host = "https", to.Address
	if request.GetBody != nil {
		request.Body, _ = request.GetBody() // never fails for bytes in memory
	} else if request.Body != nil {
		request.Body, trace = &watchedBody{request.Body, &begun}, new(httptrace.ClientTrace)
		request.Header.Set("Expect", "100-continue")
	}
	for key, values := range map[string][]string{protocol.OwnHeader: {to.own}, protocol.TicketHeader: {to.ticket}, protocol.CopyHeader: to.copies} {
		request.Header.Del(key)
		for _, value := range values {
			if value != "" {
				request.Header.Add(key, url.QueryEscape(value))
			}
		}
	}

	response, err := g.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(attempt, trace)))
	if err == nil && response.Header.Get(protocol.RefusedHeader) == "" {
		return response, nil
	}
	defer cancel(nil)
	name := cluster.NameOf(to.ID)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err == nil {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status says enough
		if err = fmt.Errorf("%s: %s", name, bytes.TrimSpace(reason)); response.StatusCode != http.StatusMisdirectedRequest {
			return nil, err
		}
	} else if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err = fmt.Errorf("the recorder %s went away (%w)", name, err); begun.Load() {
		return nil, api.ReasonDisconnected.Mark(fmt.Errorf("%w, and may have carried out the request; `stepwind log` shows what was recorded", err))
	}
	return nil, notBegun{err}
}

// watchedBody notes whether any of it has been asked for. It stays open for the next try.
type watchedBody struct {
	io.Reader
	read *atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.read.Store(true)
	return b.Reader.Read(p)
}

func (*watchedBody) Close() error { return nil }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// forward passes a client's request on, and the reply back. Once a recorder may have begun it, it is never sent again.
func (g *gateway) forward(w http.ResponseWriter, r *http.Request, choose chooser) (err error) {
	if r.ContentLength > 0 && r.ContentLength <= maxKept {
		if _, err := keepBody(r); err != nil {
			return err
		}
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // the reply may begin before the request has ended
	defer r.Body.Close()
	(&httputil.ReverseProxy{
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // it tells only of streams that were cut
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.Header["X-Forwarded-Proto"] = request.In.Header["X-Forwarded-Proto"]
			request.Out.URL.RawQuery = request.In.URL.RawQuery
			request.Out.Header.Del("Expect")
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
		Transport: roundTripper(func(out *http.Request) (response *http.Response, err error) {
			err = persist(r.Context(), func() error {
				to, err := choose(r.Context())
				if err == nil {
					response, err = g.send(r.Context(), to, out)
				}
				return err
			})
			return response, err
		}),
	}).ServeHTTP(w, r)
	return err
}

// keepBody reads a request's body, and leaves it to be read again.
func keepBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxJSON+1))
	if err != nil {
		return nil, err
	} else if len(body) > maxJSON {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the request's JSON is over the limit of %d MiB: send large files as uploads", maxJSON>>20)
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	if r.ContentLength, r.TransferEncoding = int64(len(body)), nil; len(body) == 0 {
		r.Body, r.GetBody = http.NoBody, nil
	} else {
		r.Body, _ = r.GetBody()
	}
	return body, nil
}

// peek returns what a request's JSON has of some fields. What is wrong with it is for the recorder to say.
func peek[Fields any](r *http.Request) (fields Fields, err error) {
	body, err := keepBody(r)
	_ = json.Unmarshal(body, &fields)
	return fields, err
}

// open makes a request of the gateway's own, and returns the body of a successful reply.
func (g *gateway) open(ctx context.Context, to destination, method, path string) (io.ReadCloser, error) {
	request, err := http.NewRequest(method, "https://recorder"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := g.send(ctx, to, request)
	if err != nil {
		return nil, err
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var message api.Message
	if json.NewDecoder(response.Body).Decode(&message) != nil || message.Error == nil {
		path, _, _ = strings.Cut(path, "?")
		return nil, fmt.Errorf("the recorder %s answered %s with %s", cluster.NameOf(to.ID), path, response.Status)
	}
	return nil, message.Error
}

// call is open for a reply that is one JSON value.
func call[Reply any](ctx context.Context, g *gateway, to destination, method, path string) (reply Reply, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body, err := g.open(ctx, to, method, path)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}
