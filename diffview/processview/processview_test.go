package processview

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
)

func TestOnlyTheWayToAFailureIsOpen(t *testing.T) {
	var trace sessions.Trace
	add := func(pid, parent, code int, args ...string) {
		trace.Commands = append(trace.Commands, sessions.Command{PID: pid, Parent: parent, ExitCode: &code, Args: args})
	}
	add(2, 1, 0, "configure")
	add(3, 2, 1, "cc", "probe.c")
	add(4, 1, 2, "make")
	for pid := 10; pid < 30; pid++ {
		add(pid, 4, map[bool]int{true: 1}[pid == 20], "cc")
	}
	add(40, 20, 1, "as", "a b\x1b")
	add(41, 41, 0, "loop")

	rows, folded := Rows(trace, false)
	var lines []string
	for _, row := range rows {
		if lines = append(lines, row.Rails+row.Command); row.Command == "" {
			lines[len(lines)-1] += row.Remark
		}
	}
	require.True(t, folded)
	require.Equal(t, []string{
		"configure", "make", "├─ cc", "├─ cc", "├─ cc", "│  … 7 more", "├─ cc", `│  ╰─ as 'a b\x1b'`, "│  … 6 more", "├─ cc", "├─ cc", "╰─ cc", "loop",
	}, lines)
	require.Contains(t, rows[0].Remark, "▸ 1 more")

	rows, folded = Rows(trace, true)
	require.False(t, folded)
	require.Len(t, rows, len(trace.Commands))
}
