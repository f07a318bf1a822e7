package snapshot

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/image"
)

// hostCPU is the architecture and the vendor. Runtimes check the finer points themselves.
var hostCPU = sync.OnceValue(func() string {
	table, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	for line := range strings.Lines(string(table)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "vendor_id" {
			return runtime.GOARCH + " " + strings.TrimSpace(value)
		}
	}
	return runtime.GOARCH
})

// imageFilesInUse identifies the open files that a restore would take from the image as it is by then.
func imageFilesInUse(img *image.Image, files *tree.Tree, open []string) (inUse []sessions.ImageFile, err error) {
	for _, path := range open {
		info, err := img.Lstat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if _, recorded, err := files.Lookup(path); err != nil {
			return nil, err
		} else if !recorded {
			inUse = append(inUse, sessions.ImageFile{Path: path, Size: info.Size(), ModTime: info.ModTime().UnixNano()})
		}
	}
	return inUse, nil
}

// CheckNeeds says why a snapshot's memory would not work on this host, if it would not.
func CheckNeeds(snapshot sessions.Snapshot, img *image.Image) error {
	if snapshot.CPU != hostCPU() {
		return fmt.Errorf("it was taken on an %s processor, and this is an %s", snapshot.CPU, hostCPU())
	}
	for _, file := range snapshot.ImageFiles {
		if info, err := img.Lstat(file.Path); err != nil || info.Size() != file.Size || info.ModTime().UnixNano() != file.ModTime {
			return fmt.Errorf("it was using the host's %s, which has changed since", file.Path)
		}
	}
	return nil
}
