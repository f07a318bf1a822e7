package gvisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/layerserver"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

const maxLog = 4096

// process is a running supervisor.
type process struct {
	command *exec.Cmd
	control *wire.Session
	// The guest's channel.
	toGuest, fromGuest *os.File
	files              *layerserver.Server

	// cause is why this side ended the process, if it did so for a failure.
	cause atomic.Pointer[error]
	done  chan struct{}
	err   error // set once done is closed
}

func startSupervisor(runtime string) (*process, error) {
	ids := newIDMapper()
	p, err := startWithIDs(runtime, ids)
	if err != nil && ids.afterStart() {
		// The ranges are listed but cannot be used, as under no_new_privs.
		return startWithIDs(runtime, idMapper{})
	}
	return p, err
}

func startWithIDs(runtime string, ids idMapper) (_ *process, err error) {
	p := &process{done: make(chan struct{})}
	var theirs, ours []*os.File
	defer func() {
		if err != nil {
			theirs = append(theirs, ours...)
		}
		for _, file := range theirs {
			_ = file.Close()
		}
	}()
	// gVisor can checkpoint with pipes as PID 1's streams, but not with a socket.
	stdin, toGuest, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	theirs, ours = append(theirs, stdin), append(ours, toGuest)
	fromGuest, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	theirs, ours = append(theirs, stdout), append(ours, fromGuest)
	// These are control.ConnFD, RequestsFD and CallsFD.
	var near, far [3]*os.File
	for i, kind := range []int{syscall.SOCK_STREAM, syscall.SOCK_SEQPACKET, syscall.SOCK_STREAM} {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, kind|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		near[i], far[i] = os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
		theirs = append(theirs, near[i], far[i])
	}

	log := &logTail{}
	p.toGuest, p.fromGuest = toGuest, fromGuest
	p.command = &exec.Cmd{
		Path: runtime, Args: []string{"stepwind-gvisor", control.Supervise}, Env: []string{}, Dir: "/",
		Stdin: stdin, Stdout: stdout, Stderr: log, ExtraFiles: far[:],
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: control.Namespaces, Setsid: true},
	}
	if ids.configure(p.command.SysProcAttr); ids.afterStart() {
		p.command.Args[1] = control.AwaitIDs
	}
	start := (*exec.Cmd).Start
	if needsProfile() {
		start = startThroughHelper
	}
	if err := start(p.command); err != nil {
		return nil, fmt.Errorf("start gVisor in a user namespace: %w", err)
	}
	if err := p.connect(near, ids); err != nil {
		_ = p.command.Process.Kill()
		_ = p.command.Wait()
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // its state is reported below
		said := log.String()
		if cause := p.cause.Load(); cause != nil {
			p.err = *cause
		} else if strings.HasSuffix(said, control.OutOfMemory) {
			p.err = guest.Breach{Limit: guest.LimitMemory}
		} else if said != "" {
			p.err = errors.New(said)
		} else {
			p.err = fmt.Errorf("the sandbox ended (%s)", p.command.ProcessState)
		}
		_, _, _ = p.control.Close(), toGuest.Close(), fromGuest.Close()
		close(p.done)
	}()
	return p, nil
}

func (p *process) connect(sockets [3]*os.File, ids idMapper) (err error) {
	if ids.afterStart() {
		if err := ids.apply(p.command.Process.Pid); err != nil {
			return err
		}
		if _, err := sockets[0].Write([]byte{0}); err != nil {
			return err
		}
	}
	var conns [3]net.Conn
	for i, socket := range sockets {
		if conns[i], err = net.FileConn(socket); err != nil {
			return err
		}
	}
	if p.control, err = wire.NewSession(conns[0]); err != nil {
		return err
	}
	p.files, err = layerserver.New(conns[1].(*net.UnixConn), conns[2])
	return err
}

// call makes a control call.
func (p *process) call(ctx context.Context, op string, request any, exchange func(*wire.Stream) error) error {
	return p.explain(p.control.Call(ctx, op, request, exchange))
}

// explain says why the supervisor died, if that is why a call failed.
func (p *process) explain(err error) error {
	if errors.Is(err, wire.ErrLost) {
		select {
		case <-p.done:
			return p.err
		case <-time.After(time.Second):
		}
	}
	return err
}

// kill ends the supervisor, and with it its whole PID namespace.
func (p *process) kill() error {
	if err := p.command.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	p.files.Close()
	return nil
}

// fail ends the supervisor, and gives the reason to all who ask.
func (p *process) fail(cause error) {
	p.cause.CompareAndSwap(nil, &cause)
	_ = p.command.Process.Kill() // it may have ended already
}

// logTail keeps the end of what the supervisor and the guest print.
type logTail struct {
	mu   sync.Mutex
	text []byte
}

func (l *logTail) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, data...)
	l.text = l.text[max(0, len(l.text)-maxLog):]
	return len(data), nil
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(string(l.text))
}
