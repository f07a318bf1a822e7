package agent

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
)

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

// usage leaves at zero what it cannot read.
func usage() (u guest.Usage) {
	// gVisor's /proc/stat is all zeros. A process's own and its reaped children's times add up to the same.
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range stats {
		stat, _ := os.ReadFile(name)
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) >= 15 {
			for _, field := range fields[11:15] {
				ticks, _ := strconv.Atoi(field)
				u.CPU += time.Duration(ticks) * clockTick
			}
		}
	}
	memory := map[string]int64{}
	text, _ := os.ReadFile("/proc/meminfo")
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			memory[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	u.MemoryUsed, u.MemoryCache = (memory["MemTotal:"]-memory["MemAvailable:"])<<10, memory["Cached:"]<<10
	var disk unix.Statfs_t
	if unix.Statfs("/", &disk) == nil {
		u.Disk = int64(disk.Blocks-disk.Bfree) * disk.Bsize
	}
	return u
}
