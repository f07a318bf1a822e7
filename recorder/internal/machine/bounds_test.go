package machine

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/layer"
)

func TestACaptureHasOnlySoManyPaths(t *testing.T) {
	for _, original := range []bool{false, true} {
		taken := 0
		in := &boundedSink{heard: func() {}, sink: func(layer.Entry, layer.Content) error { taken++; return nil }}
		var err error
		for i := 0; err == nil && i <= maxChanges; i++ {
			err = in.add(layer.Entry{Path: "/a", Original: original}, nil)
		}
		require.ErrorContains(t, err, "at most 2000000 paths")
		require.Equal(t, maxChanges, taken)
	}
}

func TestAnImagesFileIsAllowedForOnce(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "big"), make([]byte, 1<<20), 0o644))
	budget := &dataBudget{image: &image.Image{Mounts: []image.Mount{{Point: "/", Dirs: []string{root}}}}, originals: map[object.ID]bool{}}
	for _, path := range []string{"/big", "/big", "/made-up"} {
		budget.allowOriginal(path)
	}
	require.NoError(t, budget.spend(1<<20))
	require.NoError(t, budget.spend(1))
	require.Error(t, budget.spend(1))
}

func TestAFailureOfTheStoreIsNotTheMachines(t *testing.T) {
	in := &boundedSink{heard: func() {}, sink: func(layer.Entry, layer.Content) error { return io.ErrShortWrite }}
	require.ErrorIs(t, in.add(layer.Entry{Path: "/a"}, nil), io.ErrShortWrite)
	require.True(t, in.sinkFailed)
}
