package supervisor

import (
	"os"

	"gvisor.dev/gvisor/pkg/fd"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/seccheck"
	"gvisor.dev/gvisor/runsc/boot"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/layerfs"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/tasklog"
)

// Settings and descriptors get from the supervisor to our code in gVisor's kernel as those of the
// trace sink that follows processes. It is the one hook that runs at a boot and a restore alike.
const (
	sinkName = "stepwind"
	// processesKey carries the limit on processes.
	processesKey = "processes"
	// treeKey says whether they are followed.
	treeKey = "tree"
)

// layerSocket is what layerfs.Pack returned, in the supervisor.
var layerSocket *os.File

type sink struct{ tasklog.Sink }

func (sink) Name() string { return sinkName }

func registerSink() {
	seccheck.RegisterSink(seccheck.SinkDesc{
		Name:  sinkName,
		Setup: func(map[string]any) (*os.File, error) { return layerSocket, nil },
		New: func(config map[string]any, socket *fd.FD) (seccheck.Sink, error) {
			processes, _ := config[processesKey].(float64)
			maxTasks.Store(int64(processes))
			if config[treeKey] == true {
				tasklog.Enable()
			}
			return sink{}, layerfs.Unpack(socket.Release())
		},
	})
}

func sinkConfig(c control.Config) boot.InitConfig {
	own := seccheck.SinkConfig{Name: sinkName, Config: map[string]any{processesKey: c.Processes, treeKey: !c.NoProcessTree}}
	session := seccheck.SessionConfig{Name: seccheck.DefaultSessionName, Sinks: []seccheck.SinkConfig{own}}
	if !c.NoProcessTree {
		session.Points = tasklog.Points
	}
	return boot.InitConfig{TraceSession: session}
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
