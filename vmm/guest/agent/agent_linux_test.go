package agent

import (
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// A process can have only one reaper.
var testReaper = sync.OnceValue(startReaper)

// newTestAgent returns an agent outside any sandbox. It serves only the operations that
// keep to their own processes and ports: the others take the whole machine for theirs.
func newTestAgent(t *testing.T) *Agent {
	a := &Agent{reaper: testReaper(), handlers: map[string]wire.Handler{guest.OpPing: wire.Handle(func(any, *wire.Stream) error { return nil })}}
	a.identity = identity{
		credential: syscall.Credential{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid()), NoSetGroups: true},
		env:        defaultEnv, workspace: t.TempDir(),
	}
	a.registerPrograms()
	a.tunnels.register(a.handlers)
	a.model.register(a.handlers)
	a.model.address = "127.0.0.1:0"
	t.Cleanup(func() {
		for _, r := range a.programs.all {
			r.process.signal(syscall.SIGKILL)
		}
	})
	return a
}

// connect returns a new host, such as a restored machine would have.
func connect(t *testing.T, a *Agent) *guest.Client {
	c := guest.NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go func() { _ = wire.Serve(far, a.handlers) }()
		return near, nil
	})
	t.Cleanup(func() { c.Close(net.ErrClosed) })
	return c
}
