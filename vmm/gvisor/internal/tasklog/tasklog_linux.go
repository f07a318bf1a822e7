package tasklog

import (
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/seccheck"
	pb "gvisor.dev/gvisor/pkg/sentry/seccheck/points/points_go_proto"

	"github.com/stepwind/stepwind/vmm/proctree"
)

// A kernel process has one log. No checkpoint holds it, since each follows a capture.
var (
	log     proctree.Log[*kernel.ThreadGroup]
	enabled atomic.Bool
)

// Points are the events that a Sink needs.
var Points = []seccheck.PointConfig{
	{Name: "sentry/clone"},
	{Name: "sentry/execve"},
	// This one comes with the locks held that asking the task itself would take.
	{Name: "sentry/exit_notify_parent", ContextFields: []string{"group_id", "process_name"}},
}

// Enable says that the Points have been asked for.
func Enable() { enabled.Store(true) }

// Sink is a trace sink, but for its name.
type Sink struct{ seccheck.SinkDefaults }

// Clone implements seccheck.Sink.
func (Sink) Clone(ctx context.Context, _ seccheck.FieldSet, info *pb.CloneInfo) error {
	if parent := kernel.TaskFromContext(ctx); info.Flags&linux.CLONE_THREAD == 0 {
		child := parent.TaskSet().Root.ThreadGroupWithID(kernel.ThreadID(info.CreatedThreadGroupId))
		log.Fork(child, int(info.CreatedThreadGroupId), int(parent.TGIDInRoot()), parent.Name(), time.Now().UnixNano())
	}
	return nil
}

// Execve implements seccheck.Sink. It comes once the program has been loaded, so not for each place that a search of PATH tries.
func (Sink) Execve(ctx context.Context, _ seccheck.FieldSet, info *pb.ExecveInfo) error {
	t, parentPID := kernel.TaskFromContext(ctx), 0
	if parent := t.Parent(); parent != nil { // asked now, since the log's lock must be the last one taken
		parentPID = int(parent.TGIDInRoot())
	}
	log.Exec(t.ThreadGroup(), int(t.TGIDInRoot()), func() int { return parentPID }, info.Argv, time.Now().UnixNano())
	return nil
}

// ExitNotifyParent implements seccheck.Sink.
func (Sink) ExitNotifyParent(ctx context.Context, _ seccheck.FieldSet, info *pb.ExitNotifyParentInfo) error {
	about := info.GetContextData()
	log.Exit(kernel.TaskFromContext(ctx).ThreadGroup(), int(about.GetThreadGroupId()), about.GetProcessName(), int(info.ExitStatus), time.Now().UnixNano())
	return nil
}

// Writer returns the process that a file system is working for, or nil. It takes none of the kernel's locks.
func Writer(ctx context.Context) *proctree.Writer {
	if t := kernel.TaskFromContext(ctx); t != nil && enabled.Load() {
		return log.Writer(t.ThreadGroup())
	}
	return nil
}

// Take returns the processes since the last capture, or nil if they are not followed. The sandbox must be paused.
func Take() *proctree.Tree {
	if !enabled.Load() {
		return nil
	}
	return new(log.Take(func(group *kernel.ThreadGroup) proctree.Writer {
		return proctree.Writer{PID: int(group.TaskSet().Root.IDOfThreadGroup(group)), Program: group.Leader().Name()}
	}))
}
