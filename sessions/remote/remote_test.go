package remote_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

// suite is what every kind of remote does. Each test gets the address of an empty one.
var suite = map[string]func(t *testing.T, address string){
	"OnlyNewBytesMove":                 onlyNewBytesMove,
	"EightStoresAllArrive":             eightStoresAllArrive,
	"OneOfEightWinsAName":              oneOfEightWinsAName,
	"DivergingLosesNothing":            divergingLosesNothing,
	"MemoryWaitsUntilItIsNeeded":       memoryWaitsUntilItIsNeeded,
	"ListingPages":                     listingPages,
	"PruningFreesOnlyWhatNothingNeeds": pruningFreesOnlyWhatNothingNeeds,
	"PushesSurvivePrunes":              pushesSurvivePrunes,
	"AFeedSendsOnlyWhatIsNew":          aFeedSendsOnlyWhatIsNew,
	"OneOfEightTakesASessionOver":      oneOfEightTakesASessionOver,
}

func TestDirectory(t *testing.T) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, t.TempDir()+"/new") })
	}
}

func onlyNewBytesMove(t *testing.T, address string) {
	const size, overhead = 100_000, 30_000
	a, b := newMachine(t, address), newMachine(t, address)
	sessionstest.Create(t, a.Store, "fix", append(many("small", 200), writes("large", 2<<20))...)
	first := a.push("fix")
	require.Equal(t, []any{remote.Created, 1}, []any{first.Sessions[0].Status, first.Packs})
	require.Greater(t, b.pull("fix").Bytes, int64(2<<20))

	again := a.push("fix")
	require.Equal(t, []any{remote.UpToDate, int64(0)}, []any{again.Sessions[0].Status, again.Bytes})
	require.Equal(t, remote.UpToDate, b.push("fix").Sessions[0].Status)

	branch := sessionstest.Branch(t, a.Store, "fix", "idea", writes("one", size))
	require.InDelta(t, size, a.push("idea").Bytes, overhead)
	sessionstest.Append(t, a.Store, "idea", writes("two", size))
	require.InDelta(t, size, a.push("idea").Bytes, overhead)
	pulled := b.pull("idea")
	require.Less(t, pulled.Bytes, int64(2*size+4*overhead))
	idea := pulled.Sessions[0]
	require.Equal(t, []any{a.at("idea").Step.ID, b.at("fix").Session.ID, branch.Fork}, []any{idea.Head, idea.Parent, idea.Fork})

	// A store that has never seen the remote does not send the same file either.
	c := newMachine(t, address)
	sessionstest.Create(t, c.Store, "unrelated", writes("large", 2<<20))
	require.Less(t, c.push("unrelated").Bytes, int64(overhead))
	newMachine(t, address).pull("unrelated")
}

// race has eight stores push at once, each a session of its own with the name given for it.
func race(t *testing.T, address string, name func(int) string) (heads []string, errs []error) {
	heads, errs = make([]string, 8), make([]error, 8)
	var pushes sync.WaitGroup
	start := make(chan struct{})
	for i := range heads {
		m := newMachine(t, address)
		heads[i] = sessionstest.Create(t, m.Store, name(i), writes("common", 100_000), writes(fmt.Sprint("own", i), 100_000)).Head
		pushes.Go(func() {
			<-start
			_, errs[i] = m.tryPush(name(i))
		})
	}
	close(start)
	pushes.Wait()
	return heads, errs
}

func headsOf(pulled remote.Pulled) (heads []string) {
	for _, session := range pulled.Sessions {
		heads = append(heads, session.Head)
	}
	return heads
}

func eightStoresAllArrive(t *testing.T, address string) {
	heads, errs := race(t, address, func(i int) string { return fmt.Sprint("run-", i) })
	require.Equal(t, make([]error, 8), errs)
	m := newMachine(t, address)
	require.Equal(t, heads, headsOf(m.pull(m.list(remote.ListOptions{})...)))
}

func oneOfEightWinsAName(t *testing.T, address string) {
	heads, errs := race(t, address, func(int) string { return "run" })
	var winners []string
	for i, err := range errs {
		if err == nil {
			winners = append(winners, heads[i])
		} else {
			require.ErrorIs(t, err, sessions.ErrConflict)
		}
	}
	require.Len(t, winners, 1)
	require.Equal(t, winners, headsOf(newMachine(t, address).pull("run")))
}

