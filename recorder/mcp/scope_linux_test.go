package mcp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/mcp"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// agentIn returns a way to call tools, which gives the text of the result or of the failure.
func agentIn(t *testing.T, d *recordertest.Daemon, session string) func(tool, argument, value string) string {
	server, err := mcp.New(d.Client, mcp.Options{Session: session, Create: func(ctx context.Context, listener api.Listener) (jsonview.Session, error) {
		return d.New(ctx, api.NewSession{Name: session, Backend: "gvisor"}, listener)
	}})
	require.NoError(t, err)
	web := httptest.NewServer(server.Handler())
	t.Cleanup(web.Close)
	agent, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: web.URL + "/mcp"}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = agent.Close() })
	return func(tool, argument, value string) string {
		result, err := agent.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: map[string]string{argument: value}})
		if err != nil {
			return err.Error()
		}
		return result.Content[0].(*sdk.TextContent).Text
	}
}

func TestAnAgentWhoseBranchIsDeletedIsToldAndGoesOn(t *testing.T) {
	d := recordertest.NewDaemon(t)
	call := agentIn(t, d, "a")
	call("shell", "command", "echo first > where")
	call("branch", "name", "b")
	_, err := d.Remove(t.Context(), "b")
	require.NoError(t, err)
	require.Contains(t, call("shell", "command", "rm where"), "b has been deleted, so this call did nothing; you are now in a, at its step 1")
	require.Contains(t, call("shell", "command", "cat where"), "first")

	_, err = d.Remove(t.Context(), "a")
	require.NoError(t, err)
	require.Contains(t, call("restore", "to", "0"), "the next one starts a new sandbox")
	require.Contains(t, call("shell", "command", "echo $((6 * 7))"), "42")
}

func TestRestoringAnotherBranchStopsAtItsBreakpoints(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a", "true")
	_, err := d.Branch(t.Context(), "a", api.Branch{Name: "b"}, api.Listener{})
	require.NoError(t, err)
	_, err = d.Break(t.Context(), "b", sessions.Condition{On: sessions.OnCommand, Pattern: "^restore"})
	require.NoError(t, err)
	call, answer := agentIn(t, d, "a"), ""
	answered, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		answer = call("restore", "to", "b@0")
	}()
	set, err := d.WaitForHeld(answered, "b")
	require.NoError(t, err, "the call was not held")
	require.Equal(t, "restore b@0", set.Held.Command)
	_, err = d.Decide(t.Context(), "b", api.Decide{Reject: new("keep that")})
	require.NoError(t, err)
	<-answered.Done()
	require.Contains(t, answer, "keep that")
	all, err := d.Sessions(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 2, "a restore would have kept the later steps as a third")
}

func TestAnIdleStatefulSessionExpires(t *testing.T) {
	server, err := mcp.New(nil, mcp.Options{IdleLimit: time.Millisecond})
	require.NoError(t, err)
	handler := server.Handler()
	post := func(session, message string) *httptest.ResponseRecorder {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc": "2.0", "id": 1, `+message+`}`))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session}}
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		return answer
	}
	session := post("", `"method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}`).Header().Get("Mcp-Session-Id")
	require.NotEmpty(t, session)
	require.Eventually(t, func() bool { return post(session, `"method": "ping"`).Code == http.StatusNotFound }, 20*time.Second, 50*time.Millisecond)
}
