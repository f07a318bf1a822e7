//go:build linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// benchmarkProcesses times a build with and without its process tree, up to the end of its capture. Its processes
// do next to nothing, which is the worst case. Two machines take turns at it, so that both meet the same load on the host.
func benchmarkProcesses(b *testing.B, backend vmm.Backend, imageName string, cpus, count int) {
	const turns = 100
	img, err := image.NewCache(b.TempDir()).Resolve(b.Context(), imageName, nil)
	require.NoError(b, err)
	spec := vmm.Spec{Image: img, CPUs: cpus, Memory: api.DefaultMemory, Disk: api.DefaultDisk}
	traced := rawBox{vmmtest.Suite{Backend: backend, Spec: spec}.Boot(b), b}
	spec.NoProcessTree = true
	plain := rawBox{vmmtest.Suite{Backend: backend, Spec: spec}.Boot(b), b}

	boxes := []rawBox{plain, traced}
	var took [2]time.Duration
	var steps [2]vmmtest.Step
	for _, box := range boxes {
		box.Run("echo 'int x;' > source.c; cp source.c first.o")
	}
	for turn := range turns {
		for _, i := range []int{turn % 2, 1 - turn%2} {
			took[i] += timed(func() {
				boxes[i].run(sh(`n=0; while [ $((n += 1)) -le %d ]; do cp source.c %d-$n.o; done`, count/turns, turn))
			})
		}
	}
	for i, box := range boxes {
		took[i] += timed(func() { box.Checkpoint(&steps[i]) })
	}
	require.Nil(b, steps[0].Commands)
	require.Len(b, steps[1].Commands.Processes, count)
	unseen := 0
	for _, process := range steps[1].Commands.Processes {
		if process.Cut {
			unseen++
		}
	}
	t := newTable(backend.Info().Name + ": the process tree")
	defer t.Flush()
	t.figure(fmt.Sprintf("a build of %d processes, without it", count), milliseconds(took[0]), "")
	t.figure("the same with it", milliseconds(took[1]), fmt.Sprintf("%.3f times that; the arguments of %d were missed", float64(took[1])/float64(took[0]), unseen))
}
