package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/recorder/why/internal/search"
	"github.com/stepwind/stepwind/sessions"
)

// Study is an experiment that is ready to run, and has spent nothing yet.
type Study struct {
	// Notices say the most that it will spend, and what else the user should know first.
	Notices []string

	sampler
	session sessions.Session
	// steps are all of the run's, and starts those that samples may start from.
	steps, starts []sessions.Step
	// limit is how many more samples it may take.
	limit   int
	samples []Sample
	// measuring is set if it only measures the rate at its one start. Baseline then has the samples without the agent's Change.
	measuring bool
	baseline  []Sample
}

// Search prepares to find the step after which a run that ends at last stops passing. The budget includes
// the samples of earlier searches with the same agent and check. A negative first leaves the start to the run.
func (e Experiment) Search(ctx context.Context, last sessions.Position, first, budget int) (*Study, error) {
	s, _, err := e.study(last.Session, last.Step)
	if err != nil {
		return nil, err
	}
	if s.starts, s.Notices = chooseStarts(s.steps, first, e.Check.FilesOnly); len(s.starts) == 0 {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%s has no step before its last action that the agent could go on from", last)
	}
	trial, err := e.check(ctx, last.String(), last.Session.Config.WorkDir)
	if err != nil {
		return nil, fmt.Errorf("check %s: %w", last, err)
	} else if trial.Verdict == bisect.Pass {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the check passes at %s, so there is no failure to explain", last)
	} else if trial.Verdict == bisect.Skip {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the check could not judge %s (%s), so it is not known to have failed", last, trial.Ending())
	}
	// The user can then stop a check that fails for a reason of its own, such as a misspelt name.
	lines := trial.LastLines(false)
	s.Notices = append(s.Notices, strings.Join(append([]string{fmt.Sprintf("the check does not pass at %s (%s)", last, trial.Ending())}, lines[max(len(lines)-3, 0):]...), "\n"))
	if s.samples, err = s.stored(s.id); err != nil {
		return nil, err
	}
	if len(s.samples) > 0 {
		s.stepped.Store(true)
		s.Notices = append(s.Notices, fmt.Sprintf("going on from %s with this check; `stepwind rm %s --samples` starts afresh", termtext.Count(len(s.samples), "earlier run"), last.Session.Name))
	}
	if _, wanted := search.Next(s.tallies(), nil); wanted {
		s.limit = max(budget-len(s.samples), 0)
	}
	s.warn()
	return s, nil
}

// Measure prepares to take some new samples from one step.
func (e Experiment) Measure(from sessions.Position, count int) (*Study, error) {
	head, err := e.Reader.Step(from.Session.Head)
	if err != nil {
		return nil, err
	}
	s, plain, err := e.study(from.Session, head)
	if err != nil {
		return nil, err
	}
	s.starts, s.limit, s.measuring = []sessions.Step{from.Step}, count, true
	if plain != s.id {
		s.baseline, err = s.stored(plain)
	}
	s.warn()
	return s, err
}

func (e Experiment) study(session sessions.Session, last sessions.Step) (s *Study, plain string, err error) {
	if !last.HasFiles {
		return nil, "", sessions.Errorf(sessions.ErrInvalid, "%s is a transcript, with no snapshots to go on from: `stepwind rerun %[1]s` gives it some", session.Name)
	}
	s = &Study{sampler: sampler{Experiment: e}, session: session}
	if s.id, plain, err = e.identify(); err == nil {
		s.steps, err = e.Reader.Steps(last.ID, 0, last.Number)
	}
	return s, plain, err
}

// stored returns the judged samples that an experiment has from the study's starts, the oldest first.
func (s *Study) stored(experiment string) (samples []Sample, err error) {
	all, err := s.Reader.Sessions()
	numbers := map[string]int{}
	for _, step := range s.starts {
		numbers[step.ID] = step.Number
	}
	for _, session := range slices.Backward(all) {
		if number, found := numbers[session.Labels[sessions.SampleFrom]]; found && session.Labels[sessions.SampleExperiment] == experiment && session.Verdict != nil {
			samples = append(samples, Sample{Step: number, Session: session.Name, Verdict: bisect.Verdict(session.Verdict.String())})
		}
	}
	return samples, err
}

// warn adds the notices on what the samples will cost, and on what they lack.
func (s *Study) warn() {
	if s.limit == 0 {
		return
	}
	if s.Agent.MaxCalls == 0 && s.session.Config.Agent == nil && s.steps[len(s.steps)-1].State.Data.Size == 0 {
		s.Notices = append(s.Notices, "no step carries a harness's state, so the agent gets the sandbox but not its earlier messages")
	}
	if len(s.session.Config.AllowHosts) > 0 && !s.Check.Network {
		s.Notices = append(s.Notices, "the samples get no network, though the recorded run had some: --network gives it to them")
	}
	spend := fmt.Sprintf("this makes at most %s of the agent, %d at once", termtext.Count(s.limit, "run"), min(max(s.Jobs, 1), s.limit))
	if s.Agent.MaxCalls > 0 {
		spend += fmt.Sprintf(", and at most %d model calls: %d in each", s.limit*s.Agent.MaxCalls, s.Agent.MaxCalls)
	} else {
		spend += ", with no cap on the model calls in each"
	}
	var tokens int64
	var cost float64
	for _, step := range s.steps[s.starts[0].Number+1:] {
		tokens, cost = tokens+step.Agent.InputTokens+step.Agent.OutputTokens, cost+step.Agent.CostUSD
	}
	if cost > 0 {
		spend += fmt.Sprintf("\nif each costs what the recorded run did from step %d, that is $%.2f", s.starts[0].Number, cost*float64(s.limit))
	} else if tokens > 0 {
		spend += fmt.Sprintf("\nif each uses what the recorded run did from step %d, that is %s tokens", s.starts[0].Number, humanize.Comma(tokens*int64(s.limit)))
	}
	s.Notices = append(s.Notices, spend)
}

// Limit returns the most samples that Run will take.
func (s *Study) Limit() int { return s.limit }

// Run takes the samples, and tells of each as it ends. Even with an error, it returns what was learned.
func (s *Study) Run(ctx context.Context, progress func(Sample)) (Result, error) {
	err := s.run(ctx, s.limit, s.next, func(sample Sample) {
		s.samples = append(s.samples, sample)
		progress(sample)
	})
	return s.result(), err
}

func (s *Study) next(pending []sessions.Position) (sessions.Position, bool) {
	point, ok := 0, true
	if !s.measuring {
		points := make([]int, len(pending))
		for i, from := range pending {
			points[i] = s.pointOf(from.Step.Number)
		}
		point, ok = search.Next(s.tallies(), points)
	}
	return sessions.Position{Session: s.session, Step: s.starts[max(point, 0)]}, ok
}

func (s *Study) pointOf(number int) int {
	point, _ := slices.BinarySearchFunc(s.starts, number, func(step sessions.Step, number int) int { return step.Number - number })
	return point
}

func (s *Study) tallies() []search.Tally { return s.tally(s.samples) }

func (s *Study) tally(samples []Sample) []search.Tally {
	tallies := make([]search.Tally, len(s.starts))
	for _, sample := range samples {
		if point := s.pointOf(sample.Step); sample.Verdict != bisect.Skip {
			tallies[point] = tallies[point].Plus(search.One(sample.Verdict == bisect.Pass))
		}
	}
	return tallies
}
