package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/specutils"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
)

const (
	bundleDir  = scratchDir + "/bundle"
	runscLog   = scratchDir + "/runsc.log"
	initConfig = scratchDir + "/init.json"
	// sizeFile tells gVisor's kernel process how large a machine to present.
	sizeFile = scratchDir + "/size"
)

func runscConfig() (*config.Config, error) {
	flags := flag.NewFlagSet("runsc", flag.ContinueOnError)
	config.RegisterFlags(flags)
	err := flags.Parse([]string{
		"--root=" + scratchDir + "/state", "--log=" + runscLog, "--panic-log=" + runscLog, "--pod-init-config=" + initConfig,
		"--network=none", "--ignore-cgroups",
		// Nothing is written to the directory that it boots in.
		"--overlay2=none",
		// A long pause for a snapshot is no cause for alarm.
		"--watchdog-action=log",
		// Its advice on tuning the host would lead every account of why a machine ended.
		"--host-settings=ignore",
		// A branch may have other memory, and so describe a /dev/shm of another size, than its snapshot.
		"--restore-spec-validation=ignore",
	})
	if err != nil {
		return nil, err
	}
	return config.NewFromFlags(flags)
}

// writeBundle describes the sandbox to runsc. A restore needs the same
// mounts as the boot had, so they depend on nothing that a session can change.
func writeBundle(c control.Config) (*specs.Spec, error) {
	capabilities := specutils.AllCapabilities()
	for _, set := range []*[]string{&capabilities.Bounding, &capabilities.Effective, &capabilities.Permitted} {
		slices.Sort(*set)
	}
	capabilities.Inheritable, capabilities.Ambient = nil, nil
	spec := &specs.Spec{
		Version:  specs.Version,
		Hostname: "sandbox",
		Root:     &specs.Root{Path: bootDir, Readonly: true},
		Process: &specs.Process{
			Args: []string{guestBinary}, Cwd: "/", Env: []string{"HOME=/"}, Capabilities: capabilities,
			Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: 65536, Hard: 65536}},
		},
		Mounts: []specs.Mount{
			{Destination: guest.RunDir, Type: "tmpfs", Options: []string{"mode=0755"}},
			{Destination: "/dev/shm", Type: "tmpfs", Options: []string{"mode=1777", fmt.Sprint("size=", c.Memory/2)}},
			// gVisor mounts a tmpfs on /tmp unless there is a mount for it. It ignores this type.
			{Destination: "/tmp", Type: "unmounted"},
		},
		Linux: &specs.Linux{},
	}
	size := fmt.Appendf(nil, "%d %d", c.CPUs, c.Memory)
	if err := errors.Join(os.Mkdir(bundleDir, 0o700), writeJSON(bundleDir+"/config.json", spec), writeJSON(initConfig, sinkConfig(c)), os.WriteFile(sizeFile, size, 0o600)); err != nil {
		return nil, err
	}
	return spec, nil
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// applyMachineSize adds to the arguments of gVisor's kernel process. Without
// cgroups, runsc has no other way to learn how many CPUs and how much memory to show.
func applyMachineSize() {
	i := slices.Index(os.Args, "--total-memory")
	size, err := os.ReadFile(sizeFile)
	if i < 0 || err != nil || slices.Contains(os.Args, "--cpu-num") {
		return
	}
	cpus, memory, _ := strings.Cut(string(size), " ")
	if n, _ := strconv.Atoi(cpus); n > 0 && memory != "0" {
		os.Args = slices.Replace(os.Args, i+1, i+2, memory, "--cpu-num", cpus)
	}
}

// withRunscLog adds what gVisor's own processes said, which is often the only clue.
func withRunscLog(err error) error {
	if err == nil {
		return nil
	}
	text, _ := os.ReadFile(runscLog)
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return err
	}
	return fmt.Errorf("%w; gVisor said: %s", err, text[:min(len(text), 2000)])
}
