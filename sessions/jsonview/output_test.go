package jsonview_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
)

type countingGetter struct {
	object.Getter
	bytes int
}

func (g *countingGetter) Get(id object.ID) ([]byte, error) {
	data, err := g.Getter.Get(id)
	g.bytes += len(data)
	return data, err
}

func TestAPartOfTheOutputIsThatPartOfTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, 2<<20)
	for i := range data {
		data[i] = 'a' + byte(random.IntN(26))
	}
	objects := object.Map{}
	stored, err := blob.Store(objects, data)
	require.NoError(t, err)
	stream := sessions.Stream{Data: stored, Cut: 7, CutAt: 1000}
	whole, err := stream.Read(objects)
	require.NoError(t, err)
	size := int64(len(whole))

	for _, c := range [][3]int64{{0, 10, 0}, {990, 20, 990}, {1005, 3, 1005}, {990, 200, 990}, {1 << 20, 100, 1 << 20}, {-5, 100, size - 5}, {-2 * size, 1, 0}, {size + 1, 1, size}} {
		offset, limit, start := c[0], c[1], c[2]
		want := jsonview.OutputPart{Text: string(whole[start:min(start+limit, size)]), Offset: start, Size: size}
		if start+limit < size {
			want.NextOffset = start + limit
		}
		counted := &countingGetter{Getter: objects}
		part, err := jsonview.NewOutputPart(counted, stream, offset, limit)
		require.NoError(t, err)
		require.Equal(t, want, part)
		require.Less(t, counted.bytes, 200<<10, "it loaded more than the blocks that hold the part")
	}
}
