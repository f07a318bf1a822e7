package microvm

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// HardwareProcessor is the key under which a driver puts HostProcessor, if its guests run on the host's
// own. Such a guest has seen that model's features, and its memory is of no use on another.
const HardwareProcessor = "processor"

// HostProcessor names this host's model of processor.
var HostProcessor = sync.OnceValue(func() string {
	if runtime.GOOS == "darwin" {
		brand, _ := exec.Command("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string").Output() // an unknown model is not checked
		return strings.TrimSpace(string(brand))
	}
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	return processorIn(string(cpuinfo))
})

// processorIn leaves the flags out, since they change with the host's kernel and microcode.
func processorIn(cpuinfo string) string {
	var facts []string
	for line := range strings.Lines(cpuinfo) {
		name, value, _ := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		fact := name + " " + strings.TrimSpace(value)
		if slices.Contains([]string{"vendor_id", "cpu family", "model", "stepping", "CPU implementer", "CPU part"}, name) && !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	return strings.Join(facts, ", ")
}

// checkProcessor passes a snapshot that names none: an emulated machine's, or an older Stepwind's.
func (h Hardware) checkProcessor(host string) error {
	if taken := h[HardwareProcessor]; taken != "" && taken != host {
		return fmt.Errorf("it was taken on another model of processor (%s) than this host's (%s)", taken, host)
	}
	return nil
}
