package mcp_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/recorder/service"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

// metered counts the bytes of a service's replies.
type metered struct {
	api.Service
	bytes atomic.Int64
}

func (m *metered) Perform(ctx context.Context, call api.Call) (json.RawMessage, error) {
	reply, err := m.Service.Perform(ctx, call)
	m.bytes.Add(int64(len(reply)))
	return reply, err
}

func TestHistoryLoadsNoOutput(t *testing.T) {
	s := sessionstest.Open(t)
	loud := sessionstest.Step{Command: "make", Stdout: strings.Repeat("compiling\n", 10_000)}
	sessionstest.Create(t, s, "a", loud, loud)
	reads := &metered{Service: service.ForStore(func() (*store.Store, error) { return s, nil })}
	c, err := client.New(s.Dir(), client.Options{Program: "false", Reads: reads})
	require.NoError(t, err)

	listed := agentIn(t, &recordertest.Daemon{Client: c}, "a")("history", "until", "2")
	require.Equal(t, "a has 2 steps:\n0: the start\n1: make [exit 0]\n2: make [exit 0]", listed)
	require.Less(t, reads.bytes.Load(), int64(10_000))
}
