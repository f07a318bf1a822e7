package pool

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
)

const (
	// patience is how long the first in line waits for a machine to fall idle.
	// After that it stops a busy one between two steps, so that nobody starves.
	patience = time.Second
	// briefWait outlasts an admission that does not have to wait.
	briefWait = 50 * time.Millisecond
	// longWait is how long a wait for a slot lasts before it is mentioned.
	longWait = 30 * time.Second
)

var errFull = errors.New("there is no room for another machine")

// Evict stops one session's machine, or returns when the context ends. It takes only an idle one unless busyToo is set.
type Evict func(ctx context.Context, busyToo bool)

// slots holds the live machines, forks included, to their cap.
type slots struct {
	taken chan struct{}
	// first is held by the first of those that wait for a slot. It is a channel, since that serves them in order.
	first chan struct{}
	// wake makes that one look again.
	wake atomic.Pointer[context.CancelFunc]
}

func newSlots(size int) *slots {
	return &slots{taken: make(chan struct{}, size), first: make(chan struct{}, 1)}
}

// Full reports whether another machine could start only by displacing one.
func (s *slots) Full() bool { return len(s.taken) == cap(s.taken) }

// Live counts the machines, with forks and prepared ones.
func (s *slots) Live() int { return len(s.taken) }

// Size is how many machines may be live at once.
func (s *slots) Size() int { return cap(s.taken) }

// WakeWaiter must be called when a machine may have become free to stop.
func (s *slots) WakeWaiter() {
	if wake := s.wake.Load(); wake != nil {
		(*wake)()
	}
}

// admit waits for a slot, and has evict free one if there is none.
func (s *slots) admit(ctx context.Context, evict Evict, listener api.Listener) (release func(), err error) {
	defer time.AfterFunc(longWait, func() {
		listener.Say(fmt.Sprintf("waiting for one of the %d live machines to finish a step; STEPWIND_MAX_MACHINES sets how many there may be", cap(s.taken)))
	}).Stop()
	select {
	case s.first <- struct{}{}:
		defer func() { <-s.first }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	var impatient atomic.Bool
	defer time.AfterFunc(patience, func() {
		impatient.Store(true)
		s.WakeWaiter()
	}).Stop()
	for ctx.Err() == nil {
		untilChange, wake := context.WithCancel(ctx)
		s.wake.Store(&wake)
		if !s.Full() {
			wake()
			return s.take(), nil
		}
		evict(untilChange, impatient.Load())
		wake()
	}
	return nil, context.Cause(ctx)
}

// tryAdmit is admit for a machine that may neither wait nor displace another.
func (s *slots) tryAdmit() (release func(), err error) {
	select {
	case s.first <- struct{}{}:
		defer func() { <-s.first }()
	case <-time.After(briefWait):
		return nil, errFull
	}
	if s.Full() {
		return nil, errFull
	}
	return s.take(), nil
}

// take reserves a slot. The caller must hold first and must have seen a free slot, or this blocks.
func (s *slots) take() (release func()) {
	s.taken <- struct{}{}
	return func() {
		<-s.taken
		s.WakeWaiter()
	}
}
