package pack

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/object"
)

func TestEveryBitOfARecordCounts(t *testing.T) {
	base := []byte{}
	for i := range 20 {
		sum := object.Sum([]byte{byte(i)})
		base = append(base, sum[:]...)
	}
	changed, plain := append([]byte("new"), base[3:]...), bytes.Repeat([]byte("text "), 100)
	for codec, record := range []Record{
		Raw:     Compress(object.Sum(base), base),
		Zstd:    Compress(object.Sum(plain), plain),
		ZstdXOR: CompressAgainst(object.Sum(changed), changed, Compress(object.Sum(base), base), base),

		ZstdDictionary: CompressAgainst(object.Sum(base[7:]), base[7:], Compress(object.Sum(base), base), base),
	} {
		require.EqualValues(t, codec, record.Codec)
		good := record.Append(nil)
		parsed, length, err := Parse(good)
		require.NoError(t, err)
		require.Equal(t, []any{record, len(good)}, []any{parsed, length})
		_, err = record.Expand(nil, base)
		require.NoError(t, err)
		for bit := range 8 * len(good) {
			flipped := slices.Clone(good)
			flipped[bit/8] ^= 1 << (bit % 8)
			for _, bad := range [][]byte{flipped, good[:bit/8]} {
				_, _, err := Parse(bad)
				require.ErrorIs(t, err, object.ErrDamaged)
			}
		}
	}
}
