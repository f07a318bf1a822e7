package why

import (
	"fmt"

	"github.com/stepwind/stepwind/diffview/stats"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/recorder/why/internal/search"
)

// Result is what a study's samples show.
type Result struct {
	// Finding is decisive, fails_from_start, unlucky, gradual or weak. For one step's rate it is measured.
	Finding string `json:"finding"`
	Summary string `json:"summary"`
	// DecisiveStep is the step after which success collapses, if the samples support one.
	DecisiveStep *int `json:"decisive_step"`
	// Suspects are the first and the last of the steps among which it may lie, if that is all they show.
	Suspects []int `json:"suspects,omitempty"`
	// Example names a passing sample: from just before the decisive step, or else the latest.
	Example *string `json:"example"`
	// Runs and Passes count the samples that were judged, and Broken the others.
	Runs   int `json:"runs"`
	Passes int `json:"passes"`
	Broken int `json:"broken"`
	// Points has the steps that samples were judged from, in order.
	Points []Point `json:"points"`
	// Baseline has the earlier samples from a measured step that had no new prompt or model.
	Baseline *Point   `json:"baseline,omitempty"`
	Samples  []Sample `json:"samples"`
}

func (s *Study) result() Result {
	r := Result{Points: []Point{}, Samples: append([]Sample{}, s.samples...)}
	tallies := s.tallies()
	for i, tally := range tallies {
		if r.Runs, r.Passes = r.Runs+tally.Runs, r.Passes+tally.Passes; tally.Runs > 0 {
			r.Points = append(r.Points, newPoint(s.starts[i].Number, tally))
		}
	}
	r.Broken = len(s.samples) - r.Runs
	if s.measuring {
		s.compare(&r, tallies[0])
	} else {
		s.conclude(&r, tallies)
	}
	latest := -1
	for _, sample := range s.samples {
		if sample.Verdict == bisect.Pass && sample.Step > latest && (r.DecisiveStep == nil || sample.Step < *r.DecisiveStep) {
			r.Example, latest = &sample.Session, sample.Step
		}
	}
	return r
}

func passing(t search.Tally) string {
	return fmt.Sprintf("%d of %s passed", t.Passes, termtext.Count(t.Runs, "run"))
}

// conclude puts a search's finding into steps and words.
func (s *Study) conclude(r *Result, tallies []search.Tally) {
	found, last := search.Judge(tallies), len(tallies)-1
	first, end := s.starts[0].Number, s.starts[last].Number
	if found.From > 0 {
		r.Suspects = []int{s.starts[found.From-1].Number + 1, s.starts[found.To].Number}
	}
	switch r.Finding = string(found.Shape); found.Shape {
	case search.Collapse:
		from, to := r.Suspects[0], r.Suspects[1]
		evidence := fmt.Sprintf("%s from just before, and %d of %d from just after", passing(tallies[found.From-1]), tallies[found.From].Passes, tallies[found.From].Runs)
		switch {
		case from == to:
			r.DecisiveStep, r.Suspects, r.Summary = &from, nil, fmt.Sprintf("%s is the decisive step: %s", s.session.Ref(from), evidence)
		case firstOfReply(s.starts[found.To]) == from:
			r.DecisiveStep, r.Summary = &from, fmt.Sprintf("%s is the decisive step, with the other calls of its reply up to step %d: %s", s.session.Ref(from), to, evidence)
		default:
			r.Finding, r.Summary = string(search.Unclear), fmt.Sprintf("success collapses within steps %d to %d, which lack the snapshots to tell them apart: %s", from, to, evidence)
		}
	case search.Doomed:
		if actsWithin(s.steps, 1, first) {
			r.Finding, r.Suspects = string(search.Unclear), []int{1, first}
			r.Summary = fmt.Sprintf("%s had lost its chance by step %d, and no earlier step was tried: %s from there; see --from", s.session.Name, first, passing(tallies[0]))
			break
		}
		r.Summary = fmt.Sprintf("%s fails from the start, so no step is to blame: %s from step %d; look at the task, the check and the agent", s.session.Name, passing(tallies[0]), first)
	case search.Unlucky:
		if final := lastAction(s.steps); actsWithin(s.steps, end+1, firstOfReply(s.steps[final])-1) {
			r.Finding, r.Suspects = string(search.Unclear), []int{end + 1, final}
			r.Summary = fmt.Sprintf("%s still had its chance at step %d, and the later steps lack the snapshots to go on from: %s from there", s.session.Name, end, passing(tallies[last]))
			break
		}
		r.Summary = fmt.Sprintf("%s was merely unlucky at the end: it kept its chance until its last action, and %s from step %d", s.session.Name, passing(tallies[last]), end)
	case search.Gradual:
		r.Summary = fmt.Sprintf("%s lost its chance by degrees, and at no one step: %s from step %d, and %d of %d from step %d",
			s.session.Name, passing(tallies[0]), first, tallies[last].Passes, tallies[last].Runs, end)
	default:
		r.Summary = "the evidence is too weak to name a step, after " + termtext.Count(r.Runs, "run")
		if r.Suspects != nil && r.Suspects[0] < r.Suspects[1] {
			r.Summary += fmt.Sprintf("; success seems to fall within steps %d to %d", r.Suspects[0], r.Suspects[1])
		}
	}
}

// compare words one step's rate, and sets it against the rate without the agent's Change.
func (s *Study) compare(r *Result, own search.Tally) {
	const significance = 0.05
	step := s.starts[0].Number
	r.Finding, r.Summary = "measured", fmt.Sprintf("%s from %s (%s)", passing(own), s.session.Ref(step), newPoint(step, own).Range())
	if s.Agent.Change == "" || own.Runs == 0 {
		return
	}
	plain := s.tally(s.baseline)[0]
	if plain.Runs == 0 {
		r.Summary += "; to tell whether the change helps, take samples without it too"
		return
	}
	verdict := "too close to tell whether it helps"
	if 2*stats.Fisher(own.Passes, own.Runs, plain.Passes, plain.Runs) <= significance {
		verdict = "so it helps"
	} else if 2*stats.Fisher(plain.Passes, plain.Runs, own.Passes, own.Runs) <= significance {
		verdict = "so it does harm"
	}
	r.Baseline = new(newPoint(step, plain))
	r.Summary += fmt.Sprintf("; without the change %d of %d did, %s", plain.Passes, plain.Runs, verdict)
}
