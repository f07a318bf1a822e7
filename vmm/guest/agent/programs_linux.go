package agent

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// programs is the table of long-lived programs, oldest first.
type programs struct {
	mu  sync.Mutex
	all []*resident
}

func (a *Agent) registerPrograms() {
	ps := &a.programs
	a.handlers[guest.OpProgramStart] = wire.Handle(func(request guest.Program, s *wire.Stream) error {
		r, err := ps.startOnce(request.ID, func() (*resident, error) { return a.startResident(request) })
		if err != nil {
			return err
		}
		return s.Send(r.status())
	})
	a.handlers[guest.OpProgramList] = wire.Handle(func(_ any, s *wire.Stream) error { return s.Send(ps.list()) })
	a.handlers[guest.OpProgramFollow] = wire.Handle(ps.serveFollow)
	a.handlers[guest.OpProgramInput] = wire.Handle(ps.serveInput)
	a.handlers[guest.OpProgramSignal] = wire.Handle(ps.serveSignal)
	a.handlers[guest.OpProgramForget] = wire.Handle(func(id string, _ *wire.Stream) error {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.all = slices.DeleteFunc(ps.all, func(r *resident) bool { return r.id == id && r.process.ended() })
		return nil
	})
}

func (ps *programs) startOnce(id string, start func() (*resident, error)) (*resident, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var ended []*resident
	for _, r := range ps.all {
		if r.id == id {
			return r, nil
		}
		if r.process.ended() {
			ended = append(ended, r)
		}
	}
	if len(ps.all)-len(ended) >= guest.MaxPrograms {
		return nil, fmt.Errorf("the limit of %d running programs has been reached", guest.MaxPrograms)
	}
	r, err := start()
	if err != nil {
		return nil, err
	}
	forgotten := ended[:max(len(ended)-guest.MaxPrograms+1, 0)]
	ps.all = append(slices.DeleteFunc(ps.all, func(old *resident) bool { return slices.Contains(forgotten, old) }), r)
	return r, nil
}

func (ps *programs) find(id string) (*resident, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if i := slices.IndexFunc(ps.all, func(r *resident) bool { return r.id == id }); i >= 0 {
		return ps.all[i], nil
	}
	return nil, fmt.Errorf("the sandbox has no program %q", id)
}

func (ps *programs) list() (statuses []guest.ProgramStatus) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, r := range ps.all {
		statuses = append(statuses, r.status())
	}
	return statuses
}

func (ps *programs) serveFollow(request guest.FollowRequest, s *wire.Stream) error {
	r, err := ps.find(request.ID)
	if err != nil {
		return err
	}
	exitCode, err := r.output.follow(max(request.From, 0), func(piece guest.ProgramOutput) error { return s.Send(piece) })
	if err != nil {
		return err
	}
	if err := s.End(); err != nil {
		return err
	}
	return s.Send(exitCode)
}

func (ps *programs) serveInput(request guest.InputRequest, _ *wire.Stream) error {
	r, err := ps.find(request.ID)
	if err != nil {
		return err
	}
	return r.inputs.once(request.Token, func() error { return r.take(request.Input) })
}

func (ps *programs) serveSignal(request guest.SignalRequest, _ *wire.Stream) error {
	r, err := ps.find(request.ID)
	if err != nil || r.process.ended() {
		return err
	}
	return r.signals.once(request.Token, func() error {
		if err := syscall.Kill(-r.process.pid, syscall.Signal(request.Signal)); !errors.Is(err, syscall.ESRCH) {
			return err
		}
		return nil // it has just ended
	})
}

// tokens recognises the calls that are sent again.
type tokens struct {
	mu     sync.Mutex
	recent []string
}

// once does one thing at a time, and nothing for a token that it has lately seen.
func (t *tokens) once(token string, do func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.Contains(t.recent, token) {
		return nil
	}
	t.recent = append(t.recent[max(0, len(t.recent)-rememberedJobs+1):], token)
	return do()
}
