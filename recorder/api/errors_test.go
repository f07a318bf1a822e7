package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

func TestAReasonSurvivesWrappingAndTheWire(t *testing.T) {
	inner := api.ReasonNoImage.Mark(sessions.Errorf(sessions.ErrNotFound, "gone"))
	err := fmt.Errorf("restore: %w", api.ReasonNeedsFilesOnly.Mark(inner))
	for range 2 { // the second hop is a proxy's
		wire, status := api.NewError(err)
		require.Equal(t, http.StatusNotFound, status)
		text, _ := json.Marshal(wire)
		require.JSONEq(t, `{"code": "not_found", "message": "restore: gone", "reason": "needs_files_only"}`, string(text))
		received := new(api.Error)
		require.NoError(t, json.Unmarshal(text, received))
		err = errors.Join(received)
		require.ErrorIs(t, err, api.ReasonNeedsFilesOnly)
		require.ErrorIs(t, err, sessions.ErrNotFound)
		require.NotErrorIs(t, err, api.ReasonNoSession)
	}

	plain, _ := api.NewError(errors.New("plain"))
	text, _ := json.Marshal(plain)
	require.JSONEq(t, `{"code": "failed", "message": "plain"}`, string(text))
	require.NoError(t, api.ReasonNoImage.Mark(nil))
}
