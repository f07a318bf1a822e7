package supervisor

import (
	"os"

	"gvisor.dev/gvisor/pkg/fd"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/seccheck"
	"gvisor.dev/gvisor/runsc/boot"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/layerfs"
)

// Settings and descriptors get from the supervisor to our code in gVisor's kernel as those of a
// trace sink that traces nothing. It is the one hook that runs at a boot and a restore alike.
const (
	sinkName = "stepwind"
	// processesKey carries the limit on processes.
	processesKey = "processes"
)

// layerSocket is what layerfs.Pack returned, in the supervisor.
var layerSocket *os.File

type idleSink struct{ seccheck.SinkDefaults }

func (idleSink) Name() string { return sinkName }

func registerSink() {
	seccheck.RegisterSink(seccheck.SinkDesc{
		Name:  sinkName,
		Setup: func(map[string]any) (*os.File, error) { return layerSocket, nil },
		New: func(config map[string]any, socket *fd.FD) (seccheck.Sink, error) {
			processes, _ := config[processesKey].(float64)
			maxTasks.Store(int64(processes))
			return idleSink{}, layerfs.Unpack(socket.Release())
		},
	})
}

func sinkConfig(processes int) boot.InitConfig {
	sink := seccheck.SinkConfig{Name: sinkName, Config: map[string]any{processesKey: processes}}
	return boot.InitConfig{TraceSession: seccheck.SessionConfig{Name: seccheck.DefaultSessionName, Sinks: []seccheck.SinkConfig{sink}}}
}

// offerLayer adds our file system to gVisor's kernel when the guest comes to mount it. There is no kernel to add it to before.
func offerLayer() {
	wrapSyscalls([]string{"mount"}, func(mount kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			layerfs.Register(t.Kernel().VFS())
			return mount(t, number, args)
		}
	})
}
