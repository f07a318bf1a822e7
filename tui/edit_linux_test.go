package tui

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestRecordingAnEdit(t *testing.T) {
	d, drafts := recordertest.NewDaemon(t), t.TempDir()
	d.Start("a", "echo one >f", "echo "+sessionstest.Token()+" >key", "echo two >f")
	l := usual
	l.env = []string{"VISUAL=echo mine >>", "TMPDIR=" + drafts}
	w := launch(t, d, l, "open", "a").sees("+ two")
	w.types("4e").sees("Write /workspace/f as step 4 of a?").types("y").sees("Recorded the edit as a@4", "+ mine")
	w.types(":1\r").sees("a step 1 of", "+ one").types("e").sees("on a new branch from a@1").types("y").sees("Recorded the edit as a-at1@2")
	require.Equal(t, "one\nmine\n", d.Run("a-at1", "sh", "cat f").Stdout)
	require.Equal(t, "two\nmine\n", d.Run("a", "sh", "cat f").Stdout)

	// Recording the stars would destroy the key, and the user's work is not lost either.
	w.types(":a@2\r").sees("a step 2 of", "4 key").types("e").sees("This file holds a secret", "Your edit is kept").types("\r")
	kept, err := filepath.Glob(filepath.Join(drafts, "stepwind-*", "copy-*"))
	require.NoError(t, err)
	require.Len(t, kept, 1)
	text, err := os.ReadFile(kept[0])
	require.NoError(t, err)
	require.Contains(t, string(text), "mine")
	require.NoError(t, w.types("q").exits())
}

func TestAnEditOutlivesAnEditorThatFails(t *testing.T) {
	d, drafts := recordertest.NewDaemon(t), t.TempDir()
	sessionstest.Create(t, d.Store, "a", step{Command: "make f", Write: write("f", "one\n")})
	l := usual
	l.env = []string{`VISUAL=echo mine >>"$1"; false`, "TMPDIR=" + drafts}
	w := launch(t, d, l, "open", "a").sees("+ one").types("4e").sees("exit status 1", "Your edit is kept").types("\r")
	kept, err := filepath.Glob(filepath.Join(drafts, "stepwind-*", "copy-f"))
	require.NoError(t, err)
	require.Len(t, kept, 1)
	require.NoError(t, w.types("q").exits())
}
