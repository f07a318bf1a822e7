package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/recorder/internal/upstream"
	"github.com/stepwind/stepwind/sessions/conversation"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/vmm/guest"
)

// serveHTTP answers the requests that a guest holds, one to a connection, until the context or the machine ends.
func serveHTTP(ctx context.Context, client *guest.Client, handler http.HandlerFunc) error {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), BaseContext: func(net.Listener) context.Context { return ctx }}
	server.SetKeepAlivesEnabled(false)
	return client.ServeModel(ctx, func(conn *guest.ModelConn) {
		listener := &oneConn{ModelConn: conn, closed: make(chan struct{})}
		_ = server.Serve(listener) // it always ends with oneConn's error
	})
}

// oneConn is a listener that gives one connection, and ends when that is closed.
type oneConn struct {
	*guest.ModelConn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (c *oneConn) Accept() (net.Conn, error) {
	if c.accepted {
		<-c.closed
		return nil, net.ErrClosed
	}
	c.accepted = true
	return c, nil
}

func (c *oneConn) Addr() net.Addr { return c.LocalAddr() }

func (c *oneConn) Close() (err error) {
	c.closing.Do(func() {
		err = c.ModelConn.Close()
		close(c.closed)
	})
	return err
}

func (r *run) serve() {
	err := serveHTTP(r.life, r.guest, r.serveCall)
	r.end(fmt.Errorf("%w (%w)", session.ErrMachineGone, err))
}

// refuse answers with an error of our own, in a form that every protocol's clients read.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":"stepwind_error","message":%s}}`, protocol.Quote("stepwind: "+message))
}

// readCall reads a request that may be forwarded, and otherwise answers it. The parsed request is nil if its route has no protocol.
func readCall(w http.ResponseWriter, request *http.Request) (route upstream.Route, body []byte, parsed *protocol.Request, ok bool) {
	route, found := upstream.RouteOf(request)
	if !found {
		refuse(w, http.StatusNotFound, "only calls to a model are forwarded")
		return route, nil, nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, guest.MaxModelRequest))
	if err == nil && route.Protocol != nil {
		parsed, err = protocol.ParseRequest(route.Protocol, body)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
	}
	return route, body, parsed, err == nil
}

// serveCall is the life of one model call. The steps that led to it are
// captured while the model thinks, and the agent gets no byte until they are.
func (r *run) serveCall(w http.ResponseWriter, request *http.Request) {
	route, body, parsed, ok := readCall(w, request)
	if !ok {
		return
	}
	r.mu.Lock()
	ended := r.memo.Ended
	r.mu.Unlock()
	if ended {
		refuse(w, http.StatusBadRequest, "the agent has ended, so what it left running cannot call its model")
		return
	}
	x := &exchange{run: r, w: w, ctx: request.Context(), asked: body}
	defer r.update(func() { r.calls, r.lastCall = r.calls-1, time.Now() })
	r.update(func() {
		r.calls++
		if parsed != nil {
			x.turn = r.memo.Read(parsed, request.Header, request.URL.Path, r.agent.Kind != "", time.Now())
		}
		if !x.onSide() {
			r.waiting, r.turns = false, r.turns+1
		}
		if len(r.memo.Ready) > 0 && (!x.onSide() || x.turn != nil && x.turn.Answers) {
			x.saving.Add(1)
			x.recording.Go(func() { r.cut(sync.OnceFunc(x.saving.Done)) })
		}
	})
	if x.passGate() != nil {
		panic(http.ErrAbortHandler)
	}
	r.update(func() {
		if x.through = r.endpoint; x.turn != nil {
			r.memo.Edit(x.turn)
		}
	})
	if x.turn != nil {
		body = x.turn.Body()
	}
	response, err := x.through.Send(x.ctx, route, request, body)
	x.saving.Wait()
	if err == nil {
		defer response.Body.Close()
		err = x.relay(response)
	}
	if !x.onSide() {
		r.update(func() {
			if x.delivered || r.failure == "" { // retries may use up the calls, but are not the cause
				r.failure, r.outOfCalls = x.explain(err), !x.delivered && r.endpoint.OutOfCalls()
			}
		})
	}
	switch {
	case err == nil:
	case response != nil || x.ctx.Err() != nil:
		panic(http.ErrAbortHandler) // so that a cut reply does not pass for a whole one
	case errors.As(err, new(upstream.Refusal)):
		r.say(err.Error(), false)
		refuse(w, http.StatusBadRequest, err.Error())
	default:
		r.say(err.Error(), false)
		refuse(w, http.StatusBadGateway, err.Error())
	}
}

// exchange is one model call on its way.
type exchange struct {
	*run
	w   http.ResponseWriter
	ctx context.Context
	// asked is the request as the agent sent it, and turn is nil if that is no part of a conversation.
	asked []byte
	turn  *conversation.Turn
	// through is the endpoint as it was when the call was sent.
	through *upstream.Endpoint
	// saving lasts until the snapshot that holds the request is taken, and recording until all its steps are stored.
	saving, recording sync.WaitGroup

	// status and header are the reply's. They are sent with the first bytes.
	status   int
	header   http.Header
	streamed bool
	opened   bool
	// delivered is set once the agent has been given a whole reply.
	delivered bool
}

// explain says why the agent got no whole reply, or nothing if it did.
func (x *exchange) explain(err error) string {
	switch {
	case x.delivered:
		return ""
	case x.status == 0 && err != nil:
		return err.Error()
	case x.status/100 != 2:
		return fmt.Sprintf("the model answered %d %s", x.status, http.StatusText(x.status))
	}
	return "the model's reply was cut off"
}

func (x *exchange) onSide() bool { return x.turn == nil || x.turn.Side }

// passGate waits until the user lets a revived agent go on.
func (x *exchange) passGate() error {
	if !x.onSide() {
		x.update(func() { x.asking++ })
		defer x.update(func() { x.asking-- })
	}
	return x.await(x.ctx, func() bool { return !x.gated })
}
