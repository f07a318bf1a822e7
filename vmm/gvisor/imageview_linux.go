package gvisor

import (
	"fmt"
	"os"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
)

var _ vmm.ImageViewer = (*machine)(nil)

func (m *machine) ViewImage() (*os.Root, error) {
	return os.OpenRoot(fmt.Sprintf("/proc/%d/root%s", m.command.Process.Pid, control.ImageDir))
}
