//go:build linux

package bench

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/firecracker"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/qemu"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const (
	shortSession = 50
	replayedStep = 100
	forkCount    = 16
	delayedSteps = 100
)

// Each of these runs once, whatever b.N is, and prints tables.

func BenchmarkGVisor(b *testing.B) { benchmarkBackend(b, gvisor.Backend{}, false) }
func BenchmarkQEMU(b *testing.B)   { benchmarkBackend(b, qemu.New(qemu.Options{}), vmmtest.Emulated()) }
func BenchmarkFirecracker(b *testing.B) {
	benchmarkBackend(b, firecracker.New(firecracker.Options{}), vmmtest.Emulated())
}

func benchmarkBackend(b *testing.B, backend vmm.Backend, emulated bool) {
	vmmtest.NeedBackend(b, backend)
	load, quick := agentWorkload, installedWorkload
	if emulated {
		load, quick = emulatedWorkload, emulatedWorkload
	}
	b.Run("steps", func(b *testing.B) { benchmarkSteps(b, backend, quick(b)) })
	b.Run("workload", func(b *testing.B) { benchmarkWorkload(b, backend, load(b)) })
	if emulated {
		b.Run("processes", func(b *testing.B) { benchmarkProcesses(b, backend, vmmtest.SmallImage(b), 1, 1000) })
		return
	}
	b.Run("delay", func(b *testing.B) { benchmarkDelay(b, backend, quick(b)) })
	b.Run("restore", func(b *testing.B) { benchmarkRestore(b, backend) })
	b.Run("project", func(b *testing.B) { benchmarkProject(b, backend) })
	b.Run("large", func(b *testing.B) { benchmarkLargeFile(b, backend) })
	b.Run("processes", func(b *testing.B) { benchmarkProcesses(b, backend, image.Host, 2, 10_000) })
	b.Run("depth", func(b *testing.B) { benchmarkDepth(b, backend) })
	b.Run("agent", func(b *testing.B) { benchmarkAgents(b, backend) })
}

// benchmarkSteps times single operations, before and after the workload's set-up.
func benchmarkSteps(b *testing.B, backend vmm.Backend, w workload) {
	raw := measureRawOperations(b, backend, w)
	t := newTable(backend.Info().Name + ": steps and restores; " + w.title)
	defer t.Flush()
	t.times("raw: checkpoint", raw.checkpoint, "")
	t.times("raw: a command that does nothing, after that", raw.command, "")
	t.times("raw: capture", raw.capture, "")
	t.times("raw: those three", raw.step, raw.step.against(raw.checkpoint, "the checkpoint"))
	t.times("raw: restore to first output, before the set-up", raw.earlyRestore, "")
	t.times("raw: boot to first output", raw.boot, raw.boot.against(raw.earlyRestore, "that"))
	t.times("raw: restore to first output, after the set-up", raw.restore, "less "+milliseconds(raw.layOut.p50())+" to hand over the files")

	r := newRecorded(b, backend, w)
	r.setUp(w)
	for range 3 { // which start the shell, and let the set-up's memory settle
		r.run(nothing)
	}
	stored := r.storedBytes()
	busy := measure(w.repeats, 0, func() { r.run(nothing) })
	t.times("step, back to back", busy, busy.against(raw.checkpoint, "the raw checkpoint"))
	t.figure("stored by a step that changes nothing", termtext.Bytes((r.storedBytes()-stored)/int64(w.repeats)), "mean; packs and database")
	cold := r.restores(w.repeats/4, r.name, false)
	t.times("restore to first output, cold", cold, cold.against(raw.restore, "the raw restore"))
	t.times("restore to first output, prepared", r.restores(w.repeats/4, r.name, true), "")
	t.figure(fmt.Sprintf("host memory for each of %d forks", forkCount), termtext.Bytes(r.forkMemory(nothing)), "")
	fresh := r.starts(w.repeats / 4)
	t.times("new to first output", fresh, fresh.against(raw.earlyRestore, "the raw restore"))
}

