package bisect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// Course is how a check fared along a session: its trials, by step.
type Course []Trial

// Probe runs the check at both ends and at each step that changed files,
// processes or ports, or with everyStep at all of them, jobs at a time.
func (s Search) Probe(ctx context.Context, everyStep bool, jobs int) (Course, error) {
	if s.First > s.Last.Step.Number {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the first step to check (%d) comes after the last (%d)", s.First, s.Last.Step.Number)
	}
	r, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	var chosen []int
	for i, step := range r.steps {
		if everyStep || i == 0 || i == len(r.steps)-1 || step.Counts.Changed() > 0 || step.Running != r.steps[i-1].Running {
			chosen = append(chosen, i)
		}
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(max(jobs, 1))
	for _, i := range chosen {
		group.Go(func() (err error) {
			if err = running.Err(); err == nil {
				_, err = r.try(running, i, func() int { return len(chosen) - len(r.trials) })
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	// A step can change what no trace shows, such as a variable, so each turn is pinned down.
	judged := slices.DeleteFunc(chosen, func(i int) bool { return r.tried[i].Verdict == Skip })
	if len(judged) < 2 && r.unrestorable != nil {
		return nil, r.tooFewRestored()
	}
	for n := 1; n < len(judged); n++ {
		if before, after := judged[n-1], judged[n]; r.tried[before].Verdict != r.tried[after].Verdict {
			if _, _, err := r.narrow(ctx, before, after, r.tried[before].Verdict); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(r.trials, func(a, b Trial) int { return a.Step.Number - b.Step.Number })
	return r.trials, nil
}

// Turns returns the trials at which the check went from failing to passing, or back.
func (c Course) Turns() Course {
	spells := c.spells()
	return spells[min(1, len(spells)):]
}

// spells returns the first trial of each run of passes or of failures.
func (c Course) spells() Course {
	judged := slices.DeleteFunc(slices.Clone(c), func(t Trial) bool { return t.Verdict == Skip })
	return slices.CompactFunc(judged, func(a, b Trial) bool { return a.Verdict == b.Verdict })
}

// Summary tells the course in a few words, such as "fixed at step 3, then broken at step 7".
func (c Course) Summary() string {
	unrestorable := slices.DeleteFunc(slices.Clone(c), func(t Trial) bool { return !t.Unrestorable })
	if len(unrestorable) > 0 {
		return fmt.Sprintf("%s, leaving aside %s that cannot be restored", c.story(), termtext.Count(len(unrestorable), "step"))
	}
	return c.story()
}

func (c Course) story() string {
	spells := c.spells()
	switch {
	case len(spells) == 0:
		return "skipped at every step"
	case len(spells) == 1 && spells[0].Verdict == Pass:
		return "never broken: passes throughout"
	case len(spells) == 1:
		return "never fixed: fails throughout"
	}
	var events []string
	for _, turn := range spells[1:] {
		events = append(events, fmt.Sprintf("%s at step %d", turn.Event(), turn.Step.Number))
	}
	if spells[0].Verdict == Pass && len(spells) == 2 {
		return events[0] + ", and never fixed"
	}
	return strings.Join(events, ", then ")
}

// Event names what happened to the check, if it turned at this trial.
func (t Trial) Event() string {
	if t.Verdict == Pass {
		return "fixed"
	}
	return "broken"
}

// At returns the trial that stands for a step: its own, or else the last one before it.
func (c Course) At(number int) (trial Trial, own bool) {
	i, own := slices.BinarySearchFunc(c, number, func(t Trial, number int) int { return t.Step.Number - number })
	if !own {
		i--
	}
	if i < 0 {
		return Trial{Verdict: Skip}, false
	}
	return c[i], own
}
