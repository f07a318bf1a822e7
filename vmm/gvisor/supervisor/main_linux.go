package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"gvisor.dev/gvisor/runsc/cli/maincli"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Run does what the program's arguments ask. gVisor starts its own processes
// by running this binary again, so anything not meant for us goes to runsc.
func Run() error {
	registerSink()
	if len(os.Args) < 2 {
		return errors.New("this is Stepwind's embedded gVisor, and is not run by hand; try `stepwind demo`")
	}
	switch os.Args[1] {
	case control.AwaitIDs:
		if n, err := syscall.Read(control.ConnFD, make([]byte, 1)); n != 1 {
			return errors.Join(errors.New("the user namespace was not given its IDs"), err)
		}
		return syscall.Exec("/proc/self/exe", []string{os.Args[0], control.Supervise}, os.Environ())
	case control.Spawn:
		return spawn(os.Args[2:])
	case control.Supervise:
		return supervise()
	}
	applyMachineSize()
	restartInterruptedOpens()
	refuseOffsetsAsLinuxDoes()
	limitForks()
	offerLayer()
	maincli.Main()
	return nil
}

func supervise() error {
	if os.Getpid() != 1 {
		return errors.New("a supervisor must be started in namespaces of its own")
	}
	file := os.NewFile(control.ConnFD, "control")
	conn, err := net.FileConn(file)
	if err != nil {
		return fmt.Errorf("open the control connection: %w", err)
	}
	_ = file.Close() // conn has its own copy

	s := &sandbox{ended: make(chan error, 4)}
	go func() {
		_ = wire.Serve(conn, map[string]wire.Handler{
			control.OpPrepare:    wire.Handle(s.prepare),
			control.OpCreate:     wire.Handle(s.create),
			control.OpStart:      wire.Handle(s.start),
			control.OpPause:      wire.Handle(s.pause),
			control.OpHasLayerFS: wire.Handle(func(any, *wire.Stream) error { return nil }),
			control.OpUnenforced: wire.Handle(s.unenforced),
			control.OpBreaches:   wire.Handle(s.breaches),
			control.OpSave:       wire.Handle(s.save),
		})
		s.ended <- nil // the recorder has closed the machine, or died
	}()
	return <-s.ended
}
