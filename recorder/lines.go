package recorder

import (
	"context"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
)

// lines keeps each session's calls in their order of arrival.
type lines struct {
	mu        sync.Mutex
	bySession map[string]*line
}

type line struct {
	front   chan struct{} // a channel, since its waiters are served in order
	members int
	// waiting has the listeners of the calls behind the front, which are held whenever that is.
	waiting map[*api.Listener]bool
	held    bool
}

// enter waits for the front of a session's line.
func (l *lines) enter(ctx context.Context, sessionID string, listener api.Listener) (leave func(), err error) {
	l.mu.Lock()
	if l.bySession == nil {
		l.bySession = map[string]*line{}
	}
	joined := l.bySession[sessionID]
	if joined == nil {
		joined = &line{front: make(chan struct{}, 1), waiting: map[*api.Listener]bool{}}
		l.bySession[sessionID] = joined
	}
	joined.members++
	if joined.waiting[&listener] = true; joined.held {
		listener.Hold(true)
	}
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(joined.waiting, &listener); joined.held {
			listener.Hold(false)
		}
	}()

	quit := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if joined.members--; joined.members == 0 {
			delete(l.bySession, sessionID)
		}
	}
	select {
	case joined.front <- struct{}{}:
		return func() {
			<-joined.front
			quit()
		}, nil
	case <-ctx.Done():
		quit()
		return nil, context.Cause(ctx)
	}
}

// sharingHolds makes the listener of the call at the front of a line tell those behind it of breakpoints too.
func (l *lines) sharingHolds(sessionID string, listener api.Listener) api.Listener {
	front := listener
	listener.Held = func(held bool) {
		front.Hold(held)
		l.mu.Lock()
		defer l.mu.Unlock()
		joined := l.bySession[sessionID]
		joined.held = held
		for behind := range joined.waiting {
			behind.Hold(held)
		}
	}
	return listener
}