// benchmarkWorkload runs the same steps unrecorded and recorded, for their bytes and for the way back to one.
func benchmarkWorkload(b *testing.B, backend vmm.Backend, w workload) {
	t := newTable(backend.Info().Name + ": 200 steps; " + w.title)
	defer t.Flush()
	box := bootRaw(b, backend, w)
	replay := timed(func() { box.setUp(w) })
	var fullCopy int64 // the mixed steps only add to it
	start := box.point()
	copies := measure(3, 0, func() { fullCopy = copyWhole(b, start) })
	for i := range replayedStep {
		replay += timed(func() { box.run(w.mixed(i)) })
	}
	box.Close()
	t.times("raw: a full copy of memory and files", copies, termtext.Bytes(fullCopy))
	t.figure(fmt.Sprint("without Stepwind: replay to step ", replayedStep), milliseconds(replay), "with the set-up")

	r := newRecorded(b, backend, w)
	r.setUp(w)
	for i := range mixedSteps {
		if r.run(w.mixed(i)); i+1 == shortSession {
			stored := r.storedBytes()
			t.figure(fmt.Sprintf("stored by the first %d steps", shortSession), termtext.Bytes(stored),
				fmt.Sprintf("%.3f%% of a copy of all %s of memory and disk per step", 100*float64(stored)/(shortSession*(api.DefaultMemory+api.DefaultDisk)), termtext.Bytes(api.DefaultMemory+api.DefaultDisk)))
		}
	}
	stored := r.storedBytes()
	t.figure("stored by the whole workload", termtext.Bytes(stored), fmt.Sprintf("%.0f times less than a full copy per step", float64(mixedSteps*fullCopy)/float64(stored)))
	t.times(fmt.Sprint("restore to first output at step ", replayedStep), r.restores(w.repeats/4, fmt.Sprint(r.name, "@", len(w.setUp)+replayedStep), false), "")
}

// benchmarkDelay runs the workload's small steps unrecorded and recorded, each after the agent has thought.
func benchmarkDelay(b *testing.B, backend vmm.Backend, w workload) {
	timeSmallSteps := func(run func(step)) (s samples) {
		for i := 0; len(s) < delayedSteps; i++ {
			if next := w.mixed(i); next.small {
				s = append(s, measure(1, think, func() { run(next) })...)
			}
		}
		return s
	}
	t := newTable(fmt.Sprintf("%s: %d small steps; %s", backend.Info().Name, delayedSteps, w.title))
	defer t.Flush()
	box := bootRaw(b, backend, w)
	box.setUp(w)
	raw := timeSmallSteps(box.run)
	box.Close()
	t.times("raw: a small step, not recorded", raw, "")
	t.times("raw: append and fsync", measureFsync(b), "")

	r := newRecorded(b, backend, w)
	r.setUp(w)
	r.settle()
	delays := timeSmallSteps(r.run)
	t.times("the same step, recorded", delays, "")
	for i := range delays {
		delays[i] -= raw[i]
	}
	t.times("delay added to it", delays, fmt.Sprintf("p99 is %.1f times p50", float64(delays.percentile(99))/float64(delays.p50())))
	t.times("without Stepwind: git commit of the workspace", r.gitCommits(w.repeats/4), "on the host, after a one-line edit")
}

// gitCommits times commits of a copy of the head's workspace.
func (r recorded) gitCommits(count int) samples {
	dir := r.b.TempDir()
	r.cli("export", r.name, "/workspace", dir)
	shell := func(script string) {
		command := exec.Command("sh", "-ec", script)
		command.Dir = dir
		output, err := command.CombinedOutput()
		require.NoError(r.b, err, "%s", output)
	}
	const commit = "echo edit >> NOTES.md; git add -A; git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm step"
	shell("git init -q; " + commit)
	return measure(count, 0, func() { shell(commit) })
}

// forkMemory returns what the host has less for each fork of the head, once that has run a step.
func (r recorded) forkMemory(s step) int64 {
	_, err := r.Stop(r.b.Context(), r.name)
	require.NoError(r.b, err)
	before := hostMemoryInUse(r.b)
	for range forkCount {
		fork := r
		fork.name = r.branch(r.name)
		defer r.remove(fork.name)
		fork.run(s)
		fork.settle()
	}
	return (hostMemoryInUse(r.b) - before) / forkCount
}
