package rank

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestARunThatIsNamedTwiceIsRankedOnce(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", sessionstest.Step{Command: "one"}, sessionstest.Step{Command: "two"})
	sessionstest.Branch(t, s, "a", "b")
	var positions []sessions.Position
	for _, ref := range []string{"a", "a", "a@2", "a@1", "b"} {
		at, err := sessions.Resolve(s, ref)
		require.NoError(t, err)
		positions = append(positions, at)
	}
	ranking, err := Rank(t.Context(), s, positions, Options{})
	require.NoError(t, err)
	var names []string
	for _, entry := range ranking.Entries {
		names = append(names, entry.Run.Name())
	}
	require.ElementsMatch(t, []string{"a", "a@1", "b"}, names)
}
