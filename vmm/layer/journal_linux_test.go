package layer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLongPathsOverflowTheJournalEarly(t *testing.T) {
	seen, dir := newActivity(), strings.Repeat("/"+strings.Repeat("d", 250), 64)
	for i := range maxNotedBytes/len(dir) + 2 {
		name := fmt.Sprint(dir, "/", i)
		seen.noteWrite(name)
		seen.noteRead(name)
	}
	require.True(t, seen.overflowed)
	require.LessOrEqual(t, max(len(seen.written), len(seen.read)), maxNotedBytes/len(dir)+1)
}

func TestOnlyKnownDirectoriesAreMarked(t *testing.T) {
	m := newMirror()
	m.root.add("a").add("b")
	for name, want := range map[string]string{"/a/b": "/a/b", "/a/b/c": "/a/b/c", "/a/new/c/d": "/a/new", "/new/b": "/new"} {
		require.Equal(t, want, m.nearest(name))
	}
}
