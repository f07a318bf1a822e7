// Package events tells viewers what happens in the recorder.
package events

import (
	"context"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
)

// backlog is how far a subscriber may fall behind before it is dropped.
const backlog = 1024

// Broker passes each event to every subscriber. The zero value is ready to use.
type Broker struct {
	mu          sync.Mutex
	subscribers map[chan api.Event]bool
}

// Subscribe returns what happens from now on. The channel is closed when the
// context ends or the reader falls behind, so that no viewer can slow a step.
func (b *Broker) Subscribe(ctx context.Context) <-chan api.Event {
	events := make(chan api.Event, backlog)
	events <- api.Event{Type: api.SessionsChanged}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subscribers == nil {
		b.subscribers = map[chan api.Event]bool{}
	}
	b.subscribers[events] = true
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dropLocked(events)
	})
	return events
}

func (b *Broker) dropLocked(events chan api.Event) {
	if b.subscribers[events] {
		delete(b.subscribers, events)
		close(events)
	}
}

// Publish never blocks.
func (b *Broker) Publish(event api.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for events := range b.subscribers {
		select {
		case events <- event:
		default:
			b.dropLocked(events)
		}
	}
}

// SessionsChanged tells of a change to a session, or with no ID to any of them.
func (b *Broker) SessionsChanged(sessionID string) {
	b.Publish(api.Event{Type: api.SessionsChanged, SessionID: sessionID})
}
