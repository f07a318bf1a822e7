package main

import (
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/vmm/guest/agent"
	"github.com/stepwind/stepwind/vmm/guest/gvisorroot"
	"github.com/stepwind/stepwind/vmm/guest/vm"
)

func run() error {
	if filepath.Base(os.Args[0]) == "sudo" {
		os.Exit(agent.Sudo(os.Args[1:]))
	}
	if vm.Booted() {
		return vm.Serve()
	}
	if os.Getpid() == 1 { // else ServeStdio explains
		if err := gvisorroot.Enter(); err != nil {
			return err
		}
	}
	return agent.ServeStdio()
}
