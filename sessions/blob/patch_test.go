package blob_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// sparse is a long file with a few bytes in most of its blocks, by offset.
type sparse map[int64]byte

func (s sparse) store(t *testing.T, objects object.Putter, size int64) blob.Blob {
	w := blob.NewWriter(objects)
	for block := int64(0); block < size; block += blob.BlockSize {
		for _, offset := range []int64{block, block + blob.BlockSize/2} {
			if s[offset] != 0 && offset < size {
				require.NoError(t, w.SkipTo(offset))
				_, err := w.Write([]byte{s[offset]})
				require.NoError(t, err)
			}
		}
	}
	require.NoError(t, w.SkipTo(size))
	stored, err := w.Finish()
	require.NoError(t, err)
	return stored
}

type countingStore struct {
	object.GetPutter
	calls int
}

func (c *countingStore) Get(id object.ID) ([]byte, error) { c.calls++; return c.GetPutter.Get(id) }
func (c *countingStore) Put(data []byte) (object.ID, error) {
	c.calls++
	return c.GetPutter.Put(data)
}

func TestAPatchGivesWhatAWriterWould(t *testing.T) {
	const half = blob.BlockSize / 2
	random, objects := rand.New(rand.NewPCG(18, 1)), &countingStore{GetPutter: object.Map{}}
	model, size := sparse{}, int64(300*blob.BlockSize+7)
	for offset := int64(0); offset < size; offset += half {
		if offset/half%37 > 5 {
			model[offset] = byte(random.IntN(256))
		}
	}
	current := model.store(t, objects, size)
	for round := range 40 {
		kept := size - []int64{0, 0, random.Int64N(3 * blob.BlockSize), size % blob.BlockSize}[random.IntN(4)]
		for offset := range model {
			if offset >= kept {
				delete(model, offset)
			}
		}
		size = kept + []int64{0, 1, random.Int64N(4 * blob.BlockSize)}[random.IntN(3)]

		objects.calls = 0
		patcher, err := blob.NewPatcher(objects, current, kept)
		require.NoError(t, err)
		for offset := half * random.Int64N(600); offset < size; offset += half * []int64{1, 1 + random.Int64N(600)}[random.IntN(2)] {
			model[offset] = byte(random.IntN(2) * random.IntN(256))
			_, err := patcher.WriteAt([]byte{model[offset]}, offset)
			require.NoError(t, err)
		}
		current, err = patcher.Finish(size)
		require.NoError(t, err)
		require.Less(t, objects.calls, 150, "round %d", round)
		require.Equal(t, model.store(t, objects, size), current, "round %d", round)
	}
	_, err := blob.NewPatcher(objects, current, size+1)
	require.Error(t, err)
}
