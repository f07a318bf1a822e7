// Package why finds the step that doomed a run, by experiment. It lets the agent
// run on from several steps, each time on a branch called a sample, and checks how it ends.
// The samples and their verdicts are all that it keeps, so an experiment can be stopped and taken up again.
package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// What front ends allow unless the user says otherwise.
const (
	DefaultBudget     = 60
	DefaultJobs       = 4
	DefaultRunTimeout = time.Hour
)

// maxBroken is how many samples in a row may break before an experiment gives up.
const maxBroken = 5

// Experiment says what to run and how to judge it.
type Experiment struct {
	Client *client.Client
	Reader sessions.Reader
	Agent  Agent
	// Check judges each ending. Its Network and Revive hold for the samples too.
	Check client.Check
	// Jobs is how many samples run at once, and RunTimeout how long the agent may take in each. A zero one is unlimited.
	Jobs       int
	RunTimeout time.Duration
}

// Sample is one run of the agent from a step.
type Sample struct {
	Step    int    `json:"step"`
	Session string `json:"session"`
	// Verdict is pass or fail. If the sample broke for another reason it is skip, and Reason says why.
	Verdict bisect.Verdict `json:"verdict"`
	Reason  string         `json:"reason,omitempty"`
	// Capped is set if the agent was cut off at its last model call, and judged as it stood.
	Capped bool `json:"capped,omitempty"`
}

func (s Sample) String() string {
	switch text := fmt.Sprintf("from step %d: ", s.Step); {
	case s.Verdict == bisect.Skip:
		return fmt.Sprintf("%snot counted, as %s (%s)", text, s.Reason, cmp.Or(s.Session, "no branch"))
	case s.Capped:
		return fmt.Sprintf("%s%s, when it ran out of model calls (%s)", text, s.Verdict, s.Session)
	default:
		return fmt.Sprintf("%s%s (%s)", text, s.Verdict, s.Session)
	}
}

// sampler takes the samples of one experiment.
type sampler struct {
	Experiment
	id string
	// stepped is set once the agent has been seen to make a step.
	stepped atomic.Bool
}

// check runs the check in a throwaway fork. Its files are uploaded each time, since an upload would not outlast a long run.
func (e Experiment) check(ctx context.Context, ref, workDir string) (bisect.Trial, error) {
	checker, err := e.Client.NewChecker(ctx, e.Check, api.Listener{})
	if err != nil {
		return bisect.Trial{}, err
	}
	defer checker.Close()
	outcome, err := e.Client.Trial(ctx, ref, checker.Request().Trial(workDir), api.Listener{})
	return bisect.Trial{Outcome: outcome, Verdict: bisect.VerdictOf(outcome)}, err
}

// take makes one sample. An error ends the experiment, and leaves no branch behind.
func (s *sampler) take(ctx context.Context, from sessions.Position) (Sample, error) {
	request := api.Branch{Experiment: s.id, Revive: s.Check.Revive}
	request.NoNetwork = !s.Check.Network && len(from.Session.Config.AllowHosts) > 0
	lasting := context.WithoutCancel(ctx) // or a branch might be made that nobody hears of
	branch, err := s.Client.Branch(lasting, from.String(), request, api.Listener{})
	if err != nil {
		return Sample{}, fmt.Errorf("branch from %s: %w", from, err)
	}
	sample := Sample{Step: from.Step.Number, Session: branch.Name, Verdict: bisect.Skip}
	err = s.play(ctx, branch, from.Session.Config.WorkDir, &sample)
	if err != nil && (ctx.Err() != nil || errors.Is(err, sessions.ErrInvalid)) {
		_, _ = s.Client.Remove(lasting, branch.ID) // one that is left has no verdict, and so never counts
		return Sample{}, cmp.Or(ctx.Err(), err)
	} else if err != nil {
		sample.Reason = err.Error()
		// A verdict that the harness gave by itself would be counted by the next search.
		if left, err := s.Client.Session(lasting, branch.ID); err == nil && left.Verdict != "" {
			sample.Session = ""
			_, err = s.Client.Remove(lasting, branch.ID)
			return sample, err
		}
	}
	return sample, nil
}

// play runs the agent on a branch, and gives that its verdict.
func (s *sampler) play(ctx context.Context, branch jsonview.Session, workDir string, sample *Sample) (err error) {
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.RunTimeout > 0 {
		defer time.AfterFunc(s.RunTimeout, cancel).Stop()
	}
	if sample.Capped, err = s.Agent.Run(running, branch); err != nil && running.Err() != nil {
		err = fmt.Errorf("it took longer than --run-timeout, %v", s.RunTimeout)
	}
	ended, stopErr := s.Client.Stop(ctx, branch.ID)
	switch err = cmp.Or(err, stopErr); {
	case err != nil:
		return err
	case ended.Head != branch.Head:
		s.stepped.Store(true)
	case !s.stepped.Load():
		return errors.New("the agent made no step: a harness has to use the session named in STEPWIND_SESSION")
	}
	trial, err := s.check(ctx, branch.ID, workDir)
	if err != nil {
		return err
	} else if trial.Verdict == bisect.Skip {
		return fmt.Errorf("the check could not judge it (%s)", trial.Ending())
	}
	if _, err = s.Client.Mark(context.WithoutCancel(ctx), branch.ID, api.Mark{Verdict: string(trial.Verdict)}); err == nil {
		sample.Verdict = trial.Verdict
	}
	return err
}

// run takes up to limit samples, from the steps that next chooses in view of those under way. It calls next and ended from its own goroutine.
func (s *sampler) run(ctx context.Context, limit int, next func(pending []sessions.Position) (sessions.Position, bool), ended func(Sample)) (failure error) {
	type outcome struct {
		from   sessions.Position
		sample Sample
		err    error
	}
	outcomes := make(chan outcome)
	var pending []sessions.Position
	for broken := 0; ; {
		if failure = cmp.Or(failure, ctx.Err()); failure == nil && limit > 0 && len(pending) < max(s.Jobs, 1) {
			if from, ok := next(pending); ok {
				limit, pending = limit-1, append(pending, from)
				go func() {
					sample, err := s.take(ctx, from)
					outcomes <- outcome{from, sample, err}
				}()
				continue
			}
		}
		if len(pending) == 0 {
			return failure
		}
		// Even after a failure the others run to their end, since they are paid for.
		o := <-outcomes
		i := slices.IndexFunc(pending, func(at sessions.Position) bool { return at.Step.ID == o.from.Step.ID })
		if pending = slices.Delete(pending, i, i+1); o.err != nil {
			failure = cmp.Or(failure, o.err)
			continue
		}
		ended(o.sample)
		if broken++; o.sample.Verdict != bisect.Skip {
			broken = 0
		} else if broken >= maxBroken {
			failure = cmp.Or(failure, fmt.Errorf("gave up after %d samples in a row broke, the last because %s", broken, o.sample.Reason))
		}
	}
}
