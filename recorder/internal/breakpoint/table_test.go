package breakpoint

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestACallIsHeldUntilItIsDecided(t *testing.T) {
	s := sessionstest.Open(t)
	watched := []sessions.Session{sessionstest.Create(t, s, "a")}
	table := NewTable(s, keyring.New(s), &events.Broker{})
	hold := func(command string) *HeldCall {
		held, err := table.Hold(watched, Call{Held: api.Held{Command: command, Text: command, Editable: true}, Check: func(string) error { return nil }})
		require.NoError(t, err)
		return held
	}
	_, err := table.Break("a", sessions.Condition{On: sessions.OnCommand, Pattern: "^rm"})
	require.NoError(t, err)
	require.Nil(t, hold("ls"))

	withdrawn, withdraw := context.WithCancel(t.Context())
	withdraw()
	_, _, err = hold("rm a").Wait(withdrawn)
	require.ErrorIs(t, err, context.Canceled)
	_, err = table.Decide(t.Context(), "a", api.Decide{})
	require.ErrorIs(t, err, api.ReasonNotHeld)

	held := hold("ls") // the match has paused the session
	_, err = table.Decide(t.Context(), "a", api.Decide{Try: api.Try{Edit: new("pwd")}, Continue: true})
	require.NoError(t, err)
	decision, text, err := held.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, []any{sessions.Edit, "ls", "pwd"}, []any{decision.Action, decision.Original, text})
	require.Nil(t, hold("ls"))
}
