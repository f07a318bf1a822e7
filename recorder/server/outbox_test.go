package server

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
)

func TestOutputThatNobodyReadsIsJoined(t *testing.T) {
	o := newOutbox(httptest.NewRecorder())
	const bytes = 200_000
	for i := range bytes {
		listenerOf(o.post).Print(sessions.Chunk{Stream: sessions.StreamName(i % 2), Data: []byte{'a' + byte(i%4)}})
	}
	require.Less(t, len(o.queue), maxQueued+5)
	var streams [2]strings.Builder
	for _, message := range o.queue {
		streams[message.Output.Chunk().Stream].Write(message.Output.Data)
	}
	require.True(t, streams[0].String() == strings.Repeat("ac", bytes/4) && streams[1].String() == strings.Repeat("bd", bytes/4))
}
