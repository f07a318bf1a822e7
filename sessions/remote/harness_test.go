package remote_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// machine is a store and its view of a remote.
type machine struct {
	*store.Store
	remote *remote.Remote
	t      *testing.T
}

func newMachine(t *testing.T, address string) machine {
	return machine{Store: sessionstest.Open(t), t: t}.via(address)
}

func (m machine) via(address string) machine {
	var err error
	m.remote, err = remote.Open(address, remote.Listener{Notice: func(notice string) { m.t.Log(notice) }})
	require.NoError(m.t, err)
	return m
}

func (m machine) tryPush(names ...string) (remote.Pushed, error) {
	return m.remote.Push(m.t.Context(), m.Store, names, remote.PushOptions{})
}

func (m machine) push(names ...string) remote.Pushed {
	m.t.Helper()
	pushed, err := m.tryPush(names...)
	require.NoError(m.t, err)
	return pushed
}

func (m machine) pushMemory(names ...string) remote.Pushed {
	m.t.Helper()
	pushed, err := m.remote.Push(m.t.Context(), m.Store, names, remote.PushOptions{ExportOptions: transfer.ExportOptions{WithMemory: true}})
	require.NoError(m.t, err)
	return pushed
}

func (m machine) tryPull(names ...string) (remote.Pulled, error) {
	return m.remote.Pull(m.t.Context(), m.Store, names, remote.PullOptions{})
}

func (m machine) pull(names ...string) remote.Pulled {
	m.t.Helper()
	pulled, err := m.tryPull(names...)
	require.NoError(m.t, err)
	m.requireSound()
	return pulled
}

func (m machine) list(options remote.ListOptions) (names []string) {
	m.t.Helper()
	for page, err := range m.remote.List(m.t.Context(), options) {
		require.NoError(m.t, err)
		for _, session := range page {
			names = append(names, session.Name)
		}
	}
	return names
}

func (m machine) at(ref string) sessions.Position {
	m.t.Helper()
	at, err := sessions.Resolve(m, ref)
	require.NoError(m.t, err)
	return at
}

func (m machine) update(change func(*store.Tx) error) {
	m.t.Helper()
	require.NoError(m.t, m.Update(change))
}

func (m machine) requireSound() {
	m.t.Helper()
	report, err := m.Check(m.t.Context(), store.CheckOptions{})
	require.NoError(m.t, err)
	require.True(m.t, report.OK(), "%+v", report)
}

// snapshot gives a step memory.
func (m machine) snapshot(ref string, memory string) {
	batch := m.MemoryBatch()
	defer batch.Close()
	size := int64(len(memory))
	pages, err := new(blockmap.Map).Next(m.t.Context(), batch, blockmap.Source{Size: size, Data: bytes.NewReader([]byte(memory)), Extents: []blockmap.Extent{{Length: size}}})
	require.NoError(m.t, err)
	require.NoError(m.t, batch.CommitSnapshot(m.at(ref).Step.ID, sessions.Snapshot{Parts: map[string]blob.Blob{"memory": pages.Blob}, Backend: "gvisor"}))
}

// memory returns a step's memory as a restore would find it.
func (m machine) memory(ref string) (string, error) {
	if err := remote.FetchMemory(m.t.Context(), m.Store, m.at(ref), true, remote.Listener{}); err != nil {
		return "", err
	}
	snapshot, err := m.Snapshot(m.at(ref).Step.ID)
	require.NoError(m.t, err)
	require.NotNil(m.t, snapshot)
	memory, err := blob.Read(m.Memory(), snapshot.Parts["memory"], 1<<30)
	return string(memory), err
}

func (m machine) requireMemory(ref, want string) {
	m.t.Helper()
	memory, err := m.memory(ref)
	require.NoError(m.t, err)
	require.True(m.t, memory == want, "the memory of %s differs", ref)
}

// noise does not compress.
func noise(seed string, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(object.Sum([]byte(seed))).Read(data)
	return string(data)
}

// writes is a step that writes a file of noise.
func writes(name string, size int) sessionstest.Step {
	return sessionstest.Step{Command: "make " + name, Stdout: "made " + name, Write: map[string]string{"/workspace/" + name: noise(name, size)}}
}

func many(prefix string, count int) (steps []sessionstest.Step) {
	for i := range count {
		steps = append(steps, writes(fmt.Sprint(prefix, i), 10))
	}
	return steps
}
