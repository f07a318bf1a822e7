package mcp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/mcp"
	"github.com/stepwind/stepwind/recorder/recordertest"
)

func TestHangingUpOnAStatefulSessionWithdrawsAHeldCall(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a")
	_, err := d.Pause(t.Context(), "a", api.Pause{})
	require.NoError(t, err)
	server, err := mcp.New(d.Client, mcp.Options{Session: "a"})
	require.NoError(t, err)
	web := httptest.NewServer(server.Handler())
	defer web.Close()

	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	post := func(message string) *http.Response {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, web.URL+"/mcp", strings.NewReader(`{"jsonrpc": "2.0", `+message+`}`))
		require.NoError(t, err)
		request.Header = header.Clone()
		response, err := web.Client().Do(request)
		require.NoError(t, err)
		return response
	}
	hello := post(`"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}`)
	require.NoError(t, hello.Body.Close())
	header.Set("Mcp-Session-Id", hello.Header.Get("Mcp-Session-Id"))
	call := post(`"id": 2, "method": "tools/call", "params": {"name": "shell", "arguments": {"command": "true"}, "_meta": {"progressToken": 1}}`)
	_, err = d.WaitForHeld(t.Context(), "a")
	require.NoError(t, err)

	require.NoError(t, call.Body.Close())
	require.Eventually(t, func() bool {
		all, err := d.Breakpoints(t.Context())
		return err == nil && all[0].Held == nil
	}, time.Minute, 50*time.Millisecond)
}
