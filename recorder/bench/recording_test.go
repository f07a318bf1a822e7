//go:build linux

package bench

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/firecracker"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/qemu"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const (
	shortSession = 50
	forkCount    = 16
)

// Each of these runs once, whatever b.N is, and prints tables.

func BenchmarkGVisor(b *testing.B) { benchmarkBackend(b, gvisor.Backend{}, false) }
func BenchmarkQEMU(b *testing.B)   { benchmarkBackend(b, qemu.New(qemu.Options{}), vmmtest.Emulated()) }
func BenchmarkFirecracker(b *testing.B) {
	benchmarkBackend(b, firecracker.New(firecracker.Options{}), vmmtest.Emulated())
}

func benchmarkBackend(b *testing.B, backend vmm.Backend, emulated bool) {
	vmmtest.NeedBackend(b, backend)
	if emulated {
		benchmarkWorkload(b, backend, emulatedWorkload(b))
		return
	}
	b.Run("workload", func(b *testing.B) { benchmarkWorkload(b, backend, agentWorkload(b)) })
	b.Run("files", func(b *testing.B) { benchmarkManyFiles(b, backend) })
	b.Run("depth", func(b *testing.B) { benchmarkDepth(b, backend) })
}

func benchmarkWorkload(b *testing.B, backend vmm.Backend, w workload) {
	raw := measureRaw(b, backend, w)
	t := newTable(backend.Info().Name + ": " + w.title)
	defer t.Flush()
	t.times("raw: a small step, not recorded", smallOnes(w, raw.mixed), "")
	t.times("raw: checkpoint", raw.checkpoint, "")
	t.times("raw: restore to first output, before the set-up", raw.earlyRestore, "")
	t.times("raw: restore to first output, at the end", raw.restore, "and "+milliseconds(raw.layOut.p50())+" to lay out files from memory")
	t.times("raw: append and fsync", raw.fsync, "")
	t.times("raw: a full copy of memory and files", raw.fullCopy, termtext.Bytes(raw.fullCopySize))

	r := newRecorded(b, backend, w)
	r.start(r.name, w.project)
	for _, s := range w.setUp {
		r.run(s)
	}
	var delays samples
	for i := range mixedSteps {
		delays = append(delays, measure(1, w.think, func() { r.run(w.mixed(i)) })[0]-raw.mixed[i])
		if i+1 == shortSession {
			stored := r.storedBytes()
			t.figure(fmt.Sprintf("stored by the first %d steps", shortSession), termtext.Bytes(stored),
				fmt.Sprintf("%.3f%% of a copy of all %s of memory and disk per step", 100*float64(stored)/(shortSession*(api.DefaultMemory+api.DefaultDisk)), termtext.Bytes(api.DefaultMemory+api.DefaultDisk)))
		}
	}
	stored := r.storedBytes()
	t.figure("stored by the whole workload", termtext.Bytes(stored), fmt.Sprintf("%.0f times less than a full copy per step", float64(mixedSteps*raw.fullCopySize)/float64(stored)))
	if w.think > 0 {
		t.times("delay added to a small step, after thinking", smallOnes(w, delays), "")
	}

	busy := measure(w.repeats, 0, func() { r.run(nothing) })
	t.times("step, back to back", busy, busy.against(raw.checkpoint, "the raw checkpoint"))
	t.figure("stored by a step that changes nothing", termtext.Bytes((r.storedBytes()-stored)/int64(w.repeats)), "mean; packs and database")
	cold := r.restores(w.repeats/4, r.name, false)
	t.times("restore to first output, cold", cold, cold.against(raw.restore, "the raw restore"))
	t.times("restore to first output, prepared", r.restores(w.repeats/4, r.name, true), "")
	t.figure(fmt.Sprintf("host memory for each of %d forks", forkCount), termtext.Bytes(r.forkMemory()), "")
	measureEarly(r, t, raw, w)
}

// measureEarly is about machines that have yet to be set up.
func measureEarly(r recorded, t table, raw baselines, w workload) {
	var fresh samples
	for range w.repeats / 4 {
		fresh = append(fresh, r.firstOutput(func() string { return r.start("fresh", "") }))
	}
	t.times("new to first output", fresh, fresh.against(raw.earlyRestore, "the raw restore"))
	r.name = r.start("early", "")
	r.run(nothing)
	cold := r.restores(w.repeats/4, r.name, false)
	t.times("restore to first output, cold, before the set-up", cold, cold.against(raw.earlyRestore, "the raw restore"))
}

func smallOnes(w workload, all samples) (s samples) {
	for i, took := range all {
		if w.mixed(i).small {
			s = append(s, took)
		}
	}
	return s
}

// forkMemory returns what the host has less for each fork of the head.
func (r recorded) forkMemory() int64 {
	_, err := r.Stop(r.b.Context(), r.name)
	require.NoError(r.b, err)
	before := hostMemoryInUse(r.b)
	for range forkCount {
		defer r.remove(r.branch(r.name))
	}
	return (hostMemoryInUse(r.b) - before) / forkCount
}
