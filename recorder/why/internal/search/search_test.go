package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	steps  = 30
	budget = 60
	trials = 100
)

// investigate searches a scripted agent that passes from each point at a rate. Parallel samples end in any order.
func investigate(random *rand.Rand, jobs, budget int, rate func(point int) float64) (found Finding, runs int) {
	tallies := make([]Tally, steps)
	var pending []int
	for {
		if len(pending) < jobs && runs < budget {
			if point, ok := Next(tallies, pending); ok {
				pending, runs = append(pending, point), runs+1
				continue
			}
		}
		if len(pending) == 0 {
			return Judge(tallies), runs
		}
		i := random.IntN(len(pending))
		tallies[pending[i]] = tallies[pending[i]].Plus(One(random.Float64() < rate(pending[i])))
		pending = slices.Delete(pending, i, i+1)
	}
}

func planted(fault int) func(int) float64 {
	return func(point int) float64 {
		if point < fault {
			return 0.8
		}
		return 0.05
	}
}

func TestNamesThePlantedStep(t *testing.T) {
	for _, jobs := range []int{1, 4, 8} {
		t.Run(fmt.Sprint(jobs, " at once"), func(t *testing.T) {
			t.Parallel()
			var exact, wrong, spent int
			for trial := range trials {
				fault := 1 + trial%(steps-1)
				found, runs := investigate(rand.New(rand.NewPCG(1, uint64(trial))), jobs, budget, planted(fault))
				if spent += runs; found == (Finding{Collapse, fault, fault}) {
					exact++
				} else if found.Shape == Collapse {
					wrong++
				}
			}
			t.Logf("the exact step in %d of %d trials, another in %d, with %d runs on average", exact, trials, wrong, spent/trials)
			assert.GreaterOrEqual(t, exact, 90)
			assert.LessOrEqual(t, wrong, 3)
		})
	}
}

func TestNamesNoStepWhereNoneIsPlanted(t *testing.T) {
	for name, agent := range map[string]struct {
		first, last float64
		shape       Shape
		least       int
	}{
		"80%": {0.8, 0.8, Unlucky, 90}, "50%": {0.5, 0.5, Unlucky, 50}, "25%": {0.25, 0.25, Unlucky, 0}, "5%": {0.05, 0.05, Doomed, 85}, "a slope": {0.8, 0.05, Gradual, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shapes, spent := map[Shape]int{}, 0
			for trial := range trials {
				found, runs := investigate(rand.New(rand.NewPCG(2, uint64(trial))), 4, budget, func(point int) float64 {
					return agent.first + (agent.last-agent.first)*float64(point)/(steps-1)
				})
				shapes[found.Shape]++
				spent += runs
			}
			t.Logf("%v, with %d runs on average", shapes, spent/trials)
			assert.LessOrEqual(t, shapes[Collapse], 5)
			assert.GreaterOrEqual(t, shapes[agent.shape], agent.least)
		})
	}
}

func TestTooFewSamplesGiveNoAnswer(t *testing.T) {
	for trial := range 20 {
		found, _ := investigate(rand.New(rand.NewPCG(3, uint64(trial))), 1, 7, planted(12))
		assert.NotEqual(t, Collapse, found.Shape)
	}
	assert.Equal(t, Finding{Shape: Unclear}, Judge(make([]Tally, 1)))
	assert.Equal(t, Finding{Unclear, 2, 4}, Judge([]Tally{{9, 9}, {9, 9}, {}, {}, {0, 9}, {0, 9}, {0, 9}, {0, 9}}), "nothing was sampled around the fall")
}