func divergingLosesNothing(t *testing.T, address string) {
	a, b := newMachine(t, address), newMachine(t, address)
	sessionstest.Create(t, a.Store, "fix", writes("one", 10))
	a.push("fix")
	id := b.pull("fix").Sessions[0].ID

	grown := sessionstest.Append(t, a.Store, "fix", writes("two", 10), writes("three", 10))
	require.Equal(t, remote.Updated, a.push("fix").Sessions[0].Status)
	require.Equal(t, remote.Behind, b.push("fix").Sessions[0].Status)
	moved := b.pull("fix").Sessions[0]
	require.Equal(t, []any{id, grown.Head, 2}, []any{moved.ID, moved.Head, moved.Added})

	mine := sessionstest.Append(t, b.Store, "fix", writes("mine", 10))
	require.Equal(t, mine.Head, b.pull("fix").Sessions[0].Head)
	theirs := sessionstest.Append(t, a.Store, "fix", writes("theirs", 10))
	a.push("fix")
	refused, err := b.tryPush("fix")
	require.ErrorIs(t, err, sessions.ErrConflict)
	require.Zero(t, refused.Bytes)

	beside := b.pull("fix").Sessions[0]
	require.Equal(t, []any{"fix.1", theirs.Head, id, 3}, []any{beside.Name, beside.Head, beside.Parent, beside.Fork})
	sessionstest.Branch(t, b.Store, "fix.1", "untouched")
	theirs = sessionstest.Append(t, a.Store, "fix", writes("more", 10))
	a.push("fix")
	b.pull("fix")
	require.Equal(t, []any{mine.Head, theirs.Head, 4}, []any{b.at("fix").Step.ID, b.at("fix.1").Step.ID, b.at("untouched").Step.Number})

	_, err = b.remote.Push(t.Context(), b.Store, []string{"fix"}, remote.PushOptions{Name: "fix-b"})
	require.NoError(t, err)
	require.Equal(t, mine.Head, a.pull("fix-b").Sessions[0].Head)
}

func memoryWaitsUntilItIsNeeded(t *testing.T, address string) {
	const size = 1 << 20
	one, two := noise("one", size), noise("two", size)
	a, b, c := newMachine(t, address), newMachine(t, address), newMachine(t, address)
	sessionstest.Create(t, a.Store, "fix", many("f", 3)...)
	a.snapshot("fix@1", one)
	a.snapshot("fix@2", two)
	require.Less(t, a.push("fix").Bytes, int64(size/10))
	b.pull("fix")
	require.Equal(t, 2, a.pushMemory("fix").Sessions[0].Snapshots)

	require.Less(t, b.pull("fix").Bytes, int64(size/10))
	collect := func() {
		_, err := b.Collect(t.Context(), store.CollectOptions{})
		require.NoError(t, err)
		b.requireSound()
	}
	collect()
	require.ErrorIs(t, remote.FetchMemory(t.Context(), b.Store, b.at("fix@1"), false, remote.Listener{}), remote.ErrForeign)
	b.requireMemory("fix@1", one)
	collect()
	var states []sessions.SnapshotState
	for _, ref := range []string{"fix@1", "fix@2", "fix@3"} {
		states = append(states, b.at(ref).Step.Snapshot)
	}
	require.Equal(t, []sessions.SnapshotState{sessions.SnapshotFull, sessions.SnapshotRemote, sessions.SnapshotFiles}, states)
	costs, err := b.SnapshotCosts(t.Context())
	require.NoError(t, err)
	require.True(t, len(costs) == 1 && costs[0].Foreign, "%+v", costs)

	// A push from a store that lacks the memory, and the note, leaves both on the remote.
	a.update(func(tx *store.Tx) error { return tx.AddNote(a.at("fix@1").Step.ID, "look here") })
	a.push("fix")
	sessionstest.Append(t, b.Store, "fix", writes("later", 10))
	b.push("fix")
	options := remote.PullOptions{WithMemory: true}
	options.Trust = true
	_, err = c.remote.Pull(t.Context(), c.Store, []string{"fix"}, options)
	require.NoError(t, err)
	snapshot, err := c.Snapshot(c.at("fix@2").Step.ID)
	require.NoError(t, err)
	require.Equal(t, []any{4, "look here", false}, []any{c.at("fix").Step.Number, c.at("fix@1").Step.Notes[0].Text, snapshot.Foreign})
	c.requireMemory("fix@2", two)

	b.update(func(tx *store.Tx) error { return tx.Remove(b.at("fix").Session.ID) })
	collect()
}

