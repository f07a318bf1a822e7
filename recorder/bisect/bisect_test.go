package bisect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

// scripted returns a search whose check gives step i the verdict at verdicts[i]:
// p, f, s, t for a timeout, or u if it cannot be restored. A step with a capital letter changes no file.
func scripted(t *testing.T, verdicts string) Search {
	s := sessionstest.Open(t)
	steps := make([]sessionstest.Step, len(verdicts)-1)
	for i := range steps {
		if verdicts[i+1] >= 'a' {
			steps[i].Write = map[string]string{"/workspace/f": fmt.Sprint(i)}
		}
	}
	sessionstest.Create(t, s, "s", steps...)
	last, err := sessions.Resolve(s, "s")
	require.NoError(t, err)
	return Search{Reader: withMemory{s}, Last: last, Run: func(_ context.Context, at sessions.Position, _ api.Listener) (api.Outcome, error) {
		verdict := strings.ToLower(verdicts)[at.Step.Number]
		if verdict == 'u' {
			return api.Outcome{}, api.ReasonNeedsFilesOnly.Mark(errors.New("another processor"))
		}
		return api.Outcome{ExitCode: new(map[byte]int{'f': 1, 's': SkipCode}[verdict]), TimedOut: verdict == 't'}, nil
	}}
}

type withMemory struct{ sessions.Reader }

func (r withMemory) Steps(head string, from, to int) ([]sessions.Step, error) {
	steps, err := r.Reader.Steps(head, from, to)
	for i := range steps {
		steps[i].Snapshot = sessions.SnapshotFull
	}
	return steps, err
}

func TestBisectFindsAnyOf64StepsInEightProbes(t *testing.T) {
	search := scripted(t, strings.Repeat("p", 65))
	for guilty := 1; guilty <= 64; guilty++ {
		search.Run = func(_ context.Context, at sessions.Position, _ api.Listener) (api.Outcome, error) {
			return api.Outcome{ExitCode: new(min(at.Step.Number/guilty, 1))}, nil
		}
		result, err := search.Bisect(t.Context(), false)
		require.NoError(t, err)
		require.Equal(t, guilty, result.Bad.Step.Number)
		require.Len(t, result.Trials, 8)
	}
}

func TestBisectWithSkipsAndBadEnds(t *testing.T) {
	for verdicts, want := range map[string]string{
		"pf":        "s@1 is the first bad step",
		"pPPTT":     "s@3 is the first bad step",
		"sspspfsfs": "s@5 is the first bad step",
		"ppsssff":   "s@5 is the first step known to be bad; steps 2 to 4 were skipped",
		"pfp":       "the check passes at s@2",
		"ffpppppff": "s@7 is the first bad step",
		"fpfffffff": "s@2 is the first bad step",
		"sffff":     "the check already fails at s@1, and passed at no step",
		"sss":       "skipped every step",
		"p":         "nothing to bisect",
	} {
		search := scripted(t, verdicts)
		if result, err := search.Bisect(t.Context(), false); err != nil {
			require.ErrorContains(t, err, want, verdicts)
		} else {
			require.Contains(t, result.Finding(search.Last.Session), want, verdicts)
		}
	}
}

func TestAGoodStepThatFailsIsAnError(t *testing.T) {
	_, err := scripted(t, "fppf").Bisect(t.Context(), true)
	require.ErrorContains(t, err, "already fails at s@0")
}

func TestForksWithTheSameFilesAreCheckedOnce(t *testing.T) {
	search := scripted(t, "pPPPPfFFFFF")
	search.FilesOnly = true
	result, err := search.Bisect(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, 5, result.Bad.Step.Number)
	require.Len(t, result.Trials, 2)
}

func TestProbeTellsTheCourse(t *testing.T) {
	for verdicts, want := range map[string]string{
		"fFfF":      "never fixed: fails throughout (3)",
		"pspP":      "never broken: passes throughout (4)",
		"ppff":      "broken at step 2, and never fixed (4)",
		"ffpsfp":    "fixed at step 2, then broken at step 4, then fixed at step 5 (6)",
		"fpPPFFFFf": "fixed at step 1, then broken at step 4 (6)",
		"ss":        "skipped at every step (2)",
	} {
		course, err := scripted(t, verdicts).Probe(t.Context(), false, 3)
		require.NoError(t, err)
		require.Equal(t, want, fmt.Sprintf("%s (%d)", course.Summary(), len(course)), verdicts)
	}
}

func TestGoingRoundStepsThatCannotBeRestored(t *testing.T) {
	search := scripted(t, "ppupuuffu")
	result, err := search.Bisect(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, []any{6, []int{4, 5}}, []any{result.Bad.Step.Number, result.Skipped})
	course, err := search.Probe(t.Context(), false, 2)
	require.NoError(t, err)
	require.Equal(t, "broken at step 6, and never fixed, leaving aside 4 steps that cannot be restored", course.Summary())

	for _, verdicts := range []string{"uuu", "puu", "uuf"} {
		_, bisectErr := scripted(t, verdicts).Bisect(t.Context(), false)
		_, probeErr := scripted(t, verdicts).Probe(t.Context(), false, 1)
		for _, err := range []error{bisectErr, probeErr} {
			require.ErrorIs(t, err, api.ReasonNeedsFilesOnly)
			require.ErrorContains(t, err, "another processor")
		}
	}
}
