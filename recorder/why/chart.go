package why

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/why/internal/search"
	"github.com/stepwind/stepwind/sessions"
)

// Point is how the samples from one step fared.
type Point struct {
	Step   int `json:"step"`
	Passes int `json:"passes"`
	Runs   int `json:"runs"`
	// Interval is the 95% Wilson interval of the pass rate.
	Interval [2]float64 `json:"interval"`
}

func newPoint(step int, t search.Tally) Point { return Point{step, t.Passes, t.Runs, t.Interval()} }

// Range returns the interval in words.
func (p Point) Range() string {
	return fmt.Sprintf("%.0f–%.0f%%", 100*p.Interval[0], 100*p.Interval[1])
}

// Promising reports whether at least half of the samples passed.
func (p Point) Promising() bool { return 2*p.Passes >= p.Runs }

// Plot draws the pass rate as a dot on a line that spans its interval, on a scale of width cells from 0 to 1.
// The three parts are the scale to its left, the line, and the scale to its right.
func (p Point) Plot(width int) (left, line, right string) {
	cell := func(rate float64) int { return int(math.Round(rate * float64(width-1))) }
	low, dot, high := cell(p.Interval[0]), cell(float64(p.Passes)/float64(p.Runs)), cell(p.Interval[1])
	return strings.Repeat("·", low), strings.Repeat("─", dot-low) + "●" + strings.Repeat("─", high-dot), strings.Repeat("·", width-1-high)
}

// Chart returns the points of a session's latest experiment with no new prompt or model, by the IDs of their steps.
// The sessions are in the order of Reader.Sessions.
func Chart(all []sessions.Session, sessionID string) map[string]Point {
	latest := slices.IndexFunc(all, func(s sessions.Session) bool {
		return s.Parent == sessionID && s.IsSample() && !strings.Contains(s.Labels[sessions.SampleExperiment], "-")
	})
	if latest < 0 {
		return nil
	}
	points := map[string]Point{}
	for _, s := range all {
		if from := s.Labels[sessions.SampleFrom]; s.Verdict != nil && s.Labels[sessions.SampleExperiment] == all[latest].Labels[sessions.SampleExperiment] {
			points[from] = newPoint(s.Fork, search.One(s.Verdict.Pass).Plus(search.Tally{Passes: points[from].Passes, Runs: points[from].Runs}))
		}
	}
	return points
}
