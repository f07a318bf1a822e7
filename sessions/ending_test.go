package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEndingBelongsToTheLastStep(t *testing.T) {
	s := Session{Head: "b", Details: Details{Ending: Ending{Kind: Crashed, Step: "b"}}}
	require.True(t, s.Ended().Abnormal())
	require.True(t, s.Matches(map[string]string{"ending": "crashed", "verdict": "none"}))
	require.False(t, s.Matches(map[string]string{"verdict": "pass"}))

	s.Head = "a"
	require.Zero(t, s.Ended())
	require.True(t, s.Matches(map[string]string{"ending": "none"}))
}
