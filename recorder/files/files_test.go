package files_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

func viewOf(t *testing.T, step sessionstest.Step) *files.View {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", step)
	at, err := sessions.Resolve(s, "a")
	require.NoError(t, err)
	view, err := files.Open(s, nil, at)
	require.NoError(t, err)
	return view
}

func symlink(target string) tree.File { return tree.File{Kind: tree.Symlink, Target: target} }

func TestSymlinksStayInTheView(t *testing.T) {
	view := viewOf(t, sessionstest.Step{
		Write: map[string]string{"/data/in/f": "x"},
		Files: map[string]tree.File{
			"/workspace/up": symlink("../../../data/in"), "/workspace/host": symlink("/etc/passwd"), "/workspace/loop": symlink("loop"),
		},
	})
	entry, err := view.Stat("up/../in/f")
	require.NoError(t, err)
	require.Equal(t, "/data/in/f", entry.Path)

	for path, want := range map[string]string{"host": "not among the recorded files", "loop": "too many symlinks", "up/f/more": "not a directory"} {
		_, err := view.Stat(path)
		require.ErrorContains(t, err, want)
	}
}

func TestExportWritesOnlyInsideItsDirectory(t *testing.T) {
	outside, out := t.TempDir(), t.TempDir()
	view := viewOf(t, sessionstest.Step{
		Write: map[string]string{"/workspace/sub/f": "guest"},
		Files: map[string]tree.File{
			"/workspace/link":   symlink(outside),
			"/workspace/setuid": {Kind: tree.Regular, Mode: 0o4755},
			"/workspace/sparse": {Kind: tree.Regular, Mode: 0o644, Content: blob.Blob{Size: 1 << 36}},
			"/workspace/socket": {Kind: tree.Socket},
		},
	})
	require.NoError(t, os.Symlink(outside, filepath.Join(out, "sub")))
	_, err := view.Export(t.Context(), ".", out, false)
	require.ErrorContains(t, err, "already exists")
	require.NoFileExists(t, filepath.Join(out, "setuid"), "a refusal writes nothing")

	done, err := view.Export(t.Context(), ".", out, true)
	require.NoError(t, err)
	require.Equal(t, []string{"/workspace/socket"}, done.Skipped)
	require.FileExists(t, filepath.Join(out, "sub", "f"))
	require.NoFileExists(t, filepath.Join(outside, "f"))
	info, err := os.Stat(filepath.Join(out, "setuid"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o755), info.Mode())
}

func TestFilesReportedBelowASymlinkLeadNowhere(t *testing.T) {
	s := sessionstest.Open(t)
	batch := s.Batch()
	defer batch.Close()
	// The image has a link to its own directory, and the guest reports a file below that with no directory for it.
	loop, dir := symlink("."), tree.File{Kind: tree.Dir, Mode: 0o755}
	early, err := tree.Apply(batch, object.ID{}, []tree.Entry{{Path: "/d", File: dir}, {Path: "/d/loop/f", File: tree.File{Kind: tree.Regular}}})
	require.NoError(t, err)
	late, err := tree.Apply(batch, early, []tree.Entry{{Path: "/d/loop", Original: &loop}})
	require.NoError(t, err)
	require.NoError(t, batch.Commit(func(*store.Tx) error { return nil }))
	with := func(root object.ID) sessionstest.Step {
		return sessionstest.Step{Edit: func(r *sessions.Record) { r.Tree = root }}
	}
	sessionstest.Create(t, s, "a", with(early), with(late))
	at, err := sessions.Resolve(s, "a@1")
	require.NoError(t, err)
	view, err := files.Open(s, nil, at)
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second) // so that a loop fails the test and no more
	defer cancel()
	done, err := view.Export(ctx, "/d", t.TempDir(), false)
	require.NoError(t, err)
	require.Equal(t, 1, done.Files)
}

func TestHolesAndHardLinksAreNotMultiplied(t *testing.T) {
	linked := tree.File{Kind: tree.Regular, Mode: 0o644, Link: 7, Content: blob.Blob{Size: 3 << 30}}
	view, out := viewOf(t, sessionstest.Step{Files: map[string]tree.File{"/workspace/a": linked, "/workspace/sub/b": linked}}), t.TempDir()
	_, err := view.Export(t.Context(), ".", out, false)
	require.NoError(t, err)
	a, errA := os.Stat(filepath.Join(out, "a"))
	b, errB := os.Stat(filepath.Join(out, "sub", "b"))
	require.NoError(t, errors.Join(errA, errB))
	require.True(t, os.SameFile(a, b))

	top, err := view.Stat(".")
	require.NoError(t, err)
	require.ErrorIs(t, view.Archive(t.Context(), io.Discard, top), sessions.ErrInvalid)
}

// failing stands for a store in which one object is damaged.
type failing struct {
	sessions.Reader
	damaged object.ID
}

func (f failing) Get(id object.ID) ([]byte, error) {
	if id == f.damaged {
		return nil, object.ErrDamaged
	}
	return f.Reader.Get(id)
}

func TestAFailedExportLeavesNoPartOfAFile(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", sessionstest.Step{Write: map[string]string{"/workspace/f": strings.Repeat("x", blob.BlockSize) + "end"}})
	at, err := sessions.Resolve(s, "a")
	require.NoError(t, err)
	view, err := files.Open(failing{s, object.Sum([]byte("end"))}, nil, at)
	require.NoError(t, err)
	out := t.TempDir()
	export := func() []os.DirEntry {
		_, err := view.Export(t.Context(), "/workspace", out, true)
		require.ErrorIs(t, err, object.ErrDamaged)
		left, err := os.ReadDir(out)
		require.NoError(t, err)
		return left
	}
	require.Empty(t, export())
	require.NoError(t, os.WriteFile(filepath.Join(out, "f"), []byte("good"), 0o644))
	require.Len(t, export(), 1)
	kept, err := os.ReadFile(filepath.Join(out, "f"))
	require.NoError(t, err)
	require.Equal(t, "good", string(kept))
}
