//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

const (
	usualFiles   = 20_000
	projectFiles = 50_000
)

func onHostImage(b *testing.B, backend vmm.Backend) recorded {
	r := newRecorded(b, backend, workload{image: image.Host, cpus: 2})
	r.request.DiskBytes = 4 << 30
	r.start(r.name, "")
	r.run(nothing)
	return r
}

// writeFiles is a step that writes numbered files, each of a size and with contents of its own.
func writeFiles(from, to, size int) step {
	return sh(`python3 -c "
import os
for i in range(%d, %d):
    if i %% 20 == 0: os.makedirs(f'vendor/p{i // 400}/m{i // 20}')
    with open(f'vendor/p{i // 400}/m{i // 20}/f{i}.py', 'w') as f: f.write((f'value = {i}\n' * 1000)[:%d])"`, from, to, size)
}

// benchmarkRestore changes nothing but the files. The first 20,000 come to 160 MB.
func benchmarkRestore(b *testing.B, backend vmm.Backend) {
	r := onHostImage(b, backend)
	t := newTable(backend.Info().Name + ": many files")
	defer t.Flush()
	write := func() { r.run(sh("echo more >> notes")) }
	steps, restores := measure(20, 0, write), r.restores(10, r.name, false)
	t.times("step, back to back, with no files", steps, "")
	t.times("restore to first output, with no files", restores, "")
	t.figure("host memory for each fork, with no files", termtext.Bytes(r.forkMemory(nothing)), "")

	r.run(writeFiles(0, usualFiles, 8000))
	usual := r.restores(10, r.name, false)
	t.times(fmt.Sprintf("restore with %d files", usualFiles), usual, usual.against(restores, "that with none"))
	t.figure("host memory for each fork, with those 160 MB", termtext.Bytes(r.forkMemory(nothing)), "")
	var emptied samples
	for range 5 {
		require.NoError(b, r.Shutdown(b.Context()))
		require.NoError(b, os.RemoveAll(filepath.Join(r.Store.Dir(), "cache")))
		emptied = append(emptied, r.restores(1, r.name, false)...)
	}
	t.times("the same restore, with a new daemon and no cache", emptied, emptied.against(restores, "that with none"))
	readAll := func() { r.run(sh("cat vendor/p0/*/* | wc -c")) }
	t.figure("reading 400 of the files after a restore", milliseconds(timed(readAll)), "with the restore")

	r.run(writeFiles(usualFiles, 10*usualFiles, 20))
	many := r.restores(10, r.name, false)
	t.times(fmt.Sprintf("restore with %d files", 10*usualFiles), many, many.against(restores, "that with none"))
	after := measure(20, 0, write)
	t.times("step, back to back, with those", after, after.against(steps, "that with none"))
}

// benchmarkProject starts sessions from one large folder.
func benchmarkProject(b *testing.B, backend vmm.Backend) {
	dir := b.TempDir()
	for i := range projectFiles {
		name := filepath.Join(dir, fmt.Sprintf("p%d/m%d/f%d.py", i/400, i/20, i))
		require.NoError(b, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(b, os.WriteFile(name, []byte(strings.Repeat(fmt.Sprintln("value =", i), 100)), 0o644))
	}
	r := onHostImage(b, backend)
	t := newTable(fmt.Sprintf("%s: a project of %d files", backend.Info().Name, projectFiles))
	defer t.Flush()
	empty := r.starts(10)
	t.times("new to first output, with no workspace", empty, "")
	first := samples{timed(func() { r.start("first", dir) })}
	t.times("new --workspace, the first time", first, first.against(empty, "that"))
	var again samples
	for i := range 5 {
		r.name = fmt.Sprint("again", i)
		again = append(again, r.untilOutput(func() string { return r.start(r.name, dir) }))
		r.settle()
	}
	t.times("the same again, to first output", again, again.against(empty, "that with no workspace"))
}

// benchmarkLargeFile changes a little of a large file in each step.
func benchmarkLargeFile(b *testing.B, backend vmm.Backend) {
	r := onHostImage(b, backend)
	t := newTable(backend.Info().Name + ": a file of 1 GiB")
	defer t.Flush()
	r.run(sh("seq 200000000 | head -c 1G > big; seq 1000 > small"))
	timeStep := func(code, file string, middle int) samples {
		return measure(10, think, func() { r.run(sh("file=%s middle=%d; %s", file, middle, code)) })
	}
	for _, change := range [][2]string{
		{"append to it", "echo line >> $file"},
		{"change a row of it", "printf $RANDOM | dd of=$file bs=1 seek=$middle conv=notrunc status=none"},
		{"rename it", "if [ -e $file ]; then mv $file moved; else mv moved $file; fi"},
	} {
		small, big := timeStep(change[1], "small", 2000), timeStep(change[1], "big", 500_000_000)
		t.times(change[0], big, big.against(small, "the "+milliseconds(small.p50())+" that a small file takes"))
	}
}
