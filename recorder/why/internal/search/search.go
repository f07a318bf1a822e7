// Package search finds where along a run the chance of success collapses, from samples that pass or fail.
// It knows nothing of sandboxes: a run is a row of points, each with a tally.
//
// It keeps the chance of each shape that the pass rate could have, and samples where those disagree most.
// An answer must be likely among all shapes, and also be borne out by the samples at its own points.
package search

import (
	"math/rand/v2"
	"slices"

	"github.com/stepwind/stepwind/diffview/stats"
)

const (
	// An answer is given at the chance likely, but sampling goes on until certain.
	likely, certain = 0.9, 0.98
	// significance is what Fisher's test must reach between the two points around a collapse.
	significance = 0.02
	// survey is how many points, evenly spread, get the first samples.
	survey = 4
)

// Tally counts the samples from one point.
type Tally struct{ Passes, Runs int }

// Plus returns the sum of two tallies.
func (t Tally) Plus(other Tally) Tally { return Tally{t.Passes + other.Passes, t.Runs + other.Runs} }

// One returns the tally of a single sample.
func One(passed bool) Tally {
	if passed {
		return Tally{1, 1}
	}
	return Tally{0, 1}
}

// Interval returns the 95% interval of the pass rate.
func (t Tally) Interval() [2]float64 {
	if t.Runs == 0 {
		return [2]float64{0, 1}
	}
	return stats.Wilson(float64(t.Passes)/float64(t.Runs), t.Runs)
}

// Shape is how the pass rate goes along a run.
type Shape string

// The shapes.
const (
	// Collapse is a fall between two neighbouring points, and Gradual one that is spread over the run.
	Collapse Shape = "decisive"
	Gradual  Shape = "gradual"
	// Doomed is a low rate from the first point, and Unlucky a fair one up to the last.
	Doomed  Shape = "fails_from_start"
	Unlucky Shape = "unlucky"
	// Unclear stands for too little evidence.
	Unclear Shape = "weak"
)

// Finding is what the samples show.
type Finding struct {
	Shape Shape
	// From and To bound the first point after a collapse, and are equal if the Shape is Collapse.
	// If it is Unclear they are zero, unless some collapse is likely.
	From, To int
}

// Judge says what the samples show. There must be at least one point.
func Judge(tallies []Tally) Finding {
	theories := believe(tallies)
	if best := likeliest(theories); best.chance >= likely && best.lacks(tallies) < 0 {
		return Finding{best.shape, best.point, best.point}
	}
	collapses, total, passed := theories[:len(tallies)-1], 0.0, 0.0
	for _, t := range collapses {
		total += t.chance
	}
	found := Finding{Shape: Unclear}
	for _, t := range collapses {
		const tail = 0.025
		if total >= likely && passed+t.chance > tail*total && passed < (1-tail)*total {
			if found.To = t.point; found.From == 0 {
				found.From = t.point
			}
		}
		passed += t.chance
	}
	return found
}

// lacks returns a point that needs more samples before it bears the theory out, or -1.
func (t theory) lacks(tallies []Tally) int {
	const hopelessBelow, fairAbove, leastPasses = 0.35, 0.15, 3
	before, after := 0, len(tallies)-1
	switch t.shape {
	case Doomed:
		if tallies[0].Interval()[1] > hopelessBelow {
			return 0
		}
		return -1
	case Unlucky:
		if last := tallies[after]; last.Passes < leastPasses || last.Interval()[0] < fairAbove {
			return after
		}
		return -1
	case Collapse:
		before, after = t.point-1, t.point
	}
	switch a, b := tallies[before], tallies[after]; {
	case stats.Fisher(a.Passes, a.Runs, b.Passes, b.Runs) <= significance:
		return -1
	case a.Runs <= b.Runs:
		return before
	}
	return after
}

// Next chooses the point to sample, given those whose samples are still under way.
// It returns false if none is called for, unless those end otherwise than is expected.
func Next(tallies []Tally, pending []int) (point int, ok bool) {
	tallies, runs := slices.Clone(tallies), len(pending)
	for _, tally := range tallies {
		runs += tally.Runs
	}
	// A guess at each pending sample spreads parallel ones over the points that may come to matter.
	random := rand.New(rand.NewPCG(uint64(runs), uint64(len(pending))))
	for _, point := range pending {
		passes, _ := forecast(believe(tallies), len(tallies))
		tallies[point] = tallies[point].Plus(One(random.Float64() < passes[point]))
	}
	for i := range survey {
		if point := i * (len(tallies) - 1) / (survey - 1); runs < survey && tallies[point].Runs == 0 {
			return point, true
		}
	}
	theories := believe(tallies)
	if best := likeliest(theories); best.chance >= likely {
		if point := best.lacks(tallies); point >= 0 || best.chance >= certain {
			return point, point >= 0
		}
	}
	_, gains := forecast(theories, len(tallies))
	return slices.Index(gains, slices.Max(gains)), true
}
