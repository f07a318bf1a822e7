package supervisor

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
)

// spawn carries out control.Spawn.
func spawn(args []string) error {
	if len(args) != 2 {
		return errors.New("spawn takes a runtime and its mode")
	}
	runtime, mode := args[0], args[1]
	attributes := &syscall.SysProcAttr{Cloneflags: control.Namespaces | syscall.CLONE_PARENT, Setsid: true}
	if mode != control.AwaitIDs {
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	var files []uintptr
	for fd := range uintptr(control.SpawnAnswerFD) {
		files = append(files, fd)
	}
	syscall.CloseOnExec(control.SpawnAnswerFD)
	var answer any
	answer, err := syscall.ForkExec(runtime, []string{os.Args[0], mode}, &syscall.ProcAttr{Files: files, Sys: attributes})
	if err != nil {
		answer = err
	}
	_, err = fmt.Fprint(os.NewFile(control.SpawnAnswerFD, "answer"), answer)
	return err
}
