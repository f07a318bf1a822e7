package vm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mdlayher/vsock"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/guest/agent"
	"github.com/stepwind/stepwind/vmm/internal/link"
	"github.com/stepwind/stepwind/vmm/internal/vmwire"
	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/layer"
)

// clockSlack is how wrong the clock may be before a snapshot's end corrects it.
// The host's time arrives late, so always setting it would make it step back.
const clockSlack = 100 * time.Millisecond

// Booted reports whether this process is the first of one of Stepwind's virtual machines.
func Booted() bool { return os.Getpid() == 1 && os.Getenv(vmwire.ChannelVariable) != "" }

// Serve prepares the machine and answers the host. It returns only on failure.
func Serve() (err error) {
	if err := setUp(); err != nil {
		return err
	}
	m := &machine{agent: agent.New()}
	if m.freezer, err = newFreezer(); err != nil {
		return err
	}
	m.limits = newLimits(m.freezer)
	m.agent.SetConfiner(m.limits)
	if m.random, err = os.Open("/dev/urandom"); err != nil {
		return err
	}
	accept, err := listen()
	if err != nil {
		return err
	}
	m.agent.Handle(vmwire.OpWake, m.alone(wire.Handle(m.wake)))
	m.agent.Handle(vmwire.OpMount, m.alone(wire.Handle(m.mount)))
	m.agent.Handle(vmwire.OpCapture, m.alone(wire.Handle(m.capture)))
	return m.agent.Serve(accept)
}

func listen() (accept func() (io.ReadWriteCloser, error), err error) {
	if vmwire.ChannelVariable+"="+os.Getenv(vmwire.ChannelVariable) == vmwire.Vsock {
		const anyContext = 0xffffffff
		listener, err := vsock.ListenContextID(anyContext, vmwire.VsockPort, nil)
		return func() (io.ReadWriteCloser, error) { return listener.Accept() }, err
	}
	path, err := awaitDevice("/dev/vport*p1")
	if err != nil {
		return nil, err
	}
	port, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return link.NewListener(serialReader{port}, port).Accept, nil
}

// serialReader waits out the end of input that a port reports while no host is attached.
type serialReader struct{ port *os.File }

func (r serialReader) Read(p []byte) (int, error) {
	for {
		if n, err := r.port.Read(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

type machine struct {
	agent   *agent.Agent
	freezer *freezer
	limits  *limits
	random  *os.File

	mu       sync.Mutex
	root     *root
	captures uint64
	// processes is nil if they are not followed, and notices then says why, once.
	processes *processWatcher
	notices   []string
}

func (m *machine) alone(handler wire.Handler) wire.Handler {
	return func(s *wire.Stream) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		return handler(s)
	}
}

func (m *machine) wake(_ any, s *wire.Stream) error {
	var wake vmwire.Wake
	if err := s.Receive(&wake); err != nil {
		return err
	}
	if wake.Seed != nil || time.Since(time.Unix(0, wake.Time)).Abs() > clockSlack {
		if err := setClock(wake.Time); err != nil {
			return err
		}
	}
	if wake.Seed != nil {
		if err := reseed(m.random, wake.Seed); err != nil {
			return err
		}
		m.captures = 0
	}
	return m.freezer.thaw()
}

func (m *machine) mount(noProcessTree bool, s *wire.Stream) (err error) {
	if m.root != nil {
		return layer.Receive(s, func(layer.Entry, layer.Content) error { return nil }) // sent again
	}
	m.root, err = mountRoot(func(sink layer.Sink) error { return layer.Receive(s, sink) })
	if err != nil || noProcessTree {
		return err
	}
	if m.processes, err = watchProcesses(m.root.drive); err != nil {
		m.notices = append(m.notices, fmt.Sprintf("this kernel has no process connector (%v), so no step will list its processes", err))
	}
	return nil
}

func (m *machine) capture(number uint64, s *wire.Stream) error {
	// The journal forgets what it has sent, so a capture that is sent again cannot be answered.
	if m.root == nil || number <= m.captures {
		return errors.New("the connection was lost during a capture")
	}
	m.captures = number

	// A job that has just been forked must still run to get its name.
	if m.limits.killedForMemory() {
		m.agent.NoteBreach(guest.Breach{Limit: guest.LimitMemory})
	}
	state := m.agent.State()
	stopped, err := m.freezer.freeze()
	if err != nil {
		return err
	}
	if first := state; len(state.Processes) > 0 {
		state = m.agent.State()
		state.Mapped, state.Breaches = append(state.Mapped, first.Mapped...), append(first.Breaches, state.Breaches...)
	}
	if err := s.Queue(state); err != nil {
		return err
	}

	var report layer.Report
	var changed []changedPath
	err = layer.Send(s, func(sink layer.Sink) (err error) {
		report, err = m.root.capture(state.Mapped, m.agent.DeletedInUse(), func(entry layer.Entry, content layer.Content) error {
			if !entry.Original && len(changed) < maxRemembered {
				changed = append(changed, changedPath{entry.Path, entry.ModTime})
			}
			return sink(entry, content)
		})
		return err
	})
	if err != nil {
		return err
	}
	if m.processes != nil {
		m.processes.take(changed, &report)
	}
	report.Notices, m.notices = append(report.Notices, m.notices...), nil
	if !stopped {
		report.Notices = append(report.Notices, "a process could not be stopped, so the step's files may lag behind its snapshot")
	}
	report.Notices = append(report.Notices, m.limits.takeNotices()...)
	return layer.SendReport(s, report)
}
