package remote_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

var writeFixtures = flag.Bool("write-fixtures", false, "write the fixture of the current format, if there is none")

// fixtureMemory is in the released fixtures, so it never changes.
var fixtureMemory = strings.Repeat("a page of memory", 256) + strings.Repeat("and another page", 256)

// fill pushes a session twice, the second time with memory, and a branch of it.
func fill(m machine) {
	sessionstest.Create(m.t, m.Store, "Fix", sessionstest.Step{Command: "generate", Write: map[string]string{"/workspace/long": strings.Repeat("line\n", 20_000)}})
	m.push("Fix")
	sessionstest.Append(m.t, m.Store, "Fix", sessionstest.Step{Command: "build", Stderr: "err\n", Exit: 3})
	sessionstest.Branch(m.t, m.Store, "Fix@1", "other", sessionstest.Step{Command: "true"})
	m.snapshot("Fix@2", fixtureMemory)
	m.update(func(tx *store.Tx) error { return tx.Tag(m.at("Fix@1"), "good") })
	m.pushMemory("Fix", "other")
}

// TestEveryFixtureOpens keeps the promise of docs/format.md.
func TestEveryFixtureOpens(t *testing.T) {
	for version := 1; version <= remote.FormatVersion; version++ {
		fixture, dir := fmt.Sprint("testdata/remote-", version), t.TempDir()
		if _, err := os.Stat(fixture); err != nil && *writeFixtures && version == remote.FormatVersion {
			fill(newMachine(t, fixture))
		}
		require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
		m := newMachine(t, dir)
		require.Equal(t, []string{"Fix", "other"}, m.list(remote.ListOptions{}))
		m.pull("other", "Fix")
		fix, other := m.at("Fix"), m.at("other").Session
		require.Equal(t, []any{"build", 3, 1}, []any{fix.Step.Command, *fix.Step.ExitCode, m.at("Fix@good").Step.Number})
		require.Equal(t, []any{fix.Session.ID, 1}, []any{other.Parent, other.Fork})
		m.requireMemory("Fix", fixtureMemory)
		sessionstest.Append(t, m.Store, "Fix", writes("later", 10))
		require.Equal(t, remote.Updated, m.push("Fix").Sessions[0].Status)
	}
}

func glob(t *testing.T, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func TestDamageIsRefusedAndAPushMendsIt(t *testing.T) {
	flip := func(offset func(size int) int) func(string, []byte) error {
		return func(path string, data []byte) error {
			data[offset(len(data))] ^= 1
			return os.WriteFile(path, data, 0o600)
		}
	}
	for _, pattern := range []string{"packs/data/*", "packs/memory/*", "sessions/fix@start-*"} {
		for how, damage := range map[string]func(path string, data []byte) error{
			"start":  flip(func(int) int { return 0 }),
			"middle": flip(func(size int) int { return size / 2 }),
			"end":    flip(func(size int) int { return size - 1 }),
			"cut":    func(path string, data []byte) error { return os.Truncate(path, int64(len(data)-1)) },
		} {
			dir := t.TempDir()
			a, b := newMachine(t, dir), newMachine(t, dir)
			sessionstest.Create(t, a.Store, "fix", writes("f", 10_000))
			a.snapshot("fix", fixtureMemory)
			a.pushMemory("fix")
			path := glob(t, dir, pattern)[0]
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, damage(path, data))

			if _, err = b.tryPull("fix"); strings.Contains(pattern, "memory") {
				require.NoError(t, err)
				_, err = b.memory("fix")
				require.Equal(t, sessions.SnapshotRemote, b.at("fix").Step.Snapshot)
			} else {
				packs, _ := filepath.Glob(filepath.Join(b.Dir(), "packs/*/*"))
				require.Empty(t, packs, "nothing may be stored")
			}
			require.ErrorIs(t, err, object.ErrDamaged, "%s %s", pattern, how)
			require.ErrorContains(t, err, filepath.Base(path))
			b.requireSound()

			require.NoError(t, os.Remove(path))
			a.pushMemory("fix")
			b.pull("fix")
			b.requireMemory("fix", fixtureMemory)
		}
	}
}

func TestAWinnerThatDiedIsFinishedByTheNextPush(t *testing.T) {
	dir := t.TempDir()
	a, b := newMachine(t, dir), newMachine(t, dir)
	winner := sessionstest.Create(t, a.Store, "fix", writes("a", 10))
	a.push("fix")
	require.NoError(t, os.Remove(glob(t, dir, "sessions/fix@start-*")[0]))
	sessionstest.Create(t, b.Store, "fix", writes("b", 10))
	_, err := b.tryPush("fix")
	require.ErrorIs(t, err, sessions.ErrConflict)
	require.Equal(t, []string{winner.Head}, headsOf(b.pull("fix")))
}

func TestADirectoryIsNotTrusted(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	m := newMachine(t, dir)
	sessionstest.Create(t, m.Store, "fix")
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "packs")))
	_, err := m.tryPush("fix")
	require.ErrorContains(t, err, "escapes")
	written, _ := os.ReadDir(outside)
	require.Empty(t, written)

	marker := filepath.Join(dir, "stepwind-remote")
	require.NoError(t, os.WriteFile(marker, []byte("stepwind remote 3\n"), 0o600))
	_, err = m.tryPush("fix")
	require.ErrorContains(t, err, "upgrade Stepwind")
	require.NoError(t, os.Remove(marker))
	require.NoError(t, syscall.Mkfifo(marker, 0o600))
	_, err = m.tryPull("fix")
	require.ErrorContains(t, err, "not a regular file")
}
