package service_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/service"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

var quiet api.Listener

func TestAStoreAloneRefusesWhatNeedsARecorder(t *testing.T) {
	opened := 0
	reads := service.ForStore(func() (*store.Store, error) {
		opened++
		return sessionstest.Open(t), nil
	})
	_, err := api.ExecRoute.Call(t.Context(), reads, "a", api.Exec{Code: "true"}, quiet)
	require.ErrorIs(t, err, api.ReasonNoRoute)
	require.Zero(t, opened, "`daemon stop` must work on a store that will not open")
	_, err = api.BlameRoute.Call(t.Context(), reads, "a", api.Blame{Path: "f"}, quiet)
	require.ErrorIs(t, err, api.ReasonNoSession)
}

func TestEveryOperationNamesAtMostOneTarget(t *testing.T) {
	require.NotEmpty(t, service.Operations())
	for _, operation := range service.Operations() {
		require.LessOrEqual(t, strings.Count(operation.Path, "{"), 1, operation.Path)
	}
}
