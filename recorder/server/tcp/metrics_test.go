package tcp_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/server/tcp"
)

func TestTheMetricsPortHasThreePaths(t *testing.T) {
	var draining atomic.Bool
	url, err := tcp.ServeMetrics(t.Context(), "0", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "up 1") }), func() error {
		if draining.Load() {
			return errors.New("draining")
		}
		return nil
	})
	require.NoError(t, err)
	require.Contains(t, url, "http://127.0.0.1:")
	get := func(path string) string {
		response, err := http.Get(url + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return fmt.Sprintf("%d %s", response.StatusCode, body)
	}
	require.Equal(t, "200 up 1\n", get("/metrics"))
	require.Equal(t, "200 ok\n", get("/readyz"))
	draining.Store(true)
	require.Equal(t, "503 draining\n", get("/readyz"))
	require.Equal(t, "200 ok\n", get("/healthz"))
	require.Contains(t, get("/v1/sessions"), "404")
}
