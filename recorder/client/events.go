package client

import (
	"context"
	"encoding/json"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
)

// daemonPoll is how often a watcher looks for a daemon that is not running.
const daemonPoll = 250 * time.Millisecond

// Events returns what happens in the recorder until the context ends. It
// never starts a daemon, and follows daemons as they come and go. Whenever
// events may have been missed, it sends SessionsChanged.
func (c *Client) Events(ctx context.Context) <-chan api.Event {
	events := make(chan api.Event)
	emit := func(event api.Event) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
	go func() {
		defer close(events)
		for ctx.Err() == nil {
			if c.follow(ctx, emit) {
				emit(api.Event{Type: api.SessionsChanged})
			}
			select {
			case <-time.After(daemonPoll):
			case <-ctx.Done():
			}
		}
	}()
	return events
}

// follow passes on one connection's events, and reports whether there was one.
func (c *Client) follow(ctx context.Context, emit func(api.Event)) bool {
	response, err := c.watching.send(ctx, api.EventsRoute.Operation(), "", nil, nil)
	if err != nil {
		return false
	}
	defer response.Close()
	for decoder := json.NewDecoder(response); ; {
		var message api.Message
		if decoder.Decode(&message) != nil {
			return true
		}
		if message.Event != nil {
			emit(*message.Event)
		}
	}
}
