package session

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/pool"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/sessions"
)

func TestAWaitingEvictionSparesAMachineThatAnAgentHasSinceKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Manager{Parts: Parts{Pool: pool.New(nil, &snapshot.Saver{}, 1, 0, nil), IdleTimeout: time.Hour}, owners: map[string]*owner{}}
		starting := m.claim("a")
		starting.machine = &machine.Machine{}
		var returned bool
		go func() {
			m.Evict(t.Context(), true)
			returned = true
		}()
		synctest.Wait()
		require.False(t, returned, "it waits for the turn")

		(&Resident{Session: sessions.Session{ID: "a"}, manager: m}).Keep()
		starting.end()
		synctest.Wait()
		require.True(t, returned, "it returns, so that the pool looks for another")
		require.Len(t, m.Machines(), 1)
	})
}
