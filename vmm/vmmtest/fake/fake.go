// Package fake is a backend that lives in memory, for tests only. It runs no
// programs and isolates nothing: a test says what each command does, and so can order races.
package fake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Name is the backend's name.
const Name = "fake"

// Backend implements vmm.Backend.
type Backend struct {
	// Run does a command, and returns its output. The context ends if the command is interrupted or the machine ends.
	Run func(ctx context.Context, m *Machine, code string) string

	mu   sync.Mutex
	live []*Machine
	peak int
}

// Info implements vmm.Backend.
func (*Backend) Info() vmm.Info {
	return vmm.Info{Name: Name, Isolation: "none", TraceSource: "host", WholeSnapshots: true}
}

// Probe implements vmm.Backend.
func (*Backend) Probe(context.Context) error { return nil }

// Tools implements vmm.Backend.
func (*Backend) Tools(context.Context, vmm.Spec) (vmm.Tools, error) {
	return vmm.Tools{vmm.ToolRuntime: os.DevNull}, nil
}

// Boot implements vmm.Backend.
func (b *Backend) Boot(_ context.Context, _ vmm.Spec, files layer.Source) (vmm.Machine, error) {
	return b.start(files, map[string]string{})
}

// Restore implements vmm.Backend.
func (b *Backend) Restore(ctx context.Context, _ vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	size, _, err := parts.Stat("memory")
	saved, memory := make(buffer, size), map[string]string{}
	if err = errors.Join(err, parts.Copy(ctx, "memory", saved), json.Unmarshal(saved, &memory)); err != nil {
		return nil, err
	}
	return b.start(files, memory)
}

type buffer []byte

func (b buffer) WriteAt(data []byte, offset int64) (int, error) { return copy(b[offset:], data), nil }

func (b *Backend) start(files layer.Source, memory map[string]string) (vmm.Machine, error) {
	m := &Machine{Memory: memory, Files: map[string]string{}, backend: b}
	err := files(func(entry layer.Entry, content layer.Content) error {
		for content != nil {
			_, data, err := content.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			m.Files[entry.Path] += string(data)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	m.captured = maps.Clone(m.Files)
	m.life, m.end = context.WithCancelCause(context.Background())
	m.guest = guest.NewClient(m.dial)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.live = append(b.live, m)
	b.peak = max(b.peak, len(b.live))
	return m, nil
}

// Live returns the machines that have not ended, and the most that there ever were at once.
func (b *Backend) Live() (live []*Machine, peak int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.live), b.peak
}

// Machine implements vmm.Machine. Run may change its exported fields, and so may a test between steps, with the machine locked.
type Machine struct {
	sync.Mutex
	// Memory comes back only with a snapshot.
	Memory map[string]string
	// Files has the contents of files directly under the root, by path. They cannot be deleted.
	Files map[string]string
	// Breaches are reported by the next capture.
	Breaches []guest.Breach

	backend  *Backend
	guest    *guest.Client
	captured map[string]string
	life     context.Context
	end      context.CancelCauseFunc
	// commands maps a command's ID to its interruption, which may come first.
	commands sync.Map
}

type interruption struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (m *Machine) interruption(id string) interruption {
	ctx, cancel := context.WithCancel(m.life)
	found, _ := m.commands.LoadOrStore(id, interruption{ctx, cancel})
	return found.(interruption)
}

func (m *Machine) dial(context.Context) (io.ReadWriteCloser, error) {
	host, inside := net.Pipe()
	nothing := wire.Handle(func(any, *wire.Stream) error { return nil })
	go func() {
		_ = wire.Serve(inside, map[string]wire.Handler{ // it ends when the host hangs up
			guest.OpPing: nothing, guest.OpSetup: nothing, guest.OpExec: wire.Handle(m.exec),
			guest.OpInterrupt: wire.Handle(func(id string, _ *wire.Stream) error {
				m.interruption(id).cancel()
				return nil
			}),
		})
	}()
	return host, nil
}

func (m *Machine) exec(request guest.ExecRequest, s *wire.Stream) error {
	ctx := m.interruption(request.ID).ctx
	m.Lock()
	output := m.backend.Run(ctx, m, request.Code)
	m.Unlock()
	var result guest.Result
	if ctx.Err() != nil {
		result = guest.Result{ExitCode: guest.ExitInterrupted, Interrupted: true}
	}
	return errors.Join(s.Send(guest.Output{Data: []byte(output)}), s.End(), s.Send(result), s.ReceiveEnd())
}

// Guest implements vmm.Machine.
func (m *Machine) Guest() *guest.Client { return m.guest }

// Resume implements vmm.Machine.
func (m *Machine) Resume(context.Context) error { return m.Err() }

// Capture implements vmm.Machine.
func (m *Machine) Capture(_ context.Context, changes layer.Sink) (activity vmm.Activity, err error) {
	m.Lock()
	defer m.Unlock()
	for _, path := range slices.Sorted(maps.Keys(m.Files)) {
		if data := m.Files[path]; data != m.captured[path] {
			err = errors.Join(err, changes(layer.Entry{Path: path, Kind: layer.File, Mode: 0o644, Size: int64(len(data))}, &content{data}))
		}
	}
	m.captured, activity.State.Breaches, m.Breaches = maps.Clone(m.Files), m.Breaches, nil
	return activity, errors.Join(err, m.Err())
}

type content struct{ left string }

func (c *content) Next() (int64, []byte, error) {
	data := []byte(c.left)
	if len(data) == 0 {
		return 0, nil, io.EOF
	}
	c.left = ""
	return 0, data, nil
}

// Save implements vmm.Machine.
func (m *Machine) Save(context.Context, bool) (*vmm.Snapshot, error) {
	m.Lock()
	defer m.Unlock()
	data, err := json.Marshal(m.Memory)
	data = append(data, bytes.Repeat([]byte(" "), vmm.PageSize-len(data)%vmm.PageSize)...)
	size := int64(len(data))
	part := vmm.Part{Name: "memory", Size: size, Data: bytes.NewReader(data), Extents: []vmm.Extent{{Length: size}}}
	return &vmm.Snapshot{Parts: []vmm.Part{part}, Release: func() {}}, errors.Join(err, m.Err())
}

// Done implements vmm.Machine.
func (m *Machine) Done() <-chan struct{} { return m.life.Done() }

// Err implements vmm.Machine.
func (m *Machine) Err() error { return context.Cause(m.life) }

// Close implements vmm.Machine. A test may call it to make the machine crash.
func (m *Machine) Close() error {
	ended := errors.New("the machine has ended")
	m.guest.Close(ended)
	m.end(ended)
	m.backend.mu.Lock()
	defer m.backend.mu.Unlock()
	m.backend.live = slices.DeleteFunc(m.backend.live, func(other *Machine) bool { return other == m })
	return nil
}
