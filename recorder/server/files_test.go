package server_test

import (
	"archive/tar"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

var quiet api.Listener

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFileSteps(t *testing.T) {
	d, ctx := recordertest.NewDaemon(t), t.Context()
	must(d.New(ctx, api.NewSession{Name: "s", Backend: "gvisor", User: "1000:1000"}, quiet))
	refused := func(why string, step jsonview.Step) {
		t.Helper()
		assert.Equal(t, new(1), step.ExitCode)
		assert.Contains(t, step.Stderr, why)
	}

	long := strings.Repeat("x", 100_000)
	written := must(d.Write(ctx, "s", api.Write{Path: "src/a.txt", Content: "one\n" + long + "\none\nlast"}, quiet))
	assert.Equal(t, "write", written.Kind)
	assert.Equal(t, "/workspace/src/a.txt", written.Trace.FilesCreated[1].Path)
	assert.Equal(t, "1000\n", d.Run("s", "sh", "stat -c %u src/a.txt; chmod 755 src/a.txt; mkfifo pipe").Stdout)

	refused("occurs 2 times", must(d.Edit(ctx, "s", api.Edit{Path: "src/a.txt", Old: "one", New: "1"}, quiet)))
	refused("does not contain", must(d.Edit(ctx, "s", api.Edit{Path: "src/a.txt", Old: "two", New: "2"}, quiet)))
	edited := must(d.Edit(ctx, "s", api.Edit{Path: "src/a.txt", Old: "one", New: "1", All: true}, quiet))
	assert.Equal(t, "edit", edited.Kind)
	assert.Empty(t, edited.Trace.FilesModified[0].NewMode)

	read := must(d.Read(ctx, "s", api.Read{Path: "src/a.txt", Line: 2, Lines: 2}, quiet))
	assert.Equal(t, "read", read.Kind)
	assert.Equal(t, long+"\n1\n", read.Stdout)
	assert.Equal(t, []jsonview.File{{Path: "/workspace/src/a.txt"}}, read.Trace.FilesRead)
	assert.Equal(t, "last", must(d.Read(ctx, "s", api.Read{Path: "src/a.txt", Line: 4}, quiet)).Stdout)
	assert.Equal(t, "pipe\tspecial file\nsrc/\n", must(d.List(ctx, "s", api.List{}, quiet)).Stdout)

	must(d.Write(ctx, "s", api.Write{Path: "src/dos.txt", Content: "a\r\nb\r\n"}, quiet))
	must(d.Edit(ctx, "s", api.Edit{Path: "src/dos.txt", Old: "a\nb", New: "1\n2\n3"}, quiet))
	assert.Equal(t, "1\r\n2\r\n3\r\n", d.Run("s", "sh", "cat src/dos.txt; rm src/dos.txt").Stdout)

	refused("no such file", must(d.Read(ctx, "s", api.Read{Path: "missing"}, quiet)))
	refused("not a regular file", must(d.Read(ctx, "s", api.Read{Path: "pipe"}, quiet)))
	refused("not a directory", must(d.List(ctx, "s", api.List{Path: "pipe"}, quiet)))
	refused("permission denied", must(d.Write(ctx, "s", api.Write{Path: "/etc/mine"}, quiet)))
	_, err := d.Write(ctx, "s", api.Write{}, quiet)
	assert.ErrorIs(t, err, sessions.ErrInvalid)
	_, err = d.Write(ctx, "s", api.Write{Path: "new/"}, quiet)
	require.ErrorContains(t, err, "names a directory")
}

func TestLooking(t *testing.T) {
	d, ctx := recordertest.NewDaemon(t), t.Context()
	d.Start("s", "mkdir d; echo one > 'd/a b'; ln -s /etc d/link", "echo two > 'd/a b'", "true")
	assert.FileExists(t, must(d.Client.Start(ctx)).Socket)
	assert.Equal(t, "s", must(d.Sessions(ctx))[0].Name)
	assert.Equal(t, 3, must(d.Session(ctx, "s")).Steps)
	assert.Len(t, must(d.Log(ctx, "s", api.Range{})).Steps, 3)
	assert.Empty(t, must(d.Log(ctx, "s", api.Range{From: 9})).Steps)
	part := must(d.Log(ctx, "s", api.Range{From: 2, Limit: 1})).Steps
	require.Len(t, part, 1)
	assert.Equal(t, part[0].ID, must(d.Step(ctx, "s@-1", api.Paging{})).ID)
	assert.Equal(t, "one\n", string(must(io.ReadAll(must(d.File(ctx, "s@1", "d/a b"))))))
	assert.Equal(t, "/etc", must(d.Dir(ctx, "s", "d"))[1].Target)
	assert.Contains(t, string(must(d.Diff(ctx, "s@1", api.Diff{To: "s"}))), `"changed":["/workspace/d/a b"]`)

	contents := map[string]string{}
	for archive := tar.NewReader(must(d.Export(ctx, "s", "d"))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		contents[header.Name] = header.Linkname + string(must(io.ReadAll(archive)))
	}
	assert.Equal(t, map[string]string{".": "", "a b": "two\n", "link": "/etc"}, contents)

	_, err := d.File(ctx, "s@0", "d/a b")
	assert.ErrorIs(t, err, sessions.ErrNotFound)
	_, err = d.Log(ctx, "s", api.Range{Limit: -1})
	assert.ErrorIs(t, err, sessions.ErrInvalid)
}
