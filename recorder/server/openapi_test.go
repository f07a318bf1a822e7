package server

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/server/internal/openapi"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestOpenAPI(t *testing.T) {
	const path = "../../docs/openapi.json"
	source, err := openapi.ReadSource("../api", "../../sessions", "../../sessions/jsonview", "../../sessions/shared", "../../sessions/transfer")
	require.NoError(t, err)
	routes := New(nil, nil).routes
	var served []string
	for _, route := range routes {
		served = append(served, route.Method+" "+route.Path)
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(source.Routes)), served, "package api declares the first list, and the server registers the second")

	document, err := openapi.Document(routes, source)
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile(path, document, 0o644))
	}
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, slices.Equal(document, written), "docs/openapi.json is out of date: run `make openapi`")
}
