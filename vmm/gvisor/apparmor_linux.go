package gvisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/helper"
)

// needsProfile reports whether AppArmor keeps user namespaces from this process. Tests replace it.
var needsProfile = func() bool {
	return os.Geteuid() != 0 && sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"
}

// startThroughHelper starts a supervisor's command, with the installed helper making its namespaces.
// AppArmor goes by the path of the program that makes them, and neither this program nor the store's
// copy of a runtime has a profile. The supervisor still becomes this process's child.
func startThroughHelper(command *exec.Cmd) error {
	installed, err := helper.Find(helper.GVisor)
	if err != nil {
		return err
	}
	answers, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answers.Close()
	command.Path, command.Args = installed, []string{command.Args[0], control.Spawn, command.Path, command.Args[1]}
	command.ExtraFiles, command.SysProcAttr = append(command.ExtraFiles, theirs), &syscall.SysProcAttr{Setsid: true}
	err = command.Start()
	_ = theirs.Close() // the helper has its own copy
	if err != nil {
		return err
	}
	answer, _ := io.ReadAll(answers) // what is cut short is no pid
	state, err := command.Process.Wait()
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(answer))
	if len(answer) == 0 {
		return fmt.Errorf("%s ended without an answer (%s)", installed, state)
	} else if err != nil {
		return errors.New(string(answer))
	}
	command.Process, err = os.FindProcess(pid)
	return err
}
