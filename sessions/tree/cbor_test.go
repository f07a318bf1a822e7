package tree

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

func TestFilesEncodeAsTheCodecWould(t *testing.T) {
	type withoutMethods File
	for shift := range 64 {
		for _, n := range []uint64{1 << shift, 1<<shift - 1, 23 + uint64(shift), math.MaxUint64 << shift} {
			file := File{
				Kind: Kind(n), Mode: uint32(n), UID: uint32(n >> 1), GID: uint32(n >> 2), ModTime: int64(n), Target: strings.Repeat("x", int(n%300)), Link: n,
				Content: blob.Blob{Size: int64(n >> 1), Depth: uint8(n >> 3), Root: object.Sum([]byte{byte(shift)})},
			}
			want, err := codec.Encode(withoutMethods(file))
			require.NoError(t, err)
			got, err := codec.Encode(file)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	}
}

func TestNodesDecodeAsTheCodecDoes(t *testing.T) {
	id := object.Sum([]byte("contents"))
	largest := File{Kind: Device, Mode: math.MaxUint32, UID: 70_000, GID: 300, ModTime: math.MinInt64, Content: blob.Blob{Size: math.MaxInt64, Depth: 30, Root: id}, Target: "\xff", Link: math.MaxUint64}
	for _, n := range []*node{
		{Entries: []Entry{{Path: "/a", File: largest}, {Path: "/" + strings.Repeat("b", 300), Original: &File{Kind: Dir, Mode: 0o755, ModTime: -1}}}, Children: []child{}},
		{Height: 2, Children: []child{{First: "/a", ID: id, Digest: [16]byte(id[:])}, {First: "/b"}}},
	} {
		data, err := codec.Encode(n)
		require.NoError(t, err)
		decoded, ok := decodeNode(data)
		require.True(t, ok)
		require.Equal(t, n, decoded)
		_, ok = decodeNode(append(slices.Clone(data), 0))
		require.False(t, ok, "a byte follows it")

		for bit := range 8 * len(data) {
			_, ok := decodeNode(data[:bit/8])
			require.False(t, ok, "cut at %d", bit/8)
			flipped := slices.Clone(data)
			flipped[bit/8] ^= 1 << (bit % 8)
			if decoded, ok := decodeNode(flipped); ok {
				want := new(node)
				require.NoError(t, codec.Decode(flipped, want))
				require.Equal(t, want, decoded, "bit %d", bit)
			}
		}
	}
}
