package workspace

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFileWrittenThroughAMappingIsSentAgain(t *testing.T) {
	dir, memo := newHost(t, "printf 0 >mapped; printf 0 >still"), filepath.Join(t.TempDir(), "memo")
	file, err := os.OpenFile(filepath.Join(dir, "mapped"), os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	memory, err := syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	require.NoError(t, err)
	defer func() { require.NoError(t, syscall.Munmap(memory)) }()
	plan := func() *Copy {
		files, err := Plan(t.Context(), dir, Options{Disk: 1 << 30, Notify: func(string) {}})
		require.NoError(t, err)
		return files
	}

	memory[0] = '1'
	first := plan()
	first.listed = first.listed.Add(time.Minute) // so that every file has settled
	require.NoError(t, first.WriteTar(io.Discard))
	require.NoError(t, first.Remember(memo, "step"))
	memory[0] = '2' // only the first write to a page gives the file a new time
	require.ElementsMatch(t, []string{".", "still"}, plan().Reuse(LoadEarlier(memo)))
}
