// Package stats has the statistics of pass rates.
package stats

import "math"

// z95 is the normal quantile that leaves 2.5% in each tail.
const z95 = 1.959963984540054

// Wilson returns the 95% score interval of a rate that was seen over n trials.
func Wilson(rate float64, n int) [2]float64 {
	weight := z95 * z95 / float64(n)
	centre := (rate + weight/2) / (1 + weight)
	half := math.Sqrt(weight*rate*(1-rate)+weight*weight/4) / (1 + weight)
	return [2]float64{max(0, min(rate, centre-half)), min(1, max(rate, centre+half))}
}

// PassAtK returns the chance that k of the attempts, drawn without replacement, include a pass.
func PassAtK(attempts, passes, k int) float64 {
	allFail := 1.0
	for i := range k {
		allFail *= float64(max(0, attempts-passes-i)) / float64(attempts-i)
	}
	return 1 - allFail
}

// SignFlip returns the chance that differences between rates, each as likely to
// have had the other sign, add up to as much as these do in either direction.
// Where all are -1, 0 or 1, that is McNemar's exact test.
func SignFlip(differences []float64) float64 {
	const (
		scale   = 2520 // every rate of up to ten attempts is a whole number of these parts
		maxWork = 3e7
	)
	var sizes []int
	var sum, total, unit int
	var squares float64
	for _, difference := range differences {
		if n := int(math.Round(difference * scale)); n != 0 {
			size := max(n, -n)
			sizes, sum, total, unit = append(sizes, size), sum+n, total+size, gcd(unit, size)
			squares += float64(n) * float64(n)
		}
	}
	if sum == 0 {
		return 1
	}
	sum = max(sum, -sum)
	if float64(len(sizes))*float64(total/unit) > maxWork { // so many that their sum is normal
		return math.Erfc(float64(sum) / math.Sqrt(2*squares))
	}
	// chance[n] is that of the negative ones adding up to n units, as far as was seen.
	chance := make([]float64, (total-sum)/2/unit+1)
	chance[0] = 1
	for _, size := range sizes {
		size /= unit
		for n := len(chance) - 1; n >= 0; n-- {
			if chance[n] /= 2; n >= size {
				chance[n] += chance[n-size] / 2
			}
		}
	}
	tail := 0.0
	for _, c := range chance {
		tail += c
	}
	return min(1, 2*tail)
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Fisher returns the chance that, of two groups with one and the same rate, the first
// gets as many of all the passes as it did or more. That is Fisher's exact test, on one side.
func Fisher(passes, runs, otherPasses, otherRuns int) (chance float64) {
	all := passes + otherPasses
	for own := passes; own <= min(runs, all); own++ {
		chance += math.Exp(logChoose(runs, own) + logChoose(otherRuns, all-own) - logChoose(runs+otherRuns, all))
	}
	return min(chance, 1)
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}
