package server

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

func TestTooMuchJSONIsToldTheLimit(t *testing.T) {
	answer := httptest.NewRecorder()
	body := strings.NewReader(`{"code": "` + strings.Repeat("x", maxBody))
	New(nil, nil).ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/sessions/a/exec", body))
	require.Equal(t, http.StatusBadRequest, answer.Code)
	require.Contains(t, answer.Body.String(), "over the limit of 64 MiB")
}

func TestAPanicIsAnErrorAndNotTheEndOfTheDaemon(t *testing.T) {
	for _, accept := range []string{"application/json", api.StreamType} {
		answer := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/sessions/a/exec", strings.NewReader(`{"code": "true"}`))
		request.Header.Set("Accept", accept)
		New(nil, nil).ServeHTTP(answer, request) // with no recorder, every operation panics
		var message api.Message
		require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &message))
		require.ErrorIs(t, message.Error, api.ReasonInternal, accept)
	}
}
