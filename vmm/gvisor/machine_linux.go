package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/link"
	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/layer"
)

const restoredSnapshot = "restored"

type machine struct {
	*process
	guest   *guest.Client
	channel *link.Link
	// snapshots is the supervisor's directory. Holding it open keeps what is in it, whatever becomes of the supervisor.
	snapshots *os.Root
	saves     int
	// laidOut is set for an older snapshot, whose runtime wants all of its files written out.
	laidOut bool
}

// launch starts a machine from a snapshot, or boots one if parts is nil.
func launch(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	process, err := startSupervisor(spec.Tools[vmm.ToolRuntime])
	if err != nil {
		return nil, fmt.Errorf("%w; %w", err, namespaceCure())
	}
	channel := link.NewDialer(process.fromGuest, process.toGuest)
	m := &machine{process: process, channel: channel, guest: guest.NewClient(func(context.Context) (io.ReadWriteCloser, error) { return channel.Dial() })}
	go func() {
		<-m.done
		m.guest.Close(m.err)
	}()
	if err := m.start(ctx, spec, files, parts); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *machine) start(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) error {
	err := m.call(ctx, control.OpPrepare, control.Config{
		Mounts: spec.Image.Mounts, Hidden: spec.Image.Hidden, Guest: spec.Tools[vmm.ToolGuest], Dir: spec.Dir,
		CPUs: spec.CPUs, Memory: spec.Memory, Disk: spec.Disk, Processes: spec.Processes, NoProcessTree: spec.NoProcessTree,
	}, nil)
	if err != nil {
		return err
	}
	if m.snapshots, err = os.OpenRoot(fmt.Sprintf("/proc/%d/root%s", m.command.Process.Pid, control.SnapshotDir)); err != nil {
		return err
	}

	err = m.call(ctx, control.OpHasLayerFS, nil, nil)
	if _, m.laidOut = errors.AsType[wire.RemoteError](err); err != nil && !m.laidOut {
		return err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	if m.laidOut {
		group.Go(func() error {
			return m.call(groupCtx, control.OpCreate, nil, func(s *wire.Stream) error { return layer.Send(s, files) })
		})
	} else {
		group.Go(func() error { return m.call(groupCtx, control.OpCreate, nil, nil) })
		group.Go(func() error { return m.files.Start(groupCtx, spec, files, parts, m.fail) })
	}
	snapshot := ""
	if parts != nil {
		snapshot = restoredSnapshot
		group.Go(func() error { return m.writeSnapshot(groupCtx, parts) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := m.call(ctx, control.OpStart, snapshot, nil); err != nil {
		return err
	}
	if err := m.guest.Ping(ctx); err != nil {
		return err
	}
	if spec.Paused { // gVisor cannot load a sandbox without starting it
		if err := m.call(ctx, control.OpPause, true, nil); err != nil {
			return err
		}
	}
	return m.snapshots.RemoveAll(restoredSnapshot)
}

func (m *machine) Resume(ctx context.Context) error { return m.call(ctx, control.OpPause, false, nil) }

func (m *machine) writeSnapshot(ctx context.Context, parts vmm.PartSource) error {
	if err := m.snapshots.Mkdir(restoredSnapshot, 0o700); err != nil {
		return err
	}
	for _, name := range control.SnapshotFiles {
		size, _, err := parts.Stat(name)
		if err != nil {
			return err
		}
		file, err := m.snapshots.Create(path.Join(restoredSnapshot, name))
		if err != nil {
			return err
		}
		if err = file.Truncate(size); err == nil {
			err = parts.Copy(ctx, name, file)
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) Guest() *guest.Client { return m.guest }

func (m *machine) Capture(ctx context.Context, changes layer.Sink) (vmm.Activity, error) {
	state, err := m.guest.State(ctx)
	if err != nil {
		return vmm.Activity{}, err
	}
	var report layer.Report
	if m.laidOut {
		report, err = m.captureJournal(ctx, state.Mapped, changes)
	} else {
		report, err = m.captureLayer(ctx, changes)
	}
	if err == nil {
		err = m.addBreaches(ctx, &state)
	}
	return vmm.Activity{State: state, Read: report.Read, Commands: report.Processes, Writers: report.Writers, Notices: report.Notices}, err
}

func (m *machine) captureLayer(ctx context.Context, changes layer.Sink) (layer.Report, error) {
	if err := m.call(ctx, control.OpPause, true, nil); err != nil {
		return layer.Report{}, err
	}
	report, err := m.files.Capture(ctx, changes)
	if err != nil || m.saves > 0 { // the supervisor has notices only at the start
		return report, m.explain(err)
	}
	var notices []string
	err = m.call(ctx, control.OpUnenforced, nil, func(s *wire.Stream) error { return s.Receive(&notices) })
	report.Notices = append(report.Notices, notices...)
	return report, err
}

func (m *machine) captureJournal(ctx context.Context, mapped []string, changes layer.Sink) (report layer.Report, err error) {
	err = m.call(ctx, control.OpCapture, mapped, func(s *wire.Stream) (err error) {
		if err = layer.Receive(s, changes); err == nil {
			report, err = layer.ReceiveReport(s)
		}
		return err
	})
	return report, err
}

// addBreaches adds what the supervisor has seen to what the guest has.
func (m *machine) addBreaches(ctx context.Context, state *guest.State) error {
	var breaches []guest.Breach
	err := m.call(ctx, control.OpBreaches, nil, func(s *wire.Stream) error { return s.Receive(&breaches) })
	state.Breaches = append(breaches, state.Breaches...)
	if _, older := errors.AsType[wire.RemoteError](err); older {
		return nil // a snapshot keeps its runtime, which may be from before there were limits
	}
	return err
}

// Save always returns whole parts, as a gVisor checkpoint holds every page.
func (m *machine) Save(ctx context.Context, _ bool) (*vmm.Snapshot, error) {
	// The guest's poller never hears of what arrives during a checkpoint, such as a terminal's keys.
	defer func() { go m.channel.Nudge() }()
	m.saves++
	if m.laidOut {
		return m.checkpoint(ctx)
	}
	files, err := m.files.Save(ctx)
	if err != nil {
		return nil, errors.Join(m.explain(err), m.Resume(ctx))
	}
	memory, err := m.checkpoint(ctx)
	if err != nil {
		files.Release()
		return nil, err
	}
	return &vmm.Snapshot{Parts: append(memory.Parts, files.Parts...), Release: func() { memory.Release(); files.Release() }}, nil
}

// checkpoint has gVisor save the sandbox and resume it.
func (m *machine) checkpoint(ctx context.Context) (*vmm.Snapshot, error) {
	dir := strconv.Itoa(m.saves)
	defer func() { _ = m.snapshots.RemoveAll(dir) }() // the open files outlive their names
	if err := m.call(ctx, control.OpSave, dir, nil); err != nil {
		return nil, err
	}
	var files []*os.File
	snapshot := &vmm.Snapshot{Release: func() {
		for _, file := range files {
			_ = file.Close() // only read from
		}
	}}
	for _, name := range control.SnapshotFiles {
		file, err := m.snapshots.Open(path.Join(dir, name))
		var size int64
		if err == nil {
			files = append(files, file)
			size, err = file.Seek(0, io.SeekEnd)
		}
		if err != nil {
			snapshot.Release()
			return nil, err
		}
		snapshot.Parts = append(snapshot.Parts, vmm.Part{Name: name, Size: size, Data: file, Extents: []vmm.Extent{{Length: size}}, Stream: name != control.PagesFile})
	}
	return snapshot, nil
}

func (m *machine) Done() <-chan struct{} { return m.done }

func (m *machine) Err() error {
	select {
	case <-m.done:
		return m.err
	default:
		return nil
	}
}

func (m *machine) Close() error {
	err := m.kill()
	if m.snapshots != nil {
		err = errors.Join(err, m.snapshots.Close())
	}
	return err
}
