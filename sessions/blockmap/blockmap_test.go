package blockmap_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

const pageSize = blockmap.PageSize

type buffer []byte

func (b buffer) WriteAt(p []byte, offset int64) (int, error) { return copy(b[offset:], p), nil }

// storeNext stores a version, checks that it reads back as want, and returns its cost.
func storeNext(t *testing.T, s *store.Store, previous *blockmap.Map, source blockmap.Source, want []byte) (*blockmap.Map, int64) {
	t.Helper()
	batch := s.MemoryBatch()
	defer batch.Close()
	next, err := previous.Next(t.Context(), batch, source)
	require.NoError(t, err)
	require.NoError(t, batch.Commit(func(*store.Tx) error { return nil }))

	loaded, err := blockmap.Load(s.Memory(), next.Blob)
	require.NoError(t, err)
	got := make(buffer, next.Blob.Size)
	require.NoError(t, loaded.CopyTo(t.Context(), s.Memory(), got))
	require.True(t, bytes.Equal(want, got))
	return next, batch.Bytes()
}

func whole(data []byte) blockmap.Source {
	size := int64(len(data))
	return blockmap.Source{Size: size, Data: bytes.NewReader(data), Extents: []blockmap.Extent{{Length: size}}}
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestShiftedPagesAndSmallEditsCostLittle(t *testing.T) {
	s := sessionstest.Open(t)
	data := noise(1, 2000*pageSize+100)
	m, _ := storeNext(t, s, &blockmap.Map{}, whole(data), data)

	for round := range 3 {
		data = slices.Insert(data, 10*pageSize, noise(byte(2+round), pageSize)...)
		for page := 100; page < 120; page++ {
			data[page*pageSize+round]++
		}
		var cost int64
		m, cost = storeNext(t, s, m, whole(data), data)
		require.Less(t, cost, int64(6*pageSize), "one new page, twenty deltas and a few nodes")
	}
}

func TestRelativeVersions(t *testing.T) {
	s := sessionstest.Open(t)
	random := rand.New(rand.NewPCG(3, 4))
	data := make([]byte, 300*pageSize)
	m, _ := storeNext(t, s, &blockmap.Map{}, whole(data), data)
	for round := range 20 {
		diff := noise(200, len(data)) // what lies outside the extents must be ignored
		source := blockmap.Source{Size: int64(len(data)), Data: bytes.NewReader(diff), Relative: true}
		for page := random.IntN(30); page < 290; page += 8 + random.IntN(40) {
			changed := data[page*pageSize:][:(1+random.IntN(8))*pageSize]
			if clear(changed); random.IntN(3) > 0 {
				copy(changed, noise(byte(round), len(changed)))
			}
			copy(diff[page*pageSize:], changed)
			source.Extents = append(source.Extents, blockmap.Extent{Offset: int64(page * pageSize), Length: int64(len(changed))})
		}
		m, _ = storeNext(t, s, m, source, data)
	}
}

func TestAShiftedStreamCostsLittle(t *testing.T) {
	s := sessionstest.Open(t)
	data := noise(1, 50*pageSize+100)
	m, _ := storeNext(t, s, &blockmap.Map{}, whole(data), data) // as format 1 stored it
	for round := range 4 {
		data = slices.Insert(data, 7, noise(byte(2+round), 11)...)
		source := whole(data)
		source.Stream = true
		var cost int64
		if m, cost = storeNext(t, s, m, source, data); round > 0 {
			require.Less(t, cost, int64(len(data)/20))
		}
	}
}
