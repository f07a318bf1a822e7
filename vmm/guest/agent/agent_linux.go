package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/link"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Agent is the state of one sandbox's PID 1.
type Agent struct {
	handlers   map[string]wire.Handler
	reaper     *reaper
	jobs       jobList
	background backgroundOutput
	terminal   atomic.Pointer[terminal]
	limits     limits
	tunnels    tunnels
	copies     copies
	programs   programs
	model      modelPort
	watchers   watchers

	// turn is held while a command or an extraction runs.
	turn sync.Mutex

	mu           sync.Mutex
	identity     identity
	interpreters map[string]*interpreter
	shellDir     string
	mapped       []string
	// catchUp is for the shell to run before its next command.
	catchUp string
}

// New returns an agent that has started to reap this process's children.
func New() *Agent {
	// One thread is plenty, and each more is a stack and caches in every snapshot.
	runtime.GOMAXPROCS(1)
	// Commands can signal PID 1. Catching rather than ignoring leaves their own defaults alone.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGPIPE)
	syscall.Umask(0o022)

	a := &Agent{reaper: startReaper(), interpreters: map[string]*interpreter{}}
	a.handlers = map[string]wire.Handler{
		guest.OpPing:       wire.Handle(func(any, *wire.Stream) error { return nil }),
		guest.OpSetup:      wire.Handle(a.serveSetup),
		guest.OpRevise:     wire.Handle(a.serveRevise),
		guest.OpExec:       wire.Handle(a.serveExec),
		guest.OpInterrupt:  wire.Handle(a.serveInterrupt),
		guest.OpEndContext: wire.Handle(a.serveEndContext),
		guest.OpUsage:      wire.Handle(func(_ any, s *wire.Stream) error { return s.Send(usage()) }),
		guest.OpExtract:    wire.Handle(a.serveExtract),
		guest.OpRead:       wire.Handle(a.serveRead),
		guest.OpWrite:      wire.Handle(a.serveWrite),
		guest.OpList:       wire.Handle(a.serveList),
		guest.OpCopies:     wire.Handle(a.serveCopies),
		guest.OpState:      wire.Handle(func(_ any, s *wire.Stream) error { return s.Send(a.State()) }),

		guest.OpTerminalOpen:  wire.Handle(a.serveTerminalOpen),
		guest.OpTerminalRead:  a.onTerminal((*terminal).serveRead),
		guest.OpTerminalWrite: a.onTerminal((*terminal).serveWrite),
		guest.OpTerminalClose: a.onTerminal((*terminal).serveClose),
	}
	a.tunnels.register(a.handlers)
	a.model.register(a.handlers)
	a.registerPrograms()
	a.registerPaths()
	a.watchForks()
	return a
}

// Handle adds an operation. It must be called before Serve.
func (a *Agent) Handle(op string, handler wire.Handler) { a.handlers[op] = handler }

// Serve answers calls on each connection that accept returns, until it fails.
func (a *Agent) Serve(accept func() (io.ReadWriteCloser, error)) error {
	for {
		conn, err := accept()
		if err != nil {
			return err
		}
		go func() { _ = wire.Serve(conn, a.handlers) }() // the host dials again
	}
}

// ServeStdio runs a guest whose channel is its standard input and output.
func ServeStdio() error {
	if os.Getpid() != 1 {
		return errors.New("this program is PID 1 of a Stepwind sandbox and is not run by hand; try `stepwind demo`")
	}
	// Going through the poller, a wait for the host does not tie up the only thread.
	var stdio [2]*os.File
	for fd := range stdio {
		if err := syscall.SetNonblock(fd, true); err != nil {
			return fmt.Errorf("prepare the channel: %w", err)
		}
		stdio[fd] = os.NewFile(uintptr(fd), "channel")
	}
	return New().Serve(link.NewListener(stdio[0], stdio[1]).Accept)
}
