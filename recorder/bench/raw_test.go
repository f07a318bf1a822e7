//go:build linux

package bench

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// baselines are the costs of the runtime alone, with no store and no daemon.
type baselines struct {
	// A command that does nothing, a capture and a checkpoint are the parts of a step, and step has their sums.
	command, capture, checkpoint, step samples
	// restore is of the machine after the workload's set-up, and earlyRestore before it.
	restore, earlyRestore, layOut samples
	// boot is of a new machine, up to its first output.
	boot samples
}

type rawBox struct {
	*vmmtest.Box
	b *testing.B
}

func (r rawBox) run(s step) {
	done := r.Exec(guest.Command{Lang: s.lang, Code: s.code})
	require.Zero(r.b, done.ExitCode, "%s\n%s%s", s.code, done.Stdout, done.Stderr)
}

func (r rawBox) point() vmmtest.Point { return r.Run(":").Point }

func bootRaw(b *testing.B, backend vmm.Backend, w workload) rawBox {
	img, err := image.NewCache(b.TempDir()).Resolve(b.Context(), w.image, nil)
	require.NoError(b, err)
	spec := vmm.Spec{Image: img, CPUs: w.cpus, Memory: api.DefaultMemory, Disk: api.DefaultDisk}
	return rawBox{vmmtest.Suite{Backend: backend, Spec: spec}.Boot(b), b}
}

func (r rawBox) setUp(w workload) {
	_, err := r.Guest().Extract(r.b.Context(), guest.Extraction{Path: "/workspace"}, archive(r.b, w.project))
	require.NoError(r.b, err)
	for _, s := range w.setUp {
		r.run(s)
	}
}

func measureRawOperations(b *testing.B, backend vmm.Backend, w workload) (raw baselines) {
	timer := &layOutTimer{Backend: backend}
	box := bootRaw(b, timer, w)
	early := box.point()
	raw.earlyRestore, _ = timer.restores(b, early, w.repeats/4)
	for range w.repeats / 4 {
		fresh := rawBox{b: b}
		raw.boot = append(raw.boot, timed(func() {
			fresh.Box = early.BootFiles(b)
			fresh.run(sh("echo up"))
		}))
		fresh.Close()
	}
	box.setUp(w)
	end := box.point()
	for range w.repeats {
		var snapshot *vmm.Snapshot
		var err error
		command := timed(func() { box.run(nothing) })
		capture := timed(func() { _, err = box.Capture(b.Context(), func(layer.Entry, layer.Content) error { return nil }) })
		require.NoError(b, err)
		checkpoint := timed(func() { snapshot, err = box.Save(b.Context(), false) })
		require.NoError(b, err)
		snapshot.Release()
		raw.command, raw.capture, raw.checkpoint = append(raw.command, command), append(raw.capture, capture), append(raw.checkpoint, checkpoint)
		raw.step = append(raw.step, command+capture+checkpoint)
	}
	box.Close()
	raw.restore, raw.layOut = timer.restores(b, end, w.repeats/4)
	return raw
}

func archive(b *testing.B, dir string) *bytes.Reader {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	require.NoError(b, errors.Join(w.WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeDir, Mode: 0o755}), w.AddFS(os.DirFS(dir)), w.Close()))
	return bytes.NewReader(data.Bytes())
}

func copyWhole(b *testing.B, point vmmtest.Point) int64 {
	file, err := os.Create(filepath.Join(b.TempDir(), "copy"))
	require.NoError(b, err)
	w := bufio.NewWriterSize(file, 1<<20)
	size, err := point.WriteTo(w)
	require.NoError(b, errors.Join(err, w.Flush(), file.Sync(), file.Close(), os.Remove(file.Name())))
	return size
}

func measureFsync(b *testing.B) samples {
	file, err := os.Create(filepath.Join(b.TempDir(), "synced"))
	require.NoError(b, err)
	defer file.Close()
	return measure(10, think, func() {
		_, err := file.Write(make([]byte, 4096))
		require.NoError(b, errors.Join(err, file.Sync()))
	})
}

// layOutTimer separates the runtime's own restore from laying out files, which a runtime expects to find in place.
type layOutTimer struct {
	vmm.Backend
	spent time.Duration
}

func (l *layOutTimer) Restore(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	l.spent = 0
	return l.Backend.Restore(ctx, spec, func(sink layer.Sink) (err error) {
		l.spent = timed(func() { err = files(sink) })
		return err
	}, parts)
}

// restores start from a snapshot that is already in memory, and end with the first output.
func (l *layOutTimer) restores(b *testing.B, point vmmtest.Point, count int) (restore, layOut samples) {
	for range count {
		box := rawBox{b: b}
		total := timed(func() {
			box.Box = point.Restore(b)
			box.run(sh("echo up"))
		})
		restore, layOut = append(restore, total-l.spent), append(layOut, l.spent)
		box.Close()
	}
	return restore, layOut
}
