package session

import (
	"context"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/step"
)

// priority says what a request in a queue may do about those ahead of it.
type priority int

const (
	// inOrder is an agent's call. It waits for everything ahead of it, a held call included.
	inOrder priority = iota
	// passesHeld waits for everything but a held call and the calls behind that.
	passesHeld
	// endsAbandoned also interrupts a request whose client has gone.
	endsAbandoned
)

const (
	errWithdrawn = step.Interruption("the request was withdrawn before it ran, as its connection had ended")
	errAbandoned = step.Interruption("the step was interrupted, as its client had gone and a stop, restore or rm was waiting")
)

// ticket is a request's place in a queue.
type ticket struct {
	priority priority
	// listener hears when the request is held, or stuck behind one that is.
	listener api.Listener
	cancel   context.CancelCauseFunc
	// granted has a value once it is the request's turn.
	granted chan struct{}

	// These are guarded by the queue.
	held, blocked, abandoned bool
}

// queue serves one session's requests, one at a time, in order of arrival. A call that is held
// at a breakpoint keeps its place, but is not served. The zero value is ready to use.
type queue struct {
	mu      sync.Mutex
	tickets []*ticket
	serving *ticket
}

// join adds a ticket. Its owner must then wait, and in the end leave.
func (q *queue) join(t *ticket) {
	t.granted = make(chan struct{}, 1)
	q.update(func() { q.tickets = append(q.tickets, t) })
}

// wait returns nil once it is the ticket's turn. A request that has been cancelled never starts.
func (t *ticket) wait(ctx context.Context) error {
	select {
	case <-t.granted:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (q *queue) leave(t *ticket) {
	q.update(func() { q.tickets = slices.DeleteFunc(q.tickets, func(other *ticket) bool { return other == t }) })
}

// setHeld gives up the ticket's turn, or asks for it again.
func (q *queue) setHeld(t *ticket, held bool) { q.update(func() { t.held = held }) }

// abandon notes that the ticket's client has gone.
func (q *queue) abandon(t *ticket) { q.update(func() { t.abandoned = true }) }

// idle is true if no request is being served, and so all that are left are blocked.
func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.serving == nil
}

// update makes a change, and then applies all of the queue's rules.
func (q *queue) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	if q.serving != nil && (q.serving.held || !slices.Contains(q.tickets, q.serving)) {
		q.serving = nil
	}
	behindHeld := false
	for _, t := range q.tickets {
		if t.abandoned && t != q.serving {
			t.cancel(errWithdrawn)
		}
		behindHeld = behindHeld || t.held
		if blocked := behindHeld && t.priority == inOrder; blocked != t.blocked {
			t.blocked = blocked
			t.listener.Hold(blocked)
		}
		switch {
		case t.blocked || t == q.serving:
		case q.serving == nil:
			q.serving = t
			t.granted <- struct{}{}
		case q.serving.abandoned && t.priority == endsAbandoned && !t.abandoned:
			q.serving.cancel(errAbandoned)
		}
	}
}
