package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// maxCheckOutput is what a search keeps of each stream of each trial, since the recorder holds them all until it ends.
const maxCheckOutput = 256 << 10

// The operations that run a check along a session.
func init() {
	define(api.BisectRoute, untilHangUp(atStep(findFirstBad)))
	define(api.ProbeRoute, untilHangUp(atStep(probe)))
}

// untilHangUp is for long work that records nothing, and so is of no use once its client has gone.
func untilHangUp[Request, Reply any](run func(call, Request) (Reply, error)) func(call, Request) (Reply, error) {
	return func(c call, in Request) (Reply, error) {
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		defer context.AfterFunc(api.PeerOf(ctx).Connection, cancel)()
		c.ctx = ctx
		return run(c, in)
	}
}

func findFirstBad(c call, at view, in api.Bisect) (reply api.Bisected, err error) {
	search, err := c.search(at, in.Check, in.Good, in.Bad)
	if err != nil {
		return reply, err
	}
	result, err := search.Bisect(c.ctx, in.Good != "")
	if end, ok := errors.AsType[*bisect.EndError](err); ok {
		if lines := end.Trial.LastLines(false); end.Trial.Verdict != bisect.Pass && len(lines) > 0 {
			err = fmt.Errorf("%w\nThe check printed:\n  %s", err, strings.Join(lines, "\n  "))
		}
		err = api.ReasonNoFirstBad.Mark(sessions.Errorf(sessions.ErrConflict, "%w", err))
	}
	if err != nil {
		return reply, err
	}
	step, err := jsonview.NewStep(at.reader, result.Bad.Step, jsonview.Page{})
	return api.Bisected{
		FirstBad: step.Step, Probes: len(result.Trials), LastGood: result.Good.Step.Number, Skipped: jsonview.List(result.Skipped),
		Summary: result.Finding(at.Session), Step: step, Trials: bisect.Course(result.Trials).JSON(),
	}, err
}

func probe(c call, at view, in api.Probe) (reply api.Probed, err error) {
	if in.Jobs < 0 {
		return reply, invalid("jobs must not be negative")
	}
	search, err := c.search(at, in.Check, in.From, in.To)
	if err != nil {
		return reply, err
	}
	course, err := search.Probe(c.ctx, in.All, cmp.Or(in.Jobs, api.DefaultJobs()))
	reply = api.Probed{From: search.First, To: search.Last.Step.Number, Summary: course.Summary(), Fixed: []int{}, Broken: []int{}, Probes: len(course), Trials: course.JSON()}
	for _, turn := range course.Turns() {
		if turn.Verdict == bisect.Pass {
			reply.Fixed = append(reply.Fixed, turn.Step.Number)
		} else {
			reply.Broken = append(reply.Broken, turn.Step.Number)
		}
	}
	return reply, err
}

// search sets up a check from one step of a session to another. By default those are step 0 and the one at hand.
func (c call) search(at view, check api.Check, from, to api.StepName) (bisect.Search, error) {
	if strings.TrimSpace(check.Source()) == "" {
		return bisect.Search{}, invalid("the command to check with is empty")
	}
	prefix := at.Session.Name + "@"
	first, err := sessions.Resolve(at.reader, prefix+strings.TrimPrefix(string(cmp.Or(from, "0")), prefix))
	last := at.Position
	if err == nil && to != "" {
		last, err = sessions.Resolve(at.reader, prefix+strings.TrimPrefix(string(to), prefix))
	}
	trial := check.Trial(at.Session.Config.WorkDir)
	search := bisect.Search{
		Reader: at.reader, First: first.Step.Number, Last: last, FilesOnly: check.FilesOnly, Notice: c.listener.Say,
		Progress: func(progress bisect.Progress) { c.listener.Report(progress.JSON()) },
		Run: func(ctx context.Context, at sessions.Position, listener api.Listener) (outcome api.Outcome, err error) {
			defer survive("a check", &err) // it may have a goroutine of its own
			outcome, err = c.recorder.Trial(ctx, at.String(), trial, listener)
			for _, stream := range []*string{&outcome.Stdout, &outcome.Stderr} {
				if extra := len(*stream) - maxCheckOutput; extra > 0 {
					*stream, outcome.Truncated = strings.Clone((*stream)[extra:]), true
				}
			}
			return outcome, err
		},
	}
	if !check.FilesOnly {
		search.Prepare = func(ctx context.Context, at sessions.Position) { _, _ = c.recorder.Prepare(ctx, at.String()) } // only a hint
	}
	return search, err
}
