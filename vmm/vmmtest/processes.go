package vmmtest

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/proctree"
)

var processTrials = map[string]func(*testing.T, *Box){
	"the tree and the writers": func(t *testing.T, b *Box) {
		b.Run("echo old > edited; mkdir gone; echo x > gone/file")
		// Each lives for a moment, since a virtual machine may miss the arguments of one that does not.
		b = b.Reopen()
		step := b.Run(`sh -c 'sh -c "sleep 0.1; exit 3" inner; echo > made; kill -9 $$' outer
			echo > own; sed -i s/old/new/ edited; rm -r gone; (exit 4); sleep 600 &`)
		found := map[string]proctree.Process{}
		for _, p := range step.Commands.Processes {
			if p.Forked {
				found["subshell"] = p
			} else if len(p.Args) > 0 {
				found[p.Args[len(p.Args)-1]] = p
			}
		}
		outer, inner := found["outer"], found["inner"]
		require.Equal(t, []string{"sh", "-c", "sleep 0.1; exit 3", "inner"}, inner.Args, "%+v", step.Commands)
		require.Equal(t, []int{outer.PID, inner.PID}, []int{inner.Parent, found["0.1"].Parent})
		require.Equal(t, []int{9, 3 << 8, 4 << 8}, []int{outer.Status, inner.Status, found["subshell"].Status})
		require.Greater(t, inner.Ended, inner.Started)
		require.Equal(t, step.State.Processes[0].PID, found["600"].PID)
		require.Zero(t, found["600"].Ended)

		for name, want := range map[string]proctree.Writer{"made": {PID: outer.PID, Program: "sh"}, "edited": {PID: found["edited"].PID, Program: "sed"}, "gone": {PID: found["gone"].PID, Program: "rm"}} {
			require.Equal(t, want, step.Writers[path.Join("/workspace", name)], name)
		}
		require.Equal(t, outer.Parent, step.Writers["/workspace/own"].PID)
		require.Contains(t, step.Writers["/workspace/own"].Program, "sh")

		step = b.Run(`echo one > log; sh -c 'sleep 0.1; echo two >> log'`)
		if writer, known := step.Writers["/workspace/log"]; known {
			require.Equal(t, step.Commands.Processes[0].PID, writer.PID, "an append is not put down to the shell that made the file")
		}
		require.Empty(t, b.Run(":").Commands.Processes)
	},
}
