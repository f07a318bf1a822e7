package snapshot

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/sessions"
)

// hostCPU is the architecture and the vendor. Each backend checks the model or its features itself.
var hostCPU = sync.OnceValue(func() string {
	table, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	for line := range strings.Lines(string(table)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "vendor_id" {
			return runtime.GOARCH + " " + strings.TrimSpace(value)
		}
	}
	return runtime.GOARCH
})

// CheckCPU says why a snapshot's memory would not work on this host's processor, if it would not.
func CheckCPU(snapshot sessions.Snapshot) error {
	if snapshot.CPU != hostCPU() {
		return fmt.Errorf("it was taken on an %s processor, and this is an %s", snapshot.CPU, hostCPU())
	}
	return nil
}
