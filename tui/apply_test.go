package tui

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

func TestApplyShowsTheDiffBeforeItWrites(t *testing.T) {
	s, dir := sessionstest.Open(t), t.TempDir()
	sessionstest.Create(t, s, "fix", sessionstest.Step{Write: map[string]string{"/workspace/new.txt": "from the session\n", "/workspace/both.txt": "theirs\n"}})
	require.NoError(t, s.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails("fix", func(d *sessions.Details) { d.Source = &sessions.Source{Dir: dir} })
		return err
	}))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "both.txt"), []byte("ours\n"), 0o644))
	options := Options{Reader: s, Refs: []string{"fix"}, ApplyStore: s.Dir()}

	u := start(t, options, 120, 30).press("U").sees("1 conflict", "another file of this name was made here", "theirs")
	u.press("j").sees("from the session").press("a").sees("apply with markers").press("n")
	require.NoFileExists(t, filepath.Join(dir, "new.txt"))
	u.press("a y").sees("Applied fix@1")
	require.FileExists(t, filepath.Join(dir, "new.txt"))
	u.press("esc U").sees("Nothing to apply")

	options.Remote = true
	start(t, options, 120, 30).press("U").sees("The folder to merge its changes into").misses(dir)
}
