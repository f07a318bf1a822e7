package layerserver

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type storedText struct {
	text  string
	reads int
}

func (s *storedText) Size() int64                      { return int64(len(s.text)) }
func (s *storedText) Key(int64, int64) ([]byte, error) { return []byte(s.text), nil }

func (s *storedText) DataFrom(offset int64) (int64, []byte, error) {
	s.reads++
	return offset, []byte(s.text[offset:]), nil
}

func TestAPieceIsMadeAgainOnlyIfItIsDamaged(t *testing.T) {
	cache, file := pieceCache{dir: t.TempDir(), limit: cacheLimit}, &storedText{text: "good"}
	read := func() string {
		piece, err := cache.open(file, 0, file.Size())
		require.NoError(t, err)
		defer piece.Close()
		data, err := io.ReadAll(piece)
		require.NoError(t, err)
		return string(data)
	}
	require.Equal(t, []string{"good", "good"}, []string{read(), read()})
	require.Equal(t, 1, file.reads)

	paths, err := filepath.Glob(filepath.Join(cache.dir, "*"))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	for _, damage := range []string{"gold", "go", "good and more", "\x00\x00\x00\x00"} {
		before, err := os.Stat(paths[0])
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(paths[0], []byte(damage), 0o600))
		require.NoError(t, os.Chtimes(paths[0], time.Time{}, before.ModTime())) // as a failing disk leaves it
		require.Equal(t, "good", read())
	}
}
