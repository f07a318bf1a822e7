package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWilson(t *testing.T) {
	for _, test := range []struct {
		passes, n int
		want      []float64
	}{{371, 500, []float64{0.7019, 0.7784}}, {0, 10, []float64{0, 0.2775}}, {1, 1, []float64{0.2065, 1}}} {
		got := Wilson(float64(test.passes)/float64(test.n), test.n)
		assert.InDeltaSlice(t, test.want, got[:], 1e-4)
	}
}

func TestPassAtK(t *testing.T) {
	got := []float64{PassAtK(5, 2, 1), PassAtK(5, 2, 2), PassAtK(5, 2, 4), PassAtK(5, 0, 5)}
	assert.InDeltaSlice(t, []float64{0.4, 0.7, 1, 0}, got, 1e-12)
}

func TestSignFlipIsMcNemarsTestForSingleAttempts(t *testing.T) {
	p := func(wins, losses int) float64 {
		return SignFlip(slices.Concat(slices.Repeat([]float64{1}, wins), slices.Repeat([]float64{-1}, losses), []float64{0, 0}))
	}
	assert.InDeltaSlice(t, []float64{1, 1, 1, 0.0625, 0.109375, 0.109375}, []float64{p(0, 0), p(3, 3), p(1, 0), p(5, 0), p(8, 2), p(2, 8)}, 1e-12)
	assert.InDelta(t, p(1300, 1200), 0.0477, 1e-3)
	assert.InDelta(t, p(5100, 4900), 0.046, 2e-3, "the normal approximation")
}

func TestSignFlipAgreesWithTryingEverySign(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		differences, sum := make([]float64, 8), 0.0
		for i := range differences {
			differences[i] = float64(random.IntN(4))/3 - float64(random.IntN(6))/5
			sum += differences[i]
		}
		extreme := 0.0
		for signs := range 1 << len(differences) {
			flipped := 0.0
			for i, d := range differences {
				flipped += d * float64(signs>>i&1*2-1)
			}
			if math.Abs(flipped) > math.Abs(sum)-1e-9 {
				extreme++
			}
		}
		assert.InDelta(t, extreme/256, SignFlip(differences), 1e-9)
	}
}

func TestFisher(t *testing.T) {
	got := []float64{Fisher(4, 4, 0, 4), Fisher(3, 4, 1, 4), Fisher(0, 4, 4, 4), Fisher(0, 0, 0, 0)}
	assert.InDeltaSlice(t, []float64{1.0 / 70, 17.0 / 70, 1, 1}, got, 1e-9)
}
