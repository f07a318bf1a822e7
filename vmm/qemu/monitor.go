package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/link"
	"github.com/stepwind/stepwind/vmm/internal/microvm"
	"github.com/stepwind/stepwind/vmm/qemu/internal/qmp"
)

// monitor is one QEMU process.
//
// The guest's memory is a file that both processes share. QEMU migrates
// everything else, and comparing the file's pages finds what changed.
type monitor struct {
	process *microvm.Process
	control *qmp.Client
	link    *link.Link
	channel gate
	memory  *microvm.Tracker
	dir     string
	owned   []io.Closer
}

func (d driver) Start(ctx context.Context, launch microvm.Launch) (microvm.Monitor, error) {
	if want := launch.Hardware["accelerator"]; want != emulation && want != d.accelerator() {
		return nil, fmt.Errorf("the snapshot was taken under %s, which does not work on this host or is turned off", want)
	}
	m := &monitor{dir: launch.Spec.Dir}
	if err := m.start(ctx, launch); err != nil {
		if m.process != nil {
			err = m.process.Abandon(err)
		}
		m.Close()
		if used := launch.Hardware["accelerator"]; used != emulation && launch.Snapshot == nil && ctx.Err() == nil {
			err = fmt.Errorf("%w; if %s is at fault, set %s=1 and run `stepwind daemon stop`", err, used, emulateVariable)
		}
		return nil, err
	}
	return m, nil
}

func (m *monitor) start(ctx context.Context, launch microvm.Launch) error {
	memory, err := m.createMemory(ctx, launch)
	if err != nil {
		return err
	}
	control, err := m.spawn(launch, memory)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, m.process.Kill)()

	if m.control, err = qmp.Open(control); err != nil {
		return err
	}
	err = m.control.Run("migrate-set-capabilities", qmp.Args{"capabilities": []qmp.Args{
		{"capability": "x-ignore-shared", "state": true}, {"capability": "events", "state": true},
	}}, nil)
	if err != nil || launch.Snapshot == nil {
		return err
	}
	devices, err := microvm.ReadPart(ctx, launch.Snapshot, microvm.PartDevices)
	if err != nil {
		return err
	}
	return m.migrate("migrate-incoming", func(stream *net.UnixConn) error {
		_, err := stream.Write(devices)
		return errors.Join(err, stream.CloseWrite())
	})
}

func (m *monitor) createMemory(ctx context.Context, launch microvm.Launch) (*os.File, error) {
	f, err := microvm.MemoryFile(m.dir)
	if err != nil {
		return nil, err
	}
	m.owned = append(m.owned, f)
	if launch.Snapshot == nil {
		err = f.Truncate(launch.Spec.Memory)
	} else {
		err = microvm.CopyPart(ctx, launch.Snapshot, microvm.PartMemory, f)
	}
	if err == nil {
		m.memory, err = microvm.Track(microvm.PartMemory, f)
	}
	return f, err
}

// spawn starts QEMU with its sockets connected already, so that nothing else can reach them.
func (m *monitor) spawn(launch microvm.Launch, memory *os.File) (*net.UnixConn, error) {
	program, err := findQEMU()
	if err != nil {
		return nil, err
	}
	var ours [2]*net.UnixConn
	var theirs [2]*os.File
	for i := range ours {
		if ours[i], theirs[i], err = socketPair(); err != nil {
			return nil, err
		}
		defer theirs[i].Close()
		m.owned = append(m.owned, ours[i])
	}
	m.channel.w = ours[1]
	m.link = link.NewDialer(ours[1], &m.channel)
	m.process, err = microvm.StartProcess("QEMU", m.dir, commandLine(program, launch, microvm.PathOf(memory)), theirs[:]...)
	return ours[0], err
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// migrate runs a migration, while transfer serves the other end of its stream.
func (m *monitor) migrate(command string, transfer func(*net.UnixConn) error) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	transferred := make(chan error, 1)
	go func() { transferred <- transfer(ours) }()
	defer ours.Close()
	if err := errors.Join(m.control.Migrate(command, theirs), theirs.Close()); err != nil {
		return err
	}
	return <-transferred
}

func (m *monitor) Process() *microvm.Process { return m.process }

func (m *monitor) Dial(context.Context) (io.ReadWriteCloser, error) { return m.link.Dial() }

func (m *monitor) Snapshot(whole bool) ([]vmm.Part, error) {
	m.channel.shut()
	if err := m.control.Run("stop", nil, nil); err != nil {
		return nil, err
	}
	var devices []byte
	err := m.migrate("migrate", func(stream *net.UnixConn) (err error) {
		devices, err = io.ReadAll(io.LimitReader(stream, microvm.MaxState))
		return err
	})
	if err != nil {
		return nil, err
	}
	memory, err := m.memory.Changes(m.dir, whole)
	if err != nil {
		return nil, err
	}
	return []vmm.Part{memory, microvm.BytesPart(microvm.PartDevices, devices)}, nil
}

func (m *monitor) Resume() error {
	defer m.channel.open()
	return m.control.Run("cont", nil, nil)
}

func (m *monitor) Close() {
	if m.process != nil {
		m.process.Kill()
	}
	m.channel.open()
	for _, c := range m.owned {
		_ = c.Close()
	}
}
