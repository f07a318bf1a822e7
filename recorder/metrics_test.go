package recorder_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/server"
)

func TestMetricsFollowStepsMachinesAndFailures(t *testing.T) {
	f := openFake(t, recorder.Options{MaxMachines: 3})
	handler := server.New(f.Recorder, nil)
	ask := func(method, path, header, value string) string {
		request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		request.Header.Set(header, value)
		handler.ServeHTTP(response, request)
		return response.Body.String()
	}
	f.do(f.exec("one"))
	f.do(f.exec("two"))
	f.do(f.restore("a@1", api.Revive{}))
	f.do(f.restore("a@1", api.Revive{FilesOnly: true}))
	ask(http.MethodGet, "/v1/sessions/private-name", "Accept", "application/json")
	ask(http.MethodPost, "/v1/sessions/private-name/stop", "Accept", api.StreamType)
	ask(http.MethodGet, "/v1/private-name", "Accept", "application/json")
	ask(http.MethodGet, "/v1/spaces/-private-name/files", "Accept", api.StreamType)
	ask(http.MethodGet, "/sandboxes", api.E2BHeader, "an-old-id")

	var scraped string
	require.Eventually(t, func() bool { // a restore stops the machine that it replaces in the background
		scraped = ask(http.MethodGet, "/v1/metrics", "Accept", "text/plain")
		return strings.Contains(scraped, "\nstepwind_machines 1\n") && strings.Contains(scraped, "\nstepwind_pending_snapshots 0\n")
	}, time.Minute, 10*time.Millisecond)
	require.Subset(t, strings.Split(scraped, "\n"), []string{
		"stepwind_max_machines 3", "stepwind_step_seconds_count 2", "stepwind_step_overhead_seconds_count 2",
		"stepwind_restore_seconds_count 1", "stepwind_boot_seconds_count 2", "stepwind_machine_wait_seconds_count 3",
		`stepwind_errors_total{reason="no_session",source="api"} 2`, `stepwind_errors_total{reason="no_route",source="api"} 1`,
		`stepwind_errors_total{reason="invalid",source="api"} 1`, `stepwind_errors_total{reason="failed",source="e2b"} 1`,
	})
	require.Regexp(t, `(?m)^stepwind_store_bytes [1-9]`, scraped)
	require.NotContains(t, scraped, "private-name")
}
