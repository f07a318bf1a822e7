//go:build linux

package recorder_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// The store's own tests damage a pack all over. This one restores from the result.
func TestADamagedPackIsNeverRestoredAsGood(t *testing.T) {
	r := open(t, recorder.Options{})
	_, want := run(t, r, "head -c 300000 /dev/urandom > f; kept=$(head -c 3000000 /dev/urandom | base64); sums() { echo $kept | cat - f | cksum; }; sums")
	_, err := r.Stop(t.Context(), "a")
	require.NoError(t, err)
	random, places := rand.New(rand.NewPCG(1, 1)), 2
	if vmmtest.FullSize() {
		places = 25
	}
	restore := func() (string, error) {
		outcome, err := r.Trial(t.Context(), "a@1", api.Trial{Exec: api.Exec{Code: "sums"}}, quiet)
		return outcome.Stdout, err
	}

	packs, err := filepath.Glob(filepath.Join(r.Store().Dir(), "packs", "*", "*"))
	require.NoError(t, err)
	refused := map[string]bool{}
	for _, path := range packs {
		good, err := os.ReadFile(path)
		require.NoError(t, err)
		for range places {
			at, flipped := random.IntN(len(good)), slices.Clone(good)
			flipped[at] ^= 1 << random.IntN(8)
			for _, bad := range [][]byte{flipped, good[:at]} {
				require.NoError(t, os.WriteFile(path, bad, 0o600))
				report, err := recorder.Check(t.Context(), r.Store(), nil)
				require.NoError(t, err)
				require.False(t, report.OK(), "%s at %d", path, at)
				if got, err := restore(); err == nil {
					require.Equal(t, want, got, "the damage was to something that this step does not need")
				} else {
					require.ErrorIs(t, err, object.ErrDamaged)
					isMemory := filepath.Base(filepath.Dir(path)) == "memory"
					require.Equal(t, isMemory, strings.Contains(err.Error(), "--files-only"), "the cure for damaged memory alone: %v", err)
					refused[filepath.Dir(path)] = true
				}
			}
		}
		require.NoError(t, os.WriteFile(path, good, 0o600))
	}
	require.Len(t, refused, 2, "damage to files and to memory")
	got, err := restore()
	require.NoError(t, err)
	require.Equal(t, want, got)
}
