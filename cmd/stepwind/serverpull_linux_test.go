package main

import (
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

// serveTo starts a server, and returns what it printed and a client with each token.
func serveTo(t *testing.T, host cli, flags ...string) (serving object, laptop, viewer cli) {
	serving, _ = background(t, host.command(append([]string{"serve", "--json", "--listen", "0"}, flags...)...))
	laptop = host.with("STEPWIND_HOME="+filepath.Join(t.TempDir(), "none"), "STEPWIND_SERVER="+serving["url"].(string), "STEPWIND_TOKEN_FILE="+serving["token_file"].(string))
	return serving, laptop, laptop.with("STEPWIND_TOKEN_FILE=" + serving["read_token_file"].(string))
}

func TestPullingThroughAServer(t *testing.T) {
	author, host, runs := newCLI(t), newCLI(t), filepath.Join(t.TempDir(), "runs")
	serving, laptop, viewer := serveTo(t, host, "--metrics-listen", "0")
	pull := func(args ...string) []any {
		t.Helper()
		pulled := decode[[]api.ImportedSession](t, laptop.ok(append([]string{"pull", "--json", runs}, args...)...))
		require.Len(t, pulled, 1)
		return []any{pulled[0].Name, pulled[0].Existed, pulled[0].StepsAdded}
	}
	author.ok("new", "a", "--backend", "gvisor")
	author.ok("exec", "a", "--", "x=remembered; echo one > f")
	author.ok("push", runs, "a", "--with-memory")

	require.Contains(t, viewer.try("pull", runs, "a").stderr, "this token is read-only")
	require.Contains(t, laptop.try("pull", runs, "a", "--trust").stderr, "--trust needs --with-memory")
	require.Contains(t, laptop.try("pull", runs, "nobody").stderr, `no session named "nobody"`)
	require.Equal(t, []any{"a", false, 1}, pull("a"))
	require.Equal(t, []any{"a", true, 0}, pull("a"))
	require.Contains(t, laptop.try("pull", runs, "a").stderr, "only with --with-memory")
	require.Equal(t, "files", decode[object](t, host.ok("show", "a", "--json"))["snapshot"], "the server is not told where the remote is")
	require.Equal(t, []any{"a", true, 0}, pull("a", "--with-memory"))
	require.Contains(t, laptop.try("branch", "a", "untrusted").stderr, "--trust")

	laptop.ok("restore", "a@1", "--trust") // so that a has a machine to stop
	author.ok("exec", "a", "--", "echo two > f")
	author.ok("push", runs, "a", "--with-memory")
	require.Equal(t, []any{"a", true, 1}, pull("a", "--with-memory", "--trust"))
	require.Equal(t, "remembered\ntwo\n", laptop.ok("exec", "a", "--", "echo $x; cat f"))

	author.ok("exec", "a", "--", "echo three > f")
	author.ok("branch", "a@1", "b")
	author.ok("push", runs, "a", "b")
	require.Contains(t, laptop.try("pull", runs, "a").stderr, "your a has steps of its own, so the remote's is a.1")
	require.Equal(t, []any{"a.1", true, 0}, pull("a"))
	require.Equal(t, []any{"mine", false, 1}, pull("b", "--name", "mine"))
	require.Equal(t, new(1), decode[[]api.ImportedSession](t, laptop.ok("pull", runs, "b", "--json"))[0].ForkStep, "it finds the parent that came earlier")

	response, err := http.Get(serving["metrics_url"].(string))
	require.NoError(t, err)
	defer response.Body.Close()
	scraped, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(scraped), "\nstepwind_step_seconds_count 1\n")
}

func TestSpacesThroughAServer(t *testing.T) {
	host := newCLI(t)
	_, laptop, viewer := serveTo(t, host)
	local := localFiles(t, map[string]string{"text": "one\n", "dir/bytes": "\xff\x00", "empty": ""})
	laptop.with("USER=ada").ok("shared", "put", "team", local)
	laptop.ok("shared", "rm", "team", "text")
	for _, args := range [][]string{{"ls"}, {"ls", "team"}, {"ls", "team", "--version", "0"}, {"log", "team", "dir"}, {"cat", "team", "empty"}} {
		args = append([]string{"shared", "--json"}, args...)
		require.Equal(t, host.ok(args...), viewer.ok(args...), args)
	}
	require.Equal(t, "[]\n", viewer.ok("shared", "ls", "team", "--version", "0", "--json"))
	require.Equal(t, "\xff\x00", viewer.ok("shared", "cat", "team", "dir/bytes"))
	file := decode[api.SpaceFile](t, viewer.ok("shared", "cat", "team", "text", "--version", "1", "--json"))
	require.Equal(t, []any{"one\n", "ada", true}, []any{file.Text, file.Author, file.Executable})

	require.Contains(t, viewer.try("shared", "cat", "team", "text").stderr, "team has no file text")
	require.Contains(t, viewer.try("shared", "ls", "team", "--version", "3").stderr, "its latest is 2")
	require.Contains(t, viewer.try("shared", "put", "team", local).stderr, "this token is read-only")
	require.Contains(t, viewer.try("shared", "rm", "team", "/").stderr, "this token is read-only")
	require.Contains(t, laptop.try("shared", "database", "sqlite").stderr, "no client may choose")
}
