package timeline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// A test picks out steps. It runs in the background, and may read the store.
type test func(sessions.Step) (bool, error)

func infallible(accept func(sessions.Step) bool) test {
	return func(step sessions.Step) (bool, error) { return accept(step), nil }
}

const backward, forward = -1, 1

type jump struct {
	direction int
	what      string
}

// none says that the jump has nowhere to go.
func (j jump) none() string { return fmt.Sprintf("No %s step %s", laterOrEarlier(j.direction), j.what) }

func laterOrEarlier(direction int) string {
	if direction == backward {
		return "earlier"
	}
	return "later"
}

func (s *Screen) jumps() []ui.Action {
	pair := func(previous, next *keys.Binding, what string, accept test) []ui.Action {
		return []ui.Action{
			ui.On(next, func() { s.seek(jump{forward, what}, accept, nil, fmt.Sprintf(": %s looks back", previous)) }),
			ui.On(previous, func() { s.seek(jump{backward, what}, accept, nil, "") }),
		}
	}
	changed := "changed files"
	if s.isTranscript() {
		changed = "is known to have changed files"
	}
	reader, alone := s.env.Reader, len(s.messages.lanes[s.steps.current().lane.ID].numbers) < 2
	message := func(binding *keys.Binding, direction int) ui.Action {
		return ui.Action{Binding: binding, Do: func() { s.steps.toMessage(direction) }, Quiet: alone}
	}
	return slices.Concat(
		[]ui.Action{
			ui.On(keys.StepBack, func() { s.advance(backward) }),
			ui.On(keys.StepForward, func() { s.advance(forward) }),
			message(keys.PreviousMessage, backward),
			message(keys.NextMessage, forward),
			ui.On(keys.GoTo, s.askRef),
		},
		pair(keys.PreviousFailure, keys.NextFailure, "failed", func(step sessions.Step) (bool, error) {
			tests, err := testrun.Of(reader, step.Record)
			return step.Failed() || tests.Failed > 0, err
		}),
		pair(keys.PreviousChange, keys.NextChange, changed, infallible(func(step sessions.Step) bool { return step.Counts.Changed() > 0 })),
		pair(keys.PreviousTag, keys.NextTag, "has a tag or a note", infallible(func(step sessions.Step) bool { return len(step.Tags)+len(step.Notes) > 0 })),
	)
}

// ahead returns the lane and number that come next in a direction. A branch's
// heading counts as lying just after its fork, and a message just before its first step.
func (s *Screen) ahead(direction int) (*lane, int) {
	switch r := s.steps.current(); {
	case r.turn.exists():
		return r.lane, r.turn.first + min(direction, 0)
	case !r.heading:
		return r.lane, r.number + direction
	case direction == backward:
		return r.lane.host, r.lane.fork
	case r.lane.open && r.lane.own() > 0:
		return r.lane, r.lane.fork + 1
	default:
		return r.lane.host, r.lane.fork + 1
	}
}

func (s *Screen) advance(direction int) {
	switch l, number := s.ahead(direction); {
	case number < 0:
		s.env.Refuse("This is the start")
	case number > s.steps.last(l):
		s.env.Refuse("This is the last step of " + l.Name)
	default:
		s.moveTo(l, number, false)
	}
}

// seek moves to the nearest step that passes a test, and then calls arrived if it is set. If there is none, it says so and adds the advice.
func (s *Screen) seek(to jump, accept test, arrived func(), advice string) {
	if s.seeking.Busy() && s.sought == to {
		s.repeats++
		return
	}
	s.repeats = 0
	l, from := s.ahead(to.direction)
	s.locate(l, from, to, accept, func() {
		if arrived != nil {
			arrived()
		}
		if repeats := s.repeats; repeats > 0 {
			s.seek(to, accept, arrived, advice)
			s.repeats = repeats - 1
		}
	}, func() { s.env.Refuse(to.none() + advice) })
}

// locate moves to the first step that passes a test, from a lane's step onwards, and calls one of two functions.
func (s *Screen) locate(l *lane, from int, target jump, accept test, arrived, missed func()) {
	s.sought = target
	session, direction, to := l.Session, target.direction, l.Steps
	if direction == backward {
		to = 0
	}
	ui.Start(s.env.Loop, &s.seeking, "Looking for a step that "+target.what, func(ctx context.Context) (int, error) {
		if (to-from)*direction < 0 {
			return -1, nil
		}
		for step, err := range sessions.Walk(ctx, s.env.Reader, session.Head, from, to) {
			found := false
			if err == nil {
				found, err = accept(step)
			}
			if found || err != nil {
				return step.Number, err
			}
		}
		return -1, nil
	}, ui.OrFail(s.env.Loop, func(number int) {
		l := s.steps.lanes[session.ID]
		if number < 0 || l == nil {
			missed()
			return
		}
		s.steps.place(l, number, false)
		s.following = false
		s.sync()
		arrived()
	}))
}

func (s *Screen) askRef() {
	s.env.Ask(ui.Prompt{Title: "Go to step, tag or ref: ", Inline: true, Accept: func(ref string) error {
		if ref = strings.TrimPrefix(strings.TrimSpace(ref), "@"); ref == "" {
			return nil
		}
		here := s.at.Session.Name
		s.sought = jump{}
		ui.Start(s.env.Loop, &s.seeking, "", func(context.Context) (sessions.Position, error) {
			if strings.Contains(ref, "@") {
				return sessions.Resolve(s.env.Reader, ref)
			}
			at, err := sessions.Resolve(s.env.Reader, here+"@"+ref)
			if err != nil {
				if elsewhere, err := sessions.Resolve(s.env.Reader, ref); err == nil {
					return elsewhere, nil
				}
			}
			return at, err
		}, func(at sessions.Position, err error) {
			if err != nil {
				s.env.Refuse(err.Error())
			} else if l := s.steps.lanes[at.Session.ID]; l != nil && l.Name == here {
				s.moveTo(l, at.Step.Number, false)
			} else {
				s.Show(at.Session.ID, at.Step.Number)
			}
		})
		return nil
	}})
}
