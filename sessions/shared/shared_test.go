package shared_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/shared/sharedtest"
)

func TestSpaces(t *testing.T) {
	sharedtest.OnEach(t, func(t *testing.T, location string) {
		// Several connections, as of several hosts, which all find the database empty.
		dir, dbs := t.TempDir(), make([]*shared.DB, 4)
		var opening errgroup.Group
		for i := range dbs {
			opening.Go(func() (err error) {
				if dbs[i], err = shared.Open(t.Context(), dir, location); err == nil {
					t.Cleanup(func() { require.NoError(t, dbs[i].Close()) })
				}
				return err
			})
		}
		require.NoError(t, opening.Wait())
		t.Run("every version is kept", func(t *testing.T) { versionsAreKept(t, dbs[0]) })
		t.Run("a refused update leaves nothing", func(t *testing.T) { refusals(t, dbs[0]) })
		t.Run("stale writes conflict", func(t *testing.T) { conflicts(t, dbs[0], dbs[1]) })
		t.Run("edits of an unseen file never collide", func(t *testing.T) { blindEdits(t, dbs) })
	})
}

func put(t *testing.T, db *shared.DB, space string, files ...shared.File) (shared.Updated, error) {
	return db.Update(t.Context(), space, "test", func(tx *shared.Tx) error { return tx.Put(t.Context(), files...) })
}

func file(name, text string) shared.File { return shared.File{Path: name, Content: []byte(text)} }

func versionsAreKept(t *testing.T, db *shared.DB) {
	for _, change := range []struct {
		files []shared.File
		want  shared.Updated
	}{
		{[]shared.File{file("/a", "\x00\xff"), file("/d/empty", ""), file("/d.b", "b")}, shared.Updated{Version: 1, Changed: 3}},
		{[]shared.File{file("/a", "two"), file("/d/empty", "")}, shared.Updated{Version: 2, Changed: 1}},
		{[]shared.File{file("/a", "two")}, shared.Updated{Version: 2}},
	} {
		updated, err := put(t, db, "kept", change.files...)
		require.NoError(t, err)
		require.Equal(t, change.want, updated)
	}
	_, err := db.Update(t.Context(), "kept", "test", func(tx *shared.Tx) error { return tx.Remove(t.Context(), "/d") })
	require.NoError(t, err)

	space := db.Space("kept")
	first, err := space.Read(t.Context(), "/a", 1)
	require.NoError(t, err)
	require.Equal(t, "\x00\xff", string(first.Content))
	describe := func(files []shared.File, err error) (all []string) {
		require.NoError(t, err)
		for _, f := range files {
			all = append(all, fmt.Sprint(f.Path, "@", f.Version, " ", f.Deleted))
		}
		return all
	}
	require.Equal(t, []string{"/a@2 false", "/d.b@1 false", "/d/empty@1 false"}, describe(space.Files(t.Context(), 2)))
	require.Equal(t, []string{"/a@2 false", "/d.b@1 false"}, describe(space.Files(t.Context(), shared.Latest)))
	require.Equal(t, []string{"/a@2 false", "/d/empty@3 true"}, describe(space.Changes(t.Context(), 1)))
	require.Equal(t, []string{"/d/empty@3 true", "/d/empty@1 false"}, describe(space.History(t.Context(), "/d", 10)))
	spaces, err := db.Spaces(t.Context())
	require.NoError(t, err)
	require.Equal(t, []shared.Summary{{Name: "kept", Version: 3, Files: 2, Size: 4}}, spaces)
}

func refusals(t *testing.T, db *shared.DB) {
	_, err := put(t, db, "strict", file("/d/f", "x"))
	require.NoError(t, err)
	var tooMuch []shared.File
	for i := range shared.MaxSpaceSize / shared.MaxFileSize {
		tooMuch = append(tooMuch, shared.File{Path: fmt.Sprint("/big", i), Content: make([]byte, shared.MaxFileSize)})
	}
	for _, bad := range [][]shared.File{
		{file("/d", "")}, {file("/d/f/g", "")}, {file("/", "")}, {file("/a/../b", "")}, {file("/\xff", "")}, {file("/"+strings.Repeat("n", 256), "")},
		{{Path: "/big", Content: make([]byte, shared.MaxFileSize+1)}}, tooMuch,
	} {
		_, err := put(t, db, "strict", append([]shared.File{file("/good", "x")}, bad...)...)
		require.ErrorIs(t, err, sessions.ErrInvalid, bad[0].Path)
	}
	left, err := db.Space("strict").History(t.Context(), "/", 10)
	require.NoError(t, err)
	require.Len(t, left, 1)
}

func view(db *shared.DB, space string) *shared.View {
	return &shared.View{SharedView: sessions.SharedView{Path: "/m", Space: space}, Objects: object.Map{}, DB: db}
}

func conflicts(t *testing.T, one, other *shared.DB) {
	a, b := view(one, "both"), view(other, "both")
	write := func(v *shared.View, text string) error {
		return v.Write(t.Context(), "someone", shared.Change{Path: "/f", Content: []byte(text)})
	}
	_, err := a.Read(t.Context(), "/f")
	require.ErrorContains(t, err, "/m/f does not exist")
	require.NoError(t, write(b, "b's"))
	require.ErrorIs(t, write(a, "a's"), sessions.ErrConflict, "it had seen that there was no file")
	_, err = a.Refresh(t.Context())
	require.NoError(t, err)
	require.ErrorContains(t, write(a, "a's"), "version 1, by someone", "a fresh copy is not a read")
	text, err := a.Read(t.Context(), "/f")
	require.NoError(t, err)
	require.Equal(t, "b's", string(text))
	require.NoError(t, write(a, "a's"))
	require.NoError(t, write(a, "a's again"))
	require.ErrorIs(t, write(b, "b's again"), sessions.ErrConflict, "what it wrote is what it saw")
}

func blindEdits(t *testing.T, dbs []*shared.DB) {
	_, err := put(t, dbs[0], "tally", file("/f", ""))
	require.NoError(t, err)
	var editing errgroup.Group
	for i := range 40 {
		editing.Go(func() error {
			return view(dbs[i%len(dbs)], "tally").Write(t.Context(), "test", shared.Change{Path: "/f", Edit: func(text []byte) ([]byte, error) { return append(text, 'x'), nil }})
		})
	}
	require.NoError(t, editing.Wait())
	last, err := dbs[0].Space("tally").Read(t.Context(), "/f", shared.Latest)
	require.NoError(t, err)
	require.Equal(t, []int64{41, 40}, []int64{last.Version, last.Size})
}

func TestTooManyFilesAreRefusedAsTheyCome(t *testing.T) {
	var g shared.Gathering
	for i := range shared.MaxFiles {
		require.NoError(t, g.Add(fmt.Sprint("/", i), 0, strings.NewReader("")))
	}
	require.ErrorContains(t, g.Add("/more", 0, strings.NewReader("")), "limit of 10000 files")
}
