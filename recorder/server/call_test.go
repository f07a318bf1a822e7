package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTooMuchJSONIsToldTheLimit(t *testing.T) {
	answer := httptest.NewRecorder()
	body := strings.NewReader(`{"code": "` + strings.Repeat("x", maxBody))
	New(nil, nil).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/sessions/a/exec", body))
	require.Equal(t, http.StatusBadRequest, answer.Code)
	require.Contains(t, answer.Body.String(), "over the limit of 64 MiB")
}
