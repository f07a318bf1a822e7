package agent

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPathSetHasOnlyWhatWasAddedSinceItsLastTake(t *testing.T) {
	var set pathSet
	take := func(paths string) []string {
		for path := range strings.SplitSeq(paths, ",") {
			set.add([]byte(path))
		}
		return set.take()
	}
	first := take("/b,/a,/b,/gone (deleted)")
	require.Equal(t, []string{"/b", "/c"}, take("/c,/b"))
	require.Equal(t, []string{"/c"}, take("/c"))
	require.Equal(t, []string{"/a", "/b"}, first)

	same := []byte("/c")
	require.Zero(t, testing.AllocsPerRun(3, func() { set.add(same); set.take() }))
	require.Empty(t, set.take())
}
