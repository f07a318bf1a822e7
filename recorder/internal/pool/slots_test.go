package pool

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

func TestABusyMachineIsStoppedOnlyAfterAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(1)
		release, err := s.tryAdmit()
		require.NoError(t, err)
		_, err = s.tryAdmit()
		require.ErrorIs(t, err, errFull)

		start := time.Now()
		_, err = s.admit(t.Context(), func(ctx context.Context, busyToo bool) {
			if busyToo {
				release()
			}
			<-ctx.Done()
		}, api.Listener{})
		require.NoError(t, err)
		require.Equal(t, patience, time.Since(start))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		said := make(chan string, 1)
		_, err = s.admit(ctx, func(ctx context.Context, _ bool) { <-ctx.Done() }, api.Listener{Notice: func(notice string) { said <- notice }})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Contains(t, <-said, "STEPWIND_MAX_MACHINES")
	})
}
