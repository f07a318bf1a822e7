package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

const testDockerfile = `ARG BASE=host
FROM ${BASE} AS maker
SHELL ["/bin/bash", "-c"]
RUN <<EOF
mkdir /out; echo {a,b} > /out/made
EOF
FROM host AS unneeded
ONBUILD RUN false
FROM host
ARG WHO=nobody
ENV PLACE=/app GREETING="hi $WHO"
WORKDIR $PLACE
COPY --from=maker /out .
COPY --chown=65534 --chmod=600 *.txt notes/
ADD packed.tgz unpacked
COPY <<EOF inline
"$GREETING"
EOF
USER nobody
RUN ["sh", "-c", "id -un > /tmp/who"]
CMD ["bash"]
`

func TestImageBuild(t *testing.T) {
	c, dir := newCLI(t), t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	build := func() (cached []bool) {
		built := decode[api.Built](t, c.ok("image", "build", dir, "--name", "app", "--build-arg", "WHO=you", "--no-toolchain", "--json"))
		for _, step := range built.Steps {
			cached = append(cached, step.Cached)
		}
		return cached
	}
	write("Dockerfile", strings.ReplaceAll(testDockerfile, "\n", "\r\n"))
	write(".dockerignore", "secret.txt\n")
	write("secret.txt", "")
	write("one.txt", "1\n")
	require.NoError(t, exec.Command("tar", "czf", filepath.Join(dir, "packed.tgz"), "-C", dir, "one.txt").Run())
	require.Equal(t, []bool{false, false, false, false, false, false, false}, build())
	// A later build takes nothing from a branch that has other settings.
	c.ok("branch", "build-app.1", "debugging", "--allow-host", "example.invalid")
	write("one.txt", "2\n")
	require.Equal(t, []bool{true, true, true, false, false, false, false}, build())
	second, err := c.Store.Session("build-app.3")
	require.NoError(t, err)
	require.Empty(t, second.Config.AllowHosts)

	c.ok("new", "work", "--image", "app")
	require.Equal(t, "nobody /app hi you\na b\n2\n1\n\"hi you\"\nnobody\nnotes/one.txt 65534 600\n",
		c.ok("exec", "work", "--", "echo $(id -un) $PWD $GREETING; cat made notes/* unpacked/* inline /tmp/who; stat -c '%n %g %a' notes/*"))
	require.Contains(t, c.ok("image", "list"), "app")

	for dockerfile, want := range map[string]string{
		"FROM app\nRUN cat made >&2; exit 4":                                             "exit code 4 (\"a b\"); `stepwind open build-bad.",
		"FROM host\nCOPY --chmod=000 one.txt /\nRUN stat -c mode=%a /one.txt >&2; false": `("mode=0")`,
		"FROM host\nCOPY --chmod=-1 one.txt /":                                           "not an octal mode",
		"FROM host\nONBUILD RUN true":                                                    "line 2: ONBUILD is not supported",
		"FROM host\nRUN --mount=type=secret true":                                        "RUN --mount is not supported",
		"FROM host\nADD https://example.invalid /":                                       "ADD of a URL",
		"FROM host\nCOPY secret.txt /":                                                   ".dockerignore",
		"FROM host\nFETCH x":                                                             "unknown instruction",
	} {
		write("Dockerfile", dockerfile)
		require.Contains(t, c.try("image", "build", dir, "--name", "bad", "--no-toolchain").stderr, want)
	}
	c.ok("image", "rm", "app")
	require.NotContains(t, c.ok("image", "list"), "app")
}

func TestExecCache(t *testing.T) {
	c := newCLI(t)
	run := func(session string, args ...string) jsonview.Step {
		return decode[jsonview.Step](t, c.try(append([]string{"exec", session, "--json"}, args...)...).stdout)
	}
	c.Start("a")
	const code = "kept=$RANDOM$RANDOM; echo $kept"
	first := run("a", "--cache", "--", code)
	require.False(t, first.Cached)
	require.Equal(t, new(1), run("a", "--cache", "--", "false").ExitCode)

	c.ok("branch", "a@0", "b")
	again := run("b", "--cache", "--", code)
	require.True(t, again.Cached)
	require.Equal(t, []string{first.ID, first.Stdout}, []string{again.ID, again.Stdout})
	require.False(t, run("b", "--cache", "--", "false").Cached, "a failed step is never reused")
	require.Equal(t, first.Stdout, run("b", "--", "echo $kept").Stdout)

	// The steps that a restore sets aside belong to a branch, which must not become its parent's parent.
	c.ok("restore", "a@0")
	require.True(t, run("a", "--cache", "--", code).Cached)
	a, err := c.Store.Session("a")
	require.NoError(t, err)
	require.Empty(t, a.Parent)

	c.ok("branch", "a@0", "other", "--memory", "600M")
	require.False(t, run("other", "--cache", "--", code).Cached, "its sandbox has other settings")
	c.ok("restore", "b@0")
	require.False(t, run("b", "--", code).Cached, "nothing is reused unasked")
	c.ok("rm", "a")
	c.ok("check")
}
