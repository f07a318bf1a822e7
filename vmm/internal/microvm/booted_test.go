package microvm

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

func TestWhatWasMadeFromAnImageGoesWithIt(t *testing.T) {
	cache := t.TempDir()
	made := func(id string, cpus int) []string {
		spec := vmm.Spec{CacheDir: cache, Image: &image.Image{ID: id}}
		booted, err := bootedPath(spec, manifest{CPUs: cpus})
		require.NoError(t, err)
		paths := []string{string(booted), rootDisk{}.path(spec)}
		for _, path := range paths {
			require.NoError(t, os.MkdirAll(path, 0o700))
		}
		return paths
	}
	gone, kept := append(made("a", 1), made("a", 2)...), made("b", 1)
	require.NoError(t, vmm.Uncache(cache, "a"))
	for _, path := range gone {
		require.NoDirExists(t, path)
	}
	for _, path := range kept {
		require.DirExists(t, path)
	}
}
