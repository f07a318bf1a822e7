package session

import (
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

// echoDelay is how long a terminal's screen waits to see whether a secret goes on. A typed key must not wait for the next.
const echoDelay = 50 * time.Millisecond

// screen redacts what a terminal draws. None of it is stored.
type screen struct {
	mu       sync.Mutex
	redactor secret.Redactor
	listener api.Listener
	timer    *time.Timer
}

func (s *screen) draw(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.print(s.redactor.Take(data))
	if s.timer != nil {
		s.timer.Reset(echoDelay)
	} else if s.redactor.Set != nil {
		s.timer = time.AfterFunc(echoDelay, s.flush)
	}
}

func (s *screen) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.print(s.redactor.Flush())
}

func (s *screen) print(data []byte) {
	if len(data) > 0 {
		s.listener.Print(sessions.Chunk{Data: data})
	}
}
