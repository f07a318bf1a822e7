package remote_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

const fleetKey = "a-key-only-for-tests"

func openFleet(t *testing.T, address string) *remote.Fleet {
	fleet, err := remote.OpenFleet(t.Context(), address, fleetKey, remote.Listener{})
	require.NoError(t, err)
	return fleet
}

func upload(t *testing.T, feed *remote.Feed) int64 {
	t.Helper()
	sent, err := feed.Upload(t.Context(), remote.UploadOptions{WithMemory: true})
	require.NoError(t, err)
	return sent.Bytes
}

func (m machine) fetchFix(fleet *remote.Fleet) *remote.Live {
	m.t.Helper()
	live, err := fleet.Find(m.t.Context(), "fix")
	require.NoError(m.t, err)
	require.NoError(m.t, fleet.Fetch(m.t.Context(), m.Store, live, transfer.ToContinue))
	m.requireSound()
	return live
}

func aFeedSendsOnlyWhatIsNew(t *testing.T, address string) {
	const size = 100_000
	fleet, a, b := openFleet(t, address), newMachine(t, address), newMachine(t, address)
	session := sessionstest.Create(t, a.Store, "fix", append(many("small", 100), writes("large", 1<<20))...)
	feed := fleet.NewFeed(a.Store, "fix", remote.Owner{ID: "a"})
	require.Greater(t, upload(t, feed), int64(1<<20))
	require.Zero(t, upload(t, feed))
	b.fetchFix(fleet)

	sessionstest.Append(t, a.Store, "fix", writes("next", size))
	a.snapshot("fix", noise("memory", size))
	a.update(func(tx *store.Tx) error { return tx.Tag(a.at("fix@3"), "here") })
	require.InDelta(t, 2*size, upload(t, feed), size/2)
	b.fetchFix(fleet)
	a.update(func(tx *store.Tx) error { return tx.Tag(a.at("fix@4"), "here") })
	upload(t, feed)
	b.fetchFix(fleet)
	require.Equal(t, []any{session.ID, 4}, []any{b.at("fix").Session.ID, b.at("fix@here").Step.Number})
	require.NoError(t, remote.FetchMemory(t.Context(), b.Store, b.at("fix"), false, remote.Listener{}), "the fleet's own memory needs no --trust")

	sessionstest.Branch(t, b.Store, "fix", "idea", writes("idea", size))
	require.InDelta(t, size, upload(t, fleet.NewFeed(b.Store, "idea", remote.Owner{ID: "b"})), size/2)
	require.NoError(t, feed.Remove(t.Context()))
	stranger := newMachine(t, address)
	require.Equal(t, []string{"idea"}, stranger.list(remote.ListOptions{}))
	stranger.pull("idea")
	stranger.requireMemory("idea@-1", noise("memory", size))
	sessionstest.Append(t, stranger.Store, "idea", writes("theirs", 10))
	_, err := stranger.tryPush("idea")
	require.ErrorContains(t, err, "only its recorder may change")
}

func oneOfEightTakesASessionOver(t *testing.T, address string) {
	fleet, old := openFleet(t, address), newMachine(t, address)
	sessionstest.Create(t, old.Store, "fix", writes("a", 10))
	oldFeed := fleet.NewFeed(old.Store, "fix", remote.Owner{ID: "old"})
	upload(t, oldFeed)

	var racing sync.WaitGroup
	start, winners := make(chan struct{}), make(chan *remote.Feed, 8)
	for i := range cap(winners) {
		m := newMachine(t, address)
		live := m.fetchFix(fleet)
		racing.Go(func() {
			<-start
			if feed, err := fleet.TakeOver(t.Context(), m.Store, live, remote.Owner{ID: fmt.Sprint(i)}); err == nil {
				winners <- feed
			} else {
				require.ErrorIs(t, err, remote.ErrMoved)
			}
		})
	}
	close(start)
	racing.Wait()
	require.Len(t, winners, 1)

	sessionstest.Append(t, old.Store, "fix", writes("late", 10))
	_, err := oldFeed.Upload(t.Context(), remote.UploadOptions{})
	require.ErrorIs(t, err, remote.ErrMoved)
	require.ErrorIs(t, oldFeed.Remove(t.Context()), remote.ErrMoved)
	upload(t, <-winners)
	require.Equal(t, 1, newMachine(t, address).fetchFix(fleet).Session.Steps)
}

