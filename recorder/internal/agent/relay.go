package agent

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

// keepAliveInterval is how often an agent whose reply is held gets a byte, to keep its timeouts from running out.
const keepAliveInterval = 10 * time.Second

// relay passes a reply on as it comes. If a breakpoint could hold one of its
// calls, everything from the first call on waits until all are decided.
func (x *exchange) relay(response *http.Response) error {
	x.status, x.header = response.StatusCode, response.Header
	failed := x.status/100 != 2
	kind := x.header.Get("Content-Type")
	x.streamed = strings.Contains(kind, "event-stream") || !failed && x.turn != nil && x.turn.Streamed && !strings.Contains(kind, "json")

	var reply protocol.Reply
	reading := !failed && !x.onSide()
	if reading {
		reply.Protocol = x.turn.Protocol
	}
	var events []protocol.Event
	sent, size, holding, checked := 0, 0, false, false
	for event, err := range protocol.Events(response.Body, x.streamed) {
		if err != nil {
			return err
		}
		event = event.WithRaw(x.through.HideKeys(event.Raw, failed))
		if !reading || x.delivered {
			if err := x.write(event); err != nil {
				return err
			}
			continue
		}
		size += len(event.Raw)
		if size > protocol.MaxEvent {
			return http.ErrContentLength
		}
		events = append(events, event)
		reply.Add(event)
		if reply.HasCalls() && !checked {
			holding, checked = x.sessions.Breakpoints.Armed(x.resident.Session.ID), true
		}
		if reply.Ended {
			err = x.deliver(&reply, events, sent, holding)
		} else if !holding {
			sent, err = len(events), x.write(event)
		}
		if err != nil {
			return err
		}
	}
	reply.Close()
	if reply.Ended && !x.delivered {
		return x.deliver(&reply, events, sent, holding)
	}
	if holding && !x.delivered {
		// It has failed in the middle of a call that nobody has decided on. The agent gets only the last word.
		return x.write(protocol.Errors(events[sent:])...)
	}
	return x.write()
}

// deliver gives the agent the rest of a whole reply, once the breakpoints have let it through and the guest knows of it.
func (x *exchange) deliver(reply *protocol.Reply, events []protocol.Event, sent int, holding bool) (err error) {
	x.mu.Lock()
	steps := x.memo.Propose(x.turn, reply)
	x.mu.Unlock()
	rest := events[sent:]
	if holding {
		stop := x.keepAlive()
		x.recording.Wait() // one of those steps may meet a condition
		err = x.decide(steps, reply, events)
		stop()
		if err != nil {
			return err
		}
		rest = edited(reply, rest, steps)
	}
	if err := x.saveMemo(func(m *memo) { m.Deliver(x.turn, steps, time.Now()) }); err != nil {
		return err
	}
	x.delivered = true
	return x.write(rest...)
}

// keepAlive sends bytes that mean nothing, until stop is called.
func (x *exchange) keepAlive() (stop func()) {
	filler := protocol.Event{Raw: []byte(" ")} // JSON may start with spaces
	if x.streamed {
		filler.Raw = []byte(": held at a breakpoint\n\n")
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(keepAliveInterval):
				x.open()
				_ = x.write(filler) // a hang-up also ends the hold
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// open sends the reply's status and headers, unless they have gone.
func (x *exchange) open() {
	if !x.opened {
		x.opened = true
		maps.Copy(x.w.Header(), x.header)
		x.w.WriteHeader(x.status)
	}
}

func (x *exchange) write(events ...protocol.Event) error {
	if !x.streamed && !x.opened && len(events) == 1 {
		x.w.Header().Set("Content-Length", strconv.Itoa(len(events[0].Raw)))
	}
	x.open()
	for _, event := range events {
		if _, err := x.w.Write(event.Raw); err != nil {
			return err
		}
	}
	return http.NewResponseController(x.w).Flush()
}
