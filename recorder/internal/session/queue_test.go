package session

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

func TestTheQueuesRules(t *testing.T) {
	var q queue
	var told []string
	causes := map[string]error{}
	join := func(name string, priority priority) *ticket {
		joined := &ticket{
			priority: priority, cancel: func(cause error) { causes[name] = cause },
			listener: api.Listener{Held: func(held bool) { told = append(told, fmt.Sprint(name, " ", held)) }},
		}
		q.join(joined)
		return joined
	}
	serves := func(want *ticket) {
		t.Helper()
		require.Same(t, want, q.serving)
		require.Len(t, want.granted, 1)
		<-want.granted
	}

	first, second, repeat := join("first", inOrder), join("second", inOrder), join("repeat", passesHeld)
	serves(first)
	q.setHeld(first, true)
	serves(repeat)
	q.leave(repeat)
	require.True(t, q.idle())
	q.setHeld(first, false)
	serves(first)
	require.Equal(t, []string{"first true", "second true", "first false", "second false"}, told)

	q.abandon(first)
	require.Empty(t, causes, "a step outlives its client")
	stop := join("stop", endsAbandoned)
	q.abandon(second)
	require.Equal(t, map[string]error{"first": errAbandoned, "second": errWithdrawn}, causes)
	q.leave(second)
	q.leave(first)
	serves(stop)
}