func listingPages(t *testing.T, address string) {
	m := newMachine(t, address)
	odd := []string{"Fix", "fix", "fix.1", "fix=46", "ü%?#+&", strings.Repeat("É", 64), strings.Repeat("É", 63) + "e"}
	for _, name := range odd {
		sessionstest.Create(t, m.Store, name)
	}
	m.update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(m.at("fix.1").Session.ID, func(d *sessions.Details) { d.Verdict = &sessions.Verdict{} })
		return err
	})
	m.push(odd...)
	all := m.list(remote.ListOptions{})
	require.ElementsMatch(t, odd, all)
	require.Equal(t, []string{"fix.1"}, m.list(remote.ListOptions{Limit: 1, Where: map[string]string{"verdict": "fail"}}))
	after := ""
	for want := range slices.Chunk(all, 3) {
		require.Equal(t, want, m.list(remote.ListOptions{Limit: 3, After: after}))
		after = want[len(want)-1]
	}
	require.Empty(t, m.list(remote.ListOptions{After: after}))
	require.Len(t, newMachine(t, address).pull(odd...).Sessions, len(odd))
}

func TestAPullMovesNoSessionThatWouldLoseSomething(t *testing.T) {
	for why, change := range map[string]func(m machine, tx *store.Tx) error{
		"background": func(m machine, tx *store.Tx) error {
			return tx.SetResumePoint(m.at("fix").Session.ID, &sessions.ResumePoint{Tree: m.at("fix@1").Step.Tree})
		},
		"grants": func(m machine, tx *store.Tx) error {
			_, err := tx.SetDetails(m.at("fix").Session.ID, func(d *sessions.Details) { d.Config.AllowHosts = []string{"example.com"} })
			return err
		},
	} {
		address := t.TempDir()
		a, b := newMachine(t, address), newMachine(t, address)
		before := sessionstest.Create(t, a.Store, "fix", many("f", 2)...)
		a.update(func(tx *store.Tx) error { return change(a, tx) })
		a.push("fix")
		b.pull("fix")
		sessionstest.Append(t, b.Store, "fix", writes("more", 10))
		b.push("fix")
		beside := a.pull("fix").Sessions[0]
		require.Contains(t, beside.Apart, why)
		require.Equal(t, []any{before.Head, "fix.1", 3}, []any{a.at("fix").Step.ID, beside.Name, beside.Steps})
		require.Empty(t, beside.Config.AllowHosts)
	}
}

func TestSubAgentsComeAlong(t *testing.T) {
	address := t.TempDir()
	a, b := newMachine(t, address), newMachine(t, address)
	caller := sessionstest.Create(t, a.Store, "main", many("f", 2)...)
	called := sessionstest.Create(t, a.Store, "helper", many("g", 1)...)
	a.update(func(tx *store.Tx) error {
		_, errCaller := tx.SetDetails(caller.ID, func(d *sessions.Details) { d.Origin = &sessions.Origin{} })
		_, err := tx.SetDetails(called.ID, func(d *sessions.Details) { d.Origin = &sessions.Origin{Caller: caller.ID, CallerStep: 2} })
		return errors.Join(errCaller, err)
	})
	a.push("main")
	b.pull("main")
	subAgents, err := sessions.SubAgents(b, b.at("main").Session)
	require.NoError(t, err)
	require.Equal(t, called.Head, subAgents[2][0].Head)
}

func TestAStoreIsNoRemote(t *testing.T) {
	other := sessionstest.Open(t)
	m := newMachine(t, other.Dir())
	sessionstest.Create(t, m.Store, "a", many("f", 1)...)
	_, err := m.tryPush("a")
	require.ErrorContains(t, err, "it is a store")
	require.NoFileExists(t, filepath.Join(other.Dir(), "stepwind-remote"))
	_, err = m.tryPull("a")
	require.ErrorContains(t, err, "it is a store")
}
