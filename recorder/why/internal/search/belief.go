package search

import (
	"math"
	"slices"
)

// rates are the pass rates that the shapes are built from. None is 0 or 1, so that one stray sample rules nothing out.
var rates = []float64{0.01, 0.05, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98}

// hopeless is the highest rate at which a run counts as failing from the start.
const hopeless = 0.12

// priors say how likely each shape is before any sample. A collapse's share is divided among its places.
var priors = map[Shape]float64{Collapse: 0.6, Doomed: 0.15, Unlucky: 0.15, Gradual: 0.1}

// curve is a pass rate at the first point and at the last, with its share of a shape's prior.
type curve struct{ first, last, weight float64 }

// falls has the curves that lose half of their rate or more. The lower they end, the likelier they are.
var falls, lows, highs = func() (falls, lows, highs []curve) {
	for _, first := range rates {
		if first <= hopeless {
			lows = append(lows, curve{first, first, 1})
		} else {
			highs = append(highs, curve{first, first, 1})
		}
		for _, last := range rates {
			if last <= first/2 && first-last > 0.25 {
				falls = append(falls, curve{first, last, 1 / (0.1 + last)})
			}
		}
	}
	return falls, lows, highs
}()

// theory is one answer, with its chance and the rates that it expects, given the samples.
type theory struct {
	shape Shape
	// point is the first after a collapse.
	point       int
	chance      float64
	first, last float64
}

func (t theory) rate(point, points int) float64 {
	switch {
	case t.shape == Gradual:
		return t.first + (t.last-t.first)*float64(point)/float64(points-1)
	case point < t.point:
		return t.first
	}
	return t.last
}

func (t Tally) logLikelihood(rate float64) float64 {
	return float64(t.Passes)*math.Log(rate) + float64(t.Runs-t.Passes)*math.Log(1-rate)
}

// believe returns every theory, with chances that add up to one. The collapses come first, in order.
func believe(tallies []Tally) (theories []theory) {
	var all, before Tally
	for _, tally := range tallies {
		all = all.Plus(tally)
	}
	for point := 1; point < len(tallies); point++ {
		if point > 1 && tallies[point-1].Runs == 0 { // no sample tells it from the one before
			theories = append(theories, theories[point-2])
			theories[point-1].point = point
			continue
		}
		before = before.Plus(tallies[point-1])
		after := Tally{all.Passes - before.Passes, all.Runs - before.Runs}
		t := weigh(theory{shape: Collapse, point: point}, falls, func(c curve) float64 { return before.logLikelihood(c.first) + after.logLikelihood(c.last) })
		t.chance -= math.Log(float64(len(tallies) - 1))
		theories = append(theories, t)
	}
	level := func(c curve) float64 { return all.logLikelihood(c.first) }
	theories = append(theories, weigh(theory{shape: Doomed}, lows, level), weigh(theory{shape: Unlucky}, highs, level))
	if len(tallies) > 3 { // over fewer points a slope is a collapse
		theories = append(theories, weigh(theory{shape: Gradual}, falls, func(c curve) (sum float64) {
			for point, tally := range tallies {
				if tally.Runs > 0 {
					sum += tally.logLikelihood(theory{shape: Gradual, first: c.first, last: c.last}.rate(point, len(tallies)))
				}
			}
			return sum
		}))
	}
	highest, total := likeliest(theories).chance, 0.0
	for i := range theories {
		theories[i].chance = math.Exp(theories[i].chance - highest)
		total += theories[i].chance
	}
	for i := range theories {
		theories[i].chance /= total
	}
	return theories
}

// weigh averages a theory over its curves. The chance that it returns is a logarithm, and not yet scaled.
func weigh(t theory, curves []curve, logLikelihood func(curve) float64) theory {
	logs := make([]float64, len(curves))
	for i, c := range curves {
		logs[i] = logLikelihood(c)
	}
	var total, weights float64
	highest := slices.Max(logs)
	for i, c := range curves {
		share := c.weight * math.Exp(logs[i]-highest)
		total, weights, t.first, t.last = total+share, weights+c.weight, t.first+share*c.first, t.last+share*c.last
	}
	t.first, t.last, t.chance = t.first/total, t.last/total, highest+math.Log(priors[t.shape]*total/weights)
	return t
}

func likeliest(theories []theory) theory {
	best := theories[0]
	for _, t := range theories {
		if t.chance > best.chance {
			best = t
		}
	}
	return best
}

// forecast returns, for each point, the chance that a sample passes, and how much it is expected to tell of which theory holds.
func forecast(theories []theory, points int) (passes, gains []float64) {
	passes, gains = make([]float64, points), make([]float64, points)
	// A collapse expects the same of all points on one side of it, so running sums serve.
	var pass, noise float64
	for _, t := range theories[:points-1] {
		pass, noise = pass+t.chance*t.first, noise+t.chance*entropy(t.first)
	}
	for point := range points {
		if point > 0 {
			t := theories[point-1]
			pass, noise = pass+t.chance*(t.last-t.first), noise+t.chance*(entropy(t.last)-entropy(t.first))
		}
		passes[point], gains[point] = pass, -noise
		for _, t := range theories[points-1:] {
			rate := t.rate(point, points)
			passes[point], gains[point] = passes[point]+t.chance*rate, gains[point]-t.chance*entropy(rate)
		}
		gains[point] += entropy(passes[point])
	}
	return passes, gains
}

func entropy(p float64) float64 { return -p*math.Log(p) - (1-p)*math.Log(1-p) }
