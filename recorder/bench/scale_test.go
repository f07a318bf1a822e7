//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const (
	shallow, deep = 10, 2000
	logicalBytes  = 100e9
	listedSteps   = 1000
	manySteps     = 100_000
)

// withPandas starts a session that has loaded the host's pandas, and so has no files of its own.
func withPandas(b *testing.B, backend vmm.Backend) recorded {
	if exec.Command("/usr/bin/python3", "-c", "import pandas").Run() != nil {
		b.Skip("/usr/bin/python3 has no pandas")
	}
	r := newRecorded(b, backend, workload{image: image.Host, cpus: 2})
	r.start(r.name, "")
	r.run(python("import pandas"))
	r.run(nothing)
	return r
}

func benchmarkDepth(b *testing.B, backend vmm.Backend) {
	r := withPandas(b, backend)
	t := newTable(backend.Info().Name + ": a long session")
	defer t.Flush()
	r.settle()
	size := r.memoryInUse(r.head().Step.ID)
	steps := max(deep, logicalBytes/size+1)
	for i := range steps {
		if r.run(nothing); i == listedSteps {
			r.settle()
			t.times(fmt.Sprintf("snapshot list at %d steps", listedSteps), measure(3, 0, func() { r.cli("snapshot", "list") }), "")
		}
	}
	var early, late samples
	for range 10 { // in turn, so that both meet the same load on the host
		early = append(early, r.restores(1, fmt.Sprint(r.name, "@", shallow), false)...)
		late = append(late, r.restores(1, fmt.Sprint(r.name, "@", deep), false)...)
	}
	t.times(fmt.Sprint("restore at step ", shallow), early, "")
	t.times(fmt.Sprint("restore at step ", deep), late, late.against(early, "that"))
	status, err := r.Status(b.Context())
	require.NoError(b, err)
	t.figure("the daemon's peak memory", termtext.Bytes(procBytes(b, fmt.Sprintf("/proc/%d/status", status.PID), "VmHWM")),
		fmt.Sprintf("with %.0f GB of snapshots in %s", float64(steps*size)/1e9, termtext.Bytes(r.storedBytes())))
}

// BenchmarkLooking times whole commands. Half of the store's steps are in one session, and the rest in sessions of 100.
func BenchmarkLooking(b *testing.B) {
	s := sessionstest.Open(b)
	made := 0
	steps := func(count int) (steps []sessionstest.Step) {
		for range count {
			made++
			text := fmt.Sprintln("step", made)
			steps = append(steps, sessionstest.Step{Command: "edit " + text, Stdout: text, Write: map[string]string{fmt.Sprint("/workspace/f", made%50): text}})
		}
		return steps
	}
	sessionstest.Create(b, s, "long", steps(manySteps/2)...)
	for i := 0; made < manySteps; i++ {
		sessionstest.Create(b, s, fmt.Sprint("run", i), steps(100)...)
	}
	t := newTable(fmt.Sprintf("a store of %d steps", manySteps))
	defer t.Flush()
	for _, args := range [][]string{{"log", "run250"}, {"cat", "long@25000", "/workspace/f7"}, {"show", "long"}} {
		t.times(fmt.Sprint("stepwind ", args), measure(40, 0, func() {
			output, err := exec.Command(filepath.Join(vmmtest.Programs(b), "stepwind"), append(args, "--store", s.Dir())...).CombinedOutput()
			require.NoError(b, err, "%s", output)
			require.Contains(b, string(output), "step")
		}), "")
	}
}

// hostMemoryInUse leaves out caches that the kernel can drop.
func hostMemoryInUse(b *testing.B) (total int64) {
	time.Sleep(2 * time.Second) // for machines that have just ended or started
	for _, field := range []string{"AnonPages", "Shmem", "SUnreclaim", "PageTables", "KernelStack"} {
		total += procBytes(b, "/proc/meminfo", field)
	}
	return total
}

func procBytes(b *testing.B, path, field string) int64 {
	text, err := os.ReadFile(path)
	require.NoError(b, err)
	match := regexp.MustCompile(`(?m)^` + field + `:\s+(\d+) kB`).FindSubmatch(text)
	require.NotNil(b, match, "%s has no %s", path, field)
	kilobytes, err := strconv.ParseInt(string(match[1]), 10, 64)
	require.NoError(b, err)
	return kilobytes << 10
}
