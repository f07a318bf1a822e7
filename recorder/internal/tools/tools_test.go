package tools_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/internal/tools"
	"github.com/stepwind/stepwind/vmm"
)

func TestAKeptToolRunsWhateverBecameOfItsCopy(t *testing.T) {
	dir, program := t.TempDir(), filepath.Join(t.TempDir(), "program")
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\necho good\n"), 0o755))
	run := func() (kept string) {
		shelf := tools.NewShelf(dir)
		hashes, err := shelf.Keep(vmm.Tools{"runtime": program})
		require.NoError(t, err)
		found, err := shelf.Find(hashes)
		require.NoError(t, err)
		output, err := exec.Command(found["runtime"]).Output()
		require.NoError(t, err)
		require.Equal(t, "good\n", string(output))
		return found["runtime"]
	}
	kept := run()
	require.NoError(t, os.Chmod(kept, 0o644))
	run()
	require.NoError(t, os.WriteFile(kept, []byte("#!/bin/sh\necho rots\n"), 0o755))
	run()
}