func aFeedOutlastsAReplyThatIsLost(t *testing.T, through func(handler) string) {
	var lost sync.Map
	address := through(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if _, again := lost.LoadOrStore(request.Header.Get("X-Amz-Content-Sha256"), true); !again && request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, "live") {
			server.ServeHTTP(discarded{}, request)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, request)
	})
	fleet, m := openFleet(t, address), newMachine(t, address)
	sessionstest.Create(t, m.Store, "fix")
	feed := fleet.NewFeed(m.Store, "fix", remote.Owner{ID: "a"})
	for i := range 2 {
		sessionstest.Append(t, m.Store, "fix", writes(fmt.Sprint(i), 10))
		upload(t, feed)
	}
	require.Equal(t, 2, newMachine(t, address).fetchFix(fleet).Session.Steps)
}

type discarded struct{}

func (discarded) Header() http.Header         { return http.Header{} }
func (discarded) Write(p []byte) (int, error) { return len(p), nil }
func (discarded) WriteHeader(int)             {}

func TestAFleetsBucketHidesAndVouchesForGrants(t *testing.T) {
	dir := t.TempDir()
	fleet, m := openFleet(t, dir), newMachine(t, dir)
	session, key := sessionstest.Create(t, m.Store, "fix"), store.NewSecretsKey()
	m.update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(session.ID, func(d *sessions.Details) { d.Config.AllowHosts, d.Config.SecretsKey = []string{"granted.test"}, key })
		require.NoError(t, err)
		return m.KeepSecrets(tx, key, map[string]string{"WORD": "open-sesame-42"})
	})
	feed := fleet.NewFeed(m.Store, "fix", remote.Owner{ID: "a"})
	upload(t, feed)
	path := filepath.Join(dir, "sessions", "fix@live")
	entry, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NotContains(t, string(entry), "granted.test")
	require.NotContains(t, string(entry), key)
	require.Empty(t, newMachine(t, dir).pull("fix").Sessions[0].Config.AllowHosts)
	other := newMachine(t, dir)
	other.fetchFix(fleet)
	secrets, err := other.Secrets(key)
	require.NoError(t, err)
	require.Equal(t, []string{"WORD=open-sesame-42"}, secrets.Environment())

	require.NoError(t, os.WriteFile(filepath.Join(dir, "sessions", "fox@live"), bytes.ReplaceAll(entry, []byte("fix"), []byte("fox")), 0o600))
	_, err = fleet.Find(t.Context(), "fox")
	require.ErrorContains(t, err, "was not written by this fleet")
}

func TestPruningAFleetsBucket(t *testing.T) {
	dir := t.TempDir()
	fleet, m := openFleet(t, dir), newMachine(t, dir)
	for _, name := range []string{"owned", "finished"} {
		sessionstest.Create(t, m.Store, name, writes(name, 10))
		_, err := fleet.NewFeed(m.Store, name, remote.Owner{ID: "a"}).Upload(t.Context(), remote.UploadOptions{Release: name == "finished"})
		require.NoError(t, err)
	}
	_, err := m.remote.Prune(t.Context(), remote.PruneOptions{Names: []string{"owned"}})
	require.ErrorContains(t, err, "delete it through the gateway")
	age(t, filepath.Join(dir, "sessions"), 3*time.Hour)
	require.Equal(t, remote.Pruned{Sessions: []string{"finished"}, YoungPacks: 1}, m.prune(remote.PruneOptions{OlderThan: time.Hour}))
	require.Equal(t, []string{"owned"}, m.list(remote.ListOptions{}))
}

func TestUploadsOfAnyLengthComeBack(t *testing.T) {
	fleet := openFleet(t, t.TempDir())
	for _, size := range []int{0, 8 << 20, 8<<20 + 1} {
		var back strings.Builder
		require.NoError(t, fleet.PutUpload(t.Context(), "id", strings.NewReader(noise("upload", size))))
		require.NoError(t, fleet.CopyUpload(t.Context(), "id", &back))
		require.True(t, back.String() == noise("upload", size), size)
		require.NoError(t, fleet.DeleteUpload(t.Context(), "id"))
		require.ErrorIs(t, fleet.CopyUpload(t.Context(), "id", &back), fs.ErrNotExist)
	}
}
