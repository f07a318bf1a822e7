package microvm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/vmwire"
	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/layer"
)

// wakeTimeout is how long a guest may take to answer after a snapshot.
const wakeTimeout = 2 * time.Minute

// machine implements vmm.Machine over any monitor.
type machine struct {
	manifest manifest
	monitor  Monitor
	drive    *drive
	client   *guest.Client

	captures uint64
	// stored is set while the caller holds the state that the next changes are measured from.
	stored bool

	// inUse keeps Close from freeing what a snapshot is reading.
	inUse  sync.Mutex
	closed bool
}

func newMachine(description manifest, monitor Monitor, drive *drive) *machine {
	m := &machine{manifest: description, monitor: monitor, drive: drive, client: guest.NewClient(monitor.Dial)}
	go func() {
		<-m.Done()
		m.client.Close(m.Err())
	}()
	return m
}

func (m *machine) Guest() *guest.Client  { return m.client }
func (m *machine) Done() <-chan struct{} { return m.monitor.Process().Done() }
func (m *machine) Err() error            { return m.monitor.Process().Err() }

// Resume gives the guest the time and a seed of its own, before its processes run.
func (m *machine) Resume(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := m.monitor.Resume(); err != nil {
		return err
	}
	return m.wake(ctx, true)
}

// wake sets the guest's clock, and reseeds it if asked, before its processes run again.
func (m *machine) wake(ctx context.Context, seed bool) error {
	var wake vmwire.Wake
	if seed {
		wake.Seed = make([]byte, 64)
		_, _ = rand.Read(wake.Seed) // documented never to fail
	}
	return m.client.Call(ctx, vmwire.OpWake, nil, func(s *wire.Stream) error {
		wake.Time = time.Now().UnixNano() // only now, since connecting can take seconds
		return s.Send(wake)
	})
}

func (m *machine) mount(ctx context.Context, files layer.Source, noProcessTree bool) error {
	return m.client.Call(ctx, vmwire.OpMount, noProcessTree, func(s *wire.Stream) error { return layer.Send(s, files) })
}

func (m *machine) Capture(ctx context.Context, changes layer.Sink) (activity vmm.Activity, err error) {
	m.captures++
	err = m.client.Call(ctx, vmwire.OpCapture, m.captures, func(s *wire.Stream) error {
		if err := s.Receive(&activity.State); err != nil {
			return err
		}
		if err := layer.Receive(s, changes); err != nil {
			return err
		}
		report, err := layer.ReceiveReport(s)
		activity.Read, activity.Notices, activity.Commands, activity.Writers = report.Read, report.Notices, report.Processes, report.Writers
		return err
	})
	if err != nil {
		return vmm.Activity{}, fmt.Errorf("capture the guest's files: %w", err)
	}
	activity.State = activity.State.Bounded()
	return activity, nil
}

func (m *machine) Save(ctx context.Context, whole bool) (*vmm.Snapshot, error) {
	defer m.client.Hold()()
	parts, err := m.snapshot(whole || !m.stored)

	// The guest must run again even if the caller has given up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakeTimeout)
	defer cancel()
	resumed := m.monitor.Resume()
	if resumed == nil {
		resumed = m.wake(ctx, false)
	}
	if resumed != nil {
		// The snapshot is good all the same, and Done tells the caller to restore it.
		m.monitor.Process().Fail(fmt.Errorf("the guest did not go on after a snapshot: %w", resumed))
	}

	if m.stored = err == nil; err != nil {
		return nil, fmt.Errorf("snapshot the machine: %w", err)
	}
	return &vmm.Snapshot{Parts: parts, Release: func() { ReleaseParts(parts...) }}, nil
}

// snapshot leaves the machine paused, so that the drive is taken at the same instant as memory.
func (m *machine) snapshot(whole bool) ([]vmm.Part, error) {
	m.inUse.Lock()
	defer m.inUse.Unlock()
	if m.closed {
		return nil, m.Err()
	}
	description, err := json.Marshal(m.manifest)
	if err != nil {
		return nil, err
	}
	parts, err := m.monitor.Snapshot(whole)
	if err != nil {
		return nil, err
	}
	disk, err := m.drive.changes(whole)
	if err != nil {
		ReleaseParts(parts...)
		return nil, err
	}
	return append(parts, disk, BytesPart(partManifest, description)), nil
}

func (m *machine) Close() error {
	m.monitor.Process().Fail(errors.New("the machine was closed"))
	m.inUse.Lock()
	defer m.inUse.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	m.monitor.Close()
	return m.drive.file.Close()
}

// abandon closes a machine that failed to start, and explains the failure.
func (m *machine) abandon(cause error) error {
	return errors.Join(m.monitor.Process().Abandon(cause), m.Close())
}
