package remote

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

// These entries match their hashes, and are wrong all the same.
func TestAForgedEntryIsRefused(t *testing.T) {
	for name, forge := range map[string]func(e, other *entry){
		"another session's catalog": func(e, other *entry) { e.Catalog = other.Catalog },
		"another head":              func(e, other *entry) { e.Head = other.Head },
		"a huge catalog":            func(e, _ *entry) { e.Catalog.Size = 1 << 40 },
		"a fork past the head":      func(e, _ *entry) { e.Parent, e.Fork = "other", 7 },
		"a parent that is no name":  func(e, _ *entry) { e.Parent = "\x1b[2J" },
		"a path for a pack":         func(e, _ *entry) { e.Data = []string{"../../stepwind-remote"} },
		"no packs":                  func(e, _ *entry) { e.Data = nil },
		"a score that is no number": func(e, _ *entry) { e.Summary.Details.Verdict = &sessions.Verdict{Score: new(math.NaN())} },
	} {
		from, into := sessionstest.Open(t), sessionstest.Open(t)
		sessionstest.Create(t, from, "fix", sessionstest.Step{Stdout: "one"})
		sessionstest.Create(t, from, "other", sessionstest.Step{Stdout: "two"})
		r, err := Open(t.TempDir(), Listener{})
		require.NoError(t, err)
		_, err = r.Push(t.Context(), from, []string{"fix", "other"}, PushOptions{})
		require.NoError(t, err)
		entries, err := r.find(t.Context(), []string{"fix", "other"})
		require.NoError(t, err)
		entries[0].Replaces = entries[0].id()
		forge(entries[0], entries[1])
		_, err = r.publish(t.Context(), entries[0])
		require.NoError(t, err)

		_, err = r.Pull(t.Context(), into, []string{"fix"}, PullOptions{})
		require.ErrorIs(t, err, object.ErrDamaged, name)
		stored, err := into.Sessions()
		require.NoError(t, err)
		require.Empty(t, stored, name)
	}
}
