package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestTheProcessTree(t *testing.T) {
	c := newCLI(t)
	c = c.with("STEPWIND_HOME="+c.Store.Dir(), "PHRASE=open  sesame\tplease")
	c.ok("new", "s", "--backend", "gvisor", "--no-toolchain", "--secret", "PHRASE", "--env", "TOKEN="+sessionstest.Token())
	c.ok("exec", "s", "--", `printf '%s\n' 'echo one > out' 'sed -i s/one/two/ out' '/usr/bin/test "a b" $PHRASE "$PHRASE" "c d" $TOKEN 2>&-' 'ls no-such-$((6*7))' 'exit 1' > build.sh`)
	require.Equal(t, 1, c.try("exec", "s", "--", "sh -c '/bin/true hidden; :'; sh build.sh").code)

	text := c.ok("show", "s", "--json")
	require.NotContains(t, text, "sesame")
	require.NotContains(t, text, sessionstest.Token())
	trace := decode[jsonview.Step](t, text).Trace
	find := func(program string) jsonview.Command {
		return trace.Commands[slices.IndexFunc(trace.Commands, func(c jsonview.Command) bool { return c.Argv[0] == program })]
	}
	require.Len(t, trace.Commands, 6)
	require.Equal(t, []string{"ls", "no-such-42"}, find("ls").Argv)
	require.Equal(t, []string{"a b", "[secret:PHRASE]", "[secret:PHRASE]", "c d"}, find("/usr/bin/test").Argv[1:5])
	require.Equal(t, new(2), find("ls").ExitCode)
	require.Equal(t, find("sed").PID, trace.FilesCreated[0].PID)

	shown := c.ok("show", "s")
	require.Regexp(t, `╰─ ls no-such-42 +pid \d+, exit 2`, shown)
	require.Regexp(t, `▸ 1 more`, shown)
	require.Contains(t, c.ok("show", "s", "--processes"), "╰─ /bin/true hidden")
	require.Contains(t, c.ok("history", "s", "out"), "by sed (pid ")
	require.Regexp(t, `sed +1  two`, c.ok("blame", "s", "out"))
	require.Contains(t, c.ok("search", "no-such-42", "--in", "process"), "s@2")

	paged := decode[jsonview.Step](t, c.ok("show", "s", "--json", "--limit", "4")).Trace
	require.Equal(t, []int{4, 6, 4}, []int{len(paged.Commands), paged.Totals.Commands, paged.NextOffset})
	require.Empty(t, decode[jsonview.Step](t, c.ok("show", "s@1", "--json")).Trace.Commands, "the shell itself is no process of a step")
}
