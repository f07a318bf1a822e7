package server

import (
	"context"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/server/tcp"
)

func TestAReadOnlyTokenReachesOnlyTheRoutesThatLook(t *testing.T) {
	const full, readOnly = "full-0123456789abcdef", "read-0123456789abcdef"
	listener, err := tcp.Listen(tcp.Options{Address: "0", Token: full, ReadToken: readOnly, MaxRequest: 1})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- listener.Serve(ctx, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	status := func(token string, route api.Operation) int {
		request, err := http.NewRequestWithContext(ctx, route.Method, listener.URL+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route.Path, "a"), nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}

	var open []string
	for _, route := range append(New(nil, nil).routes, api.Operation{Method: http.MethodGet, Path: "/v1/not-yet-written"}) {
		require.Equal(t, http.StatusOK, status(full, route), route.Path)
		require.Equal(t, http.StatusUnauthorized, status("", route), route.Path)
		if got := status(readOnly, route); got == http.StatusOK {
			open = append(open, route.Method+" "+route.Path)
		} else {
			require.Equal(t, http.StatusForbidden, got, route.Path)
		}
	}
	require.ElementsMatch(t, []string{
		"GET /v1/status", "GET /v1/events", "GET /v1/breakpoints", "GET /v1/images", "GET /v1/snapshots", "POST /v1/reader",
		"GET /v1/sessions", "GET /v1/sessions/{session}", "GET /v1/sessions/{session}/log",
		"GET /v1/sessions/{session}/image/dir", "GET /v1/sessions/{session}/image/file",
		"GET /v1/refs/{ref}", "GET /v1/refs/{ref}/file", "GET /v1/refs/{ref}/dir", "GET /v1/refs/{ref}/export",
		"GET /v1/refs/{ref}/diff", "GET /v1/refs/{ref}/report", "GET /v1/refs/{ref}/state",
		"GET /v1/sessions/{session}/steps", "GET /v1/refs/{ref}/summary", "GET /v1/refs/{ref}/output",
		"GET /v1/refs/{ref}/blame", "GET /v1/refs/{ref}/history", "GET /v1/refs/{ref}/patch", "GET /v1/metrics",
		"GET /v1/spaces", "GET /v1/spaces/{space}/files", "GET /v1/spaces/{space}/file", "GET /v1/spaces/{space}/log",
	}, open)
	stop()
	require.NoError(t, <-ended)
}
