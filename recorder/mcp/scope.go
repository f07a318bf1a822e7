package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

var errNoSteps = errors.New("nothing has run in the sandbox yet")

// scope is the sessions that the agent may reach, and the one that it is in.
// Every name from the agent goes through it.
type scope struct {
	client  *client.Client
	options Options

	mu            sync.Mutex
	root, current jsonview.Session
	// known holds the IDs of the sessions that the agent has made, and of the steps that it has been told of.
	known map[string]bool
}

// place is where a call goes.
type place struct {
	jsonview.Session
	// caller keeps the agent under its first session's breakpoints, whichever branch it moves to.
	caller api.Caller
}

// here returns the current session. Only if create is set does it start one.
func (s *scope) here(ctx context.Context, create bool, listener api.Listener) (place, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.root.ID == "" {
		root, err := jsonview.Session{}, sessions.ErrNotFound
		if s.options.Session != "" {
			root, err = s.client.Session(ctx, s.options.Session)
		}
		if errors.Is(err, sessions.ErrNotFound) {
			if err = errNoSteps; create {
				root, err = s.options.Create(ctx, listener)
			}
		}
		if err != nil {
			return place{}, err
		}
		s.root, s.current, s.known[root.ID] = root, root, true
	}
	return place{s.current, api.Caller{Via: s.root.ID}}, nil
}

func (s *scope) moveTo(session jsonview.Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.known[session.ID] = session, true
}

// leaveDeleted moves the agent on if its session has been deleted: to its first
// one, else to the latest in reach, else to none. The error tells it so.
func (s *scope) leaveDeleted(ctx context.Context) error {
	s.mu.Lock()
	lost := s.current
	s.mu.Unlock()
	reachable, err := s.sessions(ctx)
	find := func(id string) int {
		return slices.IndexFunc(reachable, func(session jsonview.Session) bool { return session.ID == id })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || lost.ID == "" || lost.ID != s.current.ID || find(lost.ID) >= 0 {
		return err
	}
	if len(reachable) == 0 {
		s.root, s.current = jsonview.Session{}, jsonview.Session{}
		return fmt.Errorf("%s has been deleted, so this call did nothing; the next one starts a new sandbox", lost.Name)
	}
	s.current = reachable[max(find(s.root.ID), 0)]
	return fmt.Errorf("%s has been deleted, so this call did nothing; you are now in %s, at its step %d", lost.Name, s.current.Name, s.current.Steps)
}

func (s *scope) learn(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[id] = true
}

func (s *scope) knows(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known[id]
}

// sessions lists the sessions in reach, as they are now.
func (s *scope) sessions(ctx context.Context) ([]jsonview.Session, error) {
	all, err := s.client.Sessions(ctx)
	s.mu.Lock()
	root := s.root
	s.mu.Unlock()
	parents := map[string]string{}
	for _, session := range all {
		parents[session.ID] = session.ParentID
	}
	return slices.DeleteFunc(all, func(session jsonview.Session) bool {
		id := session.ID
		for hops := len(parents); id != "" && !s.knows(id) && hops > 0; hops-- {
			id = parents[id]
		}
		return !s.knows(id) || sharesMore(session, root)
	}), err
}

// position is a step in reach.
type position struct {
	session jsonview.Session
	step    jsonview.Summary
}

// ref is for the daemon: a session's ID cannot come to mean another session.
func (p position) ref() string    { return fmt.Sprint(p.session.ID, "@", p.step.Step) }
func (p position) String() string { return fmt.Sprint(p.session.Name, "@", p.step.Step) }

// resolve reads a step number or a checkpoint in the current session, a
// branch's name, or BRANCH@STEP. The empty string is the current head.
func (s *scope) resolve(ctx context.Context, ref string) (position, error) {
	here, err := s.here(ctx, false, api.Listener{})
	if err != nil {
		return position{}, err
	}
	reachable, err := s.sessions(ctx)
	if err != nil {
		return position{}, err
	}
	find := func(name, where string) (position, error) {
		at := slices.IndexFunc(reachable, func(s jsonview.Session) bool { return s.Name == name || name == "" && s.ID == here.ID })
		if at < 0 {
			return position{}, sessions.Errorf(sessions.ErrNotFound, "%q is not a step, a checkpoint or a branch of this sandbox: the history tool lists them", ref)
		}
		step, err := api.SummaryRoute.Call(ctx, s.client, strings.TrimSuffix(reachable[at].ID+"@"+where, "@"), api.None{}, api.Listener{})
		return position{reachable[at], step}, err
	}
	if name, where, both := strings.Cut(ref, "@"); both {
		return find(name, where)
	}
	found, err := find("", ref)
	if _, notNumber := strconv.Atoi(ref); notNumber != nil && errors.Is(err, sessions.ErrNotFound) {
		return find(ref, "")
	}
	return found, err
}
