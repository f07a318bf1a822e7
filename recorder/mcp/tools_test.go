package mcp_test

import (
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/mcp"
)

// Codex asks its user about a tool that is destructive, or that is neither read-only nor closed to the world.
func TestOnlyToolsThatCanDoHarmAskForApproval(t *testing.T) {
	server, err := mcp.New(nil, mcp.Options{})
	require.NoError(t, err)
	web := httptest.NewServer(server.Handler())
	defer web.Close()
	agent, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: web.URL + "/mcp"}, nil)
	require.NoError(t, err)
	defer agent.Close()
	var asked []string
	for tool, err := range agent.Tools(t.Context(), nil) {
		require.NoError(t, err)
		if hints := tool.Annotations; *hints.DestructiveHint || !hints.ReadOnlyHint && *hints.OpenWorldHint {
			asked = append(asked, tool.Name)
		}
	}
	require.ElementsMatch(t, []string{"shell", "python", "node", "write_file", "edit_file", "restore"}, asked)
}
