package remote_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func (m machine) prune(options remote.PruneOptions) remote.Pruned {
	m.t.Helper()
	pruned, err := m.remote.Prune(m.t.Context(), options)
	require.NoError(m.t, err)
	return pruned
}

func age(t *testing.T, dir string, by time.Duration) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
	}))
}

func pruningFreesOnlyWhatNothingNeeds(t *testing.T, address string) {
	const size = 200_000
	a, b := newMachine(t, address), newMachine(t, address)
	sessionstest.Create(t, a.Store, "fix", writes("common", size))
	a.snapshot("fix", "remembered")
	a.pushMemory("fix")
	sessionstest.Branch(t, a.Store, "fix", "idea", writes("idea", size))
	a.pushMemory("idea")
	for i := range 3 {
		sessionstest.Append(t, a.Store, "fix", writes(fmt.Sprint("later", i), size))
		a.push("fix")
	}
	b.pull("fix", "idea")

	_, err := a.remote.Prune(t.Context(), remote.PruneOptions{Names: []string{"fix", "fox"}})
	require.ErrorIs(t, err, sessions.ErrNotFound)
	planned := a.prune(remote.PruneOptions{Names: []string{"fix"}, DryRun: true})
	require.ElementsMatch(t, []string{"fix", "idea"}, a.list(remote.ListOptions{}))
	young := a.prune(remote.PruneOptions{Names: []string{"fix"}, MinAge: time.Hour})
	require.Equal(t, remote.Pruned{Sessions: []string{"fix"}, YoungPacks: 3}, young)
	freed := a.prune(remote.PruneOptions{})
	require.Equal(t, []any{3, planned.Bytes}, []any{freed.Packs, freed.Bytes})
	require.InDelta(t, 3*size, freed.Bytes, size/4)

	require.Equal(t, []string{"idea"}, a.list(remote.ListOptions{}))
	newMachine(t, address).pull("idea")
	b.requireMemory("idea@1", "remembered")
	require.Equal(t, remote.Created, a.push("fix").Sessions[0].Status)
	newMachine(t, address).pull("fix")
}

func pushesSurvivePrunes(t *testing.T, address string) {
	first := newMachine(t, address)
	sessionstest.Create(t, first.Store, "first")
	first.push("first")
	var working sync.WaitGroup
	for i := range 3 {
		m, name := newMachine(t, address), fmt.Sprint("run-", i)
		sessionstest.Create(t, m.Store, name, writes("common", 50_000), writes(name, 50_000))
		working.Go(func() {
			for range 5 {
				m.push(name)
				newMachine(t, address).pull(name)
				m.prune(remote.PruneOptions{Names: []string{name}})
			}
		})
	}
	working.Wait()
	first.prune(remote.PruneOptions{})
	require.Equal(t, remote.Pruned{Sessions: []string{}}, first.prune(remote.PruneOptions{}))
	newMachine(t, address).pull("first")
}

// aPruneMayComeAtAnyPointOfAPush runs a whole prune before each write of a push, which counts on packs that the prune has no use for.
func aPruneMayComeAtAnyPointOfAPush(t *testing.T, address string, through func(handler) string) {
	pruner := newMachine(t, address)
	for point, writesSeen := 1, 1; writesSeen >= point; point++ {
		name := fmt.Sprint("run-", point)
		sessionstest.Create(t, pruner.Store, name, writes(name, 50_000))
		pruner.push(name)
		pruner.prune(remote.PruneOptions{Names: []string{name}, MinAge: time.Hour})
		var mu sync.Mutex
		writesSeen = 0
		m := newMachine(t, through(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if mu.Lock(); request.Method == http.MethodPut {
				if writesSeen++; writesSeen == point {
					pruner.prune(remote.PruneOptions{})
				}
			}
			mu.Unlock()
			server.ServeHTTP(w, request)
		}))
		sessionstest.Create(t, m.Store, name, writes(name, 50_000), writes("more"+name, 10))
		m.push(name)
		newMachine(t, address).pull(name)
	}
}

func TestOldSessionsExpire(t *testing.T) {
	dir := t.TempDir()
	m := newMachine(t, dir)
	for _, name := range []string{"Old-One", "continued"} {
		sessionstest.Create(t, m.Store, name, writes(name, 10_000))
		m.push(name)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tmp", "left"), nil, 0o600))
	age(t, dir, 48*time.Hour)
	sessionstest.Append(t, m.Store, "continued", writes("more", 10))
	m.push("continued")

	pruned := m.prune(remote.PruneOptions{OlderThan: 24 * time.Hour, MinAge: time.Hour})
	require.Equal(t, []any{[]string{"Old-One"}, 1}, []any{pruned.Sessions, pruned.Packs})
	require.NoFileExists(t, filepath.Join(dir, "tmp", "left"))
	newMachine(t, dir).pull("continued")
}

func TestADamagedEntryStopsAPrune(t *testing.T) {
	dir := t.TempDir()
	m := newMachine(t, dir)
	sessionstest.Create(t, m.Store, "fix", writes("a", 10))
	m.push("fix")
	entries, _ := filepath.Glob(filepath.Join(dir, "sessions", "fix@start-*"))
	require.NoError(t, os.WriteFile(entries[0], []byte("damaged!"), 0o600))
	_, err := m.remote.Prune(t.Context(), remote.PruneOptions{})
	require.ErrorContains(t, err, "none was deleted")
	require.Equal(t, 1, m.prune(remote.PruneOptions{Names: []string{"fix"}}).Packs)
}
