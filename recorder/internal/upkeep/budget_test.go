package upkeep

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/events"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/pool"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/tools"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

type noSessions struct{ Sessions }

func (noSessions) Machines() []api.Machine { return nil }

func TestAStandingBudgetDropsOnlyMemory(t *testing.T) {
	s := sessionstest.Open(t)
	require.NoError(t, s.Recover()) // which sets the reserve aside, as opening a recorder does
	require.NoError(t, os.MkdirAll(storedir.Run(s.Dir(), "machines"), 0o700))
	r := &Keeper{
		Store: s, Events: &events.Broker{}, Keyring: keyring.New(s), Uploads: &uploads.Dir{Path: t.TempDir()}, Tools: tools.NewShelf(filepath.Join(s.Dir(), "tools")),
		Pool: &pool.Pool{Launcher: &machine.Launcher{}}, Sessions: noSessions{}, Collecting: semaphore.NewWeighted(1),
	}
	sessionstest.Create(t, s, "a")
	random := rand.NewChaCha8([32]byte{})
	for range 6 {
		memory := make([]byte, 1<<20)
		_, _ = random.Read(memory)
		batch := s.MemoryBatch()
		part, err := blob.Store(batch, memory)
		require.NoError(t, err)
		snapshot := sessions.Snapshot{Parts: map[string]blob.Blob{"memory": part}, Tools: map[string]string{"runtime": "used"}}
		require.NoError(t, batch.CommitSnapshot(sessionstest.Append(t, s, "a", sessionstest.Step{}).Head, snapshot))
		batch.Close()
	}
	tools := filepath.Join(s.Dir(), "tools")
	require.NoError(t, os.CopyFS(tools, fstest.MapFS{"used": {}, "outdated": {}}))
	count := func() int {
		costs, err := s.SnapshotCosts(t.Context())
		require.NoError(t, err)
		return len(costs)
	}

	r.enforceBudget(t.Context(), 0)
	require.Equal(t, 6, count(), "there is no budget unless the user sets one")

	budget := r.size().total - 2<<20
	require.NoError(t, r.SetBudget(api.Budget{Bytes: budget}))
	r.enforceBudget(t.Context(), 0)
	require.Equal(t, 3, count())
	require.LessOrEqual(t, r.size().total, budget)
	require.FileExists(t, filepath.Join(tools, "used"))
	require.NoFileExists(t, filepath.Join(tools, "outdated"))

	require.NoError(t, r.SetBudget(api.Budget{Bytes: 1}))
	r.enforceBudget(t.Context(), 0)
	require.Equal(t, 1, count(), "the head keeps its memory")
}
