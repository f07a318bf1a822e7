package proctree

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWriterIsTheProgramThatRanThen(t *testing.T) {
	var log Log[int]
	shell := log.Writer(5)
	log.Fork(6, 6, 5, "bash", 10)
	redirect := log.Writer(6)
	log.Exec(6, 6, nil, []string{"/bin/sh", "-c", "ls"}, 11)
	log.Exec(6, 6, nil, []string{"ls"}, 12)
	last := log.Writer(6)
	log.Exit(6, 6, "", 2<<8, 13)
	require.Equal(t, Tree{Processes: []Process{
		{PID: 6, Parent: 5, Args: []string{"ls"}, FirstArgs: []string{"/bin/sh", "-c", "ls"}, Started: 10, Ended: 13, Status: 2 << 8},
	}}, log.Take(func(pid int) Writer { return Writer{pid, "bash"} }))
	require.Equal(t, []Writer{{5, "bash"}, {6, "sh"}, {6, "ls"}}, []Writer{*shell, *redirect, *last})
	require.Zero(t, log.Take(nil))
}

func TestLongListsAreCapped(t *testing.T) {
	var log Log[int]
	const count = MaxListed + 10
	for pid := range count {
		log.Fork(pid, pid, 0, "make", 1)
		log.Exec(pid, pid, nil, []string{"cc", strings.Repeat("x", 1000), "-c"}, 2)
		log.Exit(pid, pid, "", pid/(count-1), 3)
	}
	tree := log.Take(nil)
	require.Len(t, tree.Processes[0].Args, 3)
	require.Equal(t, 9, tree.Omitted)
	require.Equal(t, Process{PID: count - 1, Args: []string{"cc"}, Cut: true, Started: 1, Ended: 3, Status: 1}, tree.Processes[MaxListed], "a failure is listed even so")
}
