package recorder

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
)

// DefaultMaxMachines is how many machines may be live at once.
const DefaultMaxMachines = 16

const (
	// patience is how long the first in line waits for a machine to fall idle.
	// After that it stops a busy one between two steps, so that nobody starves.
	patience = time.Second
	// glance outlasts an admission that does not have to wait.
	glance = 50 * time.Millisecond
	// longWait is how long a wait for room lasts before it is mentioned.
	longWait = 30 * time.Second
)

// room holds the live machines, forks included, to their cap.
type room struct {
	slots chan struct{}
	// front is held by the first of those that wait for a slot.
	front chan struct{}
	// changed tells that one to look at the seats again.
	changed chan struct{}
}

func newRoom(size int) room {
	return room{make(chan struct{}, size), make(chan struct{}, 1), make(chan struct{}, 1)}
}

func (m room) full() bool { return len(m.slots) == cap(m.slots) }

func (m room) nudge() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// admit waits until there is room for a machine, and makes it by stopping the least recently used.
func (r *Recorder) admit(ctx context.Context, listener api.Listener) (vacate func(), err error) {
	defer time.AfterFunc(longWait, func() {
		listener.Say(fmt.Sprintf("waiting for one of the %d live machines to finish a step; STEPWIND_MAX_MACHINES sets how many there may be", cap(r.room.slots)))
	}).Stop()
	select {
	case r.room.front <- struct{}{}:
		defer func() { <-r.room.front }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	impatient := time.Now().Add(patience)
	for r.room.full() {
		if p := r.standby.oldest(); p != nil {
			r.standby.drop(p)
		} else if s := r.nextVictim(ctx, impatient); s != nil {
			r.suspendUnasked(s)
			r.release(s)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return r.room.fill(), nil
}

var errNoRoom = errors.New("there is no room for another machine")

// tryAdmit is admit for a machine that may neither wait nor displace another.
func (m room) tryAdmit() (vacate func(), err error) {
	select {
	case m.front <- struct{}{}:
		defer func() { <-m.front }()
	case <-time.After(glance):
		return nil, errNoRoom
	}
	if m.full() {
		return nil, errNoRoom
	}
	return m.fill(), nil
}

// fill takes a free slot. Only the front may.
func (m room) fill() (vacate func()) {
	m.slots <- struct{}{}
	return sync.OnceFunc(func() {
		<-m.slots
		m.nudge()
	})
}

// nextVictim returns a seat whose machine should make way, with its turn. It returns nil if anything changes first.
func (r *Recorder) nextVictim(ctx context.Context, impatient time.Time) *seat {
	idle, busy := r.occupants()
	if idle != "" {
		return r.takeAny(ctx, []string{idle})
	}
	if wait := time.Until(impatient); wait > 0 {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		return r.takeAny(ctx, nil)
	}
	return r.takeAny(ctx, busy)
}

// occupants returns the least recently used of the sessions whose machines are idle, and all of the busy ones.
func (r *Recorder) occupants() (idle string, busy []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.room.changed: // what it told of is seen below
	default:
	}
	for id, s := range r.seats {
		switch {
		case s.sandbox == nil:
		case s.waiting > 0:
			busy = append(busy, id)
		case idle == "" || s.used.Before(r.seats[idle].used):
			idle = id
		}
	}
	return idle, busy
}

// takeAny takes the first of the sessions' turns to come, unless the room changes before that.
func (r *Recorder) takeAny(ctx context.Context, sessionIDs []string) (first *seat) {
	if !r.room.full() {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	taken := make(chan *seat, len(sessionIDs))
	var takers sync.WaitGroup
	for _, id := range sessionIDs {
		takers.Go(func() {
			if s, err := r.take(ctx, id); err == nil {
				taken <- s
			}
		})
	}
	select {
	case first = <-taken:
	case <-r.room.changed:
	case <-ctx.Done():
	}
	cancel()
	takers.Wait()
	close(taken)
	for s := range taken {
		r.release(s)
	}
	return first
}
