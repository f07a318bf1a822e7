package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/recorder/mcp"
)

var writeReleased = flag.Bool("write-released", false, "make today's commands, routes and tools the released ones")

// keepsReleased checks that every line of a released list is still true.
func keepsReleased(t *testing.T, list string, today []string) {
	t.Helper()
	path := filepath.Join("testdata", "released", list)
	if *writeReleased {
		slices.Sort(today)
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(slices.Compact(today), "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	lost := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(text)), "\n"), func(line string) bool { return slices.Contains(today, line) })
	require.Empty(t, lost, "programs written against the release rely on these")
}

func TestReleasedCommandsAndFlagsAreKept(t *testing.T) {
	var today []string
	var walk func(*cobra.Command)
	walk = func(command *cobra.Command) {
		today = append(today, command.CommandPath())
		command.LocalFlags().VisitAll(func(f *pflag.Flag) {
			value := ""
			if f.NoOptDefVal == "" {
				value = " VALUE"
			}
			today = append(today, command.CommandPath()+" --"+f.Name+value)
			if f.Shorthand != "" {
				today = append(today, command.CommandPath()+" -"+f.Shorthand+value)
			}
		})
		for _, sub := range command.Commands() {
			walk(sub)
		}
	}
	walk(newApp().rootCommand())
	keepsReleased(t, "commands.txt", today)
}

// describeSchema adds a line for each key of a JSON schema, at any depth, with its type.
func describeSchema(lines []string, name string, schema gjson.Result) []string {
	if kind := schema.Get(`[type,$ref].0`); kind.Exists() {
		lines = append(lines, name+": "+strings.TrimPrefix(kind.String(), "#/components/schemas/"))
	}
	for key, property := range schema.Get("properties").Map() {
		lines = describeSchema(lines, name+"."+key, property)
	}
	for _, choice := range schema.Get("anyOf").Array() {
		lines = describeSchema(lines, name, choice)
	}
	if items := schema.Get("items"); items.Exists() {
		lines = describeSchema(lines, name+"[]", items)
	}
	return lines
}

// The server's own test keeps openapi.json true.
func TestReleasedRoutesAndJSONKeysAreKept(t *testing.T) {
	document, err := os.ReadFile("../../docs/openapi.json")
	require.NoError(t, err)
	var today []string
	for path, methods := range gjson.GetBytes(document, "paths").Map() {
		for method, operation := range methods.Map() {
			route := strings.ToUpper(method) + " " + path
			today = append(today, route)
			if operation.Get("x-read-only").Bool() {
				today = append(today, route+" is open to a read-only token")
			}
			for _, parameter := range operation.Get("parameters").Array() {
				today = describeSchema(today, fmt.Sprint(route, " ", parameter.Get("in"), " ", parameter.Get("name")), parameter.Get("schema"))
			}
			today = describeSchema(today, route+" request", operation.Get("requestBody.content.application/json.schema"))
			today = describeSchema(today, route+" reply", operation.Get("responses.200.content.application/json.schema"))
		}
	}
	for name, schema := range gjson.GetBytes(document, "components.schemas").Map() {
		today = describeSchema(today, name, schema)
	}
	keepsReleased(t, "routes.txt", today)
}

func TestReleasedToolsAreKept(t *testing.T) {
	server, err := mcp.New(nil, mcp.Options{})
	require.NoError(t, err)
	web := httptest.NewServer(server.Handler())
	defer web.Close()
	agent, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: web.URL + "/mcp"}, nil)
	require.NoError(t, err)
	defer agent.Close()
	var today []string
	for tool, err := range agent.Tools(t.Context(), nil) {
		require.NoError(t, err)
		schema, err := json.Marshal(tool.InputSchema)
		require.NoError(t, err)
		today = describeSchema(today, tool.Name, gjson.ParseBytes(schema))
		today = append(today, fmt.Sprint(tool.Name, " requires ", gjson.GetBytes(schema, "required").Array()))
	}
	keepsReleased(t, "tools.txt", today)
}
