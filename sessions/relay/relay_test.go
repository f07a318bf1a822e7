package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

// metered is a Reader that counts what its link carries.
type metered struct {
	*Reader
	trips, bytes atomic.Int64
}

func meter(s *store.Store) *metered {
	m := new(metered)
	m.Reader = NewReader(func(ctx context.Context, question []byte) (io.ReadCloser, error) {
		reply, err := Answer(ctx, s, bytes.NewReader(question))
		m.trips.Add(1)
		m.bytes.Add(int64(len(reply)))
		return io.NopCloser(bytes.NewReader(reply)), err
	})
	return m
}

// readAll reads a session's log, and every version of every file that its steps changed.
func readAll(t *testing.T, r sessions.Reader, name string) string {
	session, err := r.Session(name)
	require.NoError(t, err)
	log, err := jsonview.NewLog(r, session)
	require.NoError(t, err)
	all, err := json.Marshal(log)
	require.NoError(t, err)
	steps, err := r.Steps(session.Head, 0, session.Steps)
	require.NoError(t, err)
	for i, step := range steps[1:] {
		changes, err := sessions.Changes(r, steps[i].Tree, step.Tree, nil)
		require.NoError(t, err)
		for _, change := range changes {
			data, err := blob.Read(r, change.After.Content, 1<<20)
			require.NoError(t, err)
			all = append(all, data...)
		}
	}
	return string(all)
}

func TestALongSessionTakesFewRoundTrips(t *testing.T) {
	s := sessionstest.Open(t)
	steps := []sessionstest.Step{{Command: "checkout \xff", Write: map[string]string{}}}
	for i := range 1000 {
		steps[0].Write[fmt.Sprintf("/workspace/%d/f%d", i%30, i)] = fmt.Sprint("first ", i)
	}
	for i := range 200 {
		steps = append(steps, sessionstest.Step{Command: "edit", Stdout: fmt.Sprint("out ", i), Write: map[string]string{fmt.Sprintf("/workspace/%d/f%d", i%30, i): fmt.Sprint("then ", i)}})
	}
	sessionstest.Create(t, s, "a", steps...)
	far := meter(s)
	require.Equal(t, readAll(t, s, "a"), readAll(t, far, "a"))
	first := far.trips.Load()
	require.Less(t, first, int64(40), "there are over 2000 objects")
	readAll(t, far, "a")
	require.EqualValues(t, 3, far.trips.Load()-first, "only the session and its steps are asked for again")
}

func TestAGlanceAtALargeFileFetchesLittleAndAReadOfItFetchesInBulk(t *testing.T) {
	s := sessionstest.Open(t)
	content := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	session := sessionstest.Create(t, s, "a", sessionstest.Step{Write: map[string]string{"/big": string(content)}})
	far := meter(s)
	step, err := far.Step(session.Head)
	require.NoError(t, err)
	entry, _, err := tree.Open(far, step.Tree).Lookup("/big")
	require.NoError(t, err)
	_, err = blob.Read(far, entry.File.Content, 100)
	require.NoError(t, err)
	require.Less(t, far.bytes.Load(), int64(1<<20))
	data, err := blob.Read(far, entry.File.Content, 1<<30)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, data))
	require.Less(t, far.trips.Load(), int64(20), "there are 128 blocks")
	require.Less(t, far.bytes.Load(), int64(9<<20))
}

func TestTheListOfSessionsTravelsOnlyWhenItChanges(t *testing.T) {
	s := sessionstest.Open(t)
	far := meter(s)
	for i := range 10 {
		sessionstest.Create(t, s, fmt.Sprint("s", i))
		all, err := far.Sessions()
		require.NoError(t, err)
		require.Len(t, all, i+1)
	}
	far.bytes.Store(0)
	all, err := far.Sessions()
	require.NoError(t, err)
	require.Len(t, all, 10)
	require.Less(t, far.bytes.Load(), int64(100))
}

func TestMemoryIsNeverServed(t *testing.T) {
	s := sessionstest.Open(t)
	memory := s.MemoryBatch()
	defer memory.Close()
	id, err := memory.Put([]byte("a page"))
	require.NoError(t, err)
	require.NoError(t, memory.Commit(func(*store.Tx) error { return nil }))
	_, err = s.Memory().Get(id)
	require.NoError(t, err)
	_, err = meter(s).Get(id)
	require.ErrorIs(t, err, object.ErrMissing)
}

func TestAServerIsNotTakenAtItsWord(t *testing.T) {
	saying := func(a answer) *Reader {
		return NewReader(func(context.Context, []byte) (io.ReadCloser, error) {
			data, err := codec.Encode(a)
			return io.NopCloser(bytes.NewReader(compressor().EncodeAll(data, nil))), err
		})
	}
	_, err := saying(answer{Objects: [][]byte{[]byte("other")}}).Get(object.Sum([]byte("wanted")))
	require.ErrorIs(t, err, object.ErrDamaged)
	_, err = saying(answer{}).Get(object.Sum(nil))
	require.ErrorContains(t, err, "sent 0 objects")
	_, err = saying(answer{Session: sessions.Session{Name: "a\x1b[2J"}}).Session("a")
	require.ErrorContains(t, err, "control characters")

	_, err = Answer(t.Context(), nil, strings.NewReader("not a question"))
	require.ErrorIs(t, err, sessions.ErrInvalid)
}
