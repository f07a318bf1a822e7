// Package gvisor runs machines on gVisor's user-space kernel. It needs no
// KVM, root or download: only Linux with user namespaces.
//
// The sandbox's files are in a file system that runs in gVisor's kernel (internal/layerfs). It
// reads recorded files as they are needed, adds none to a checkpoint, and sees every change.
package gvisor

import (
	"context"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/helper"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Name is the backend's name.
const Name = "gvisor"

// Backend implements vmm.Backend.
type Backend struct{}

// Info implements vmm.Backend.
func (Backend) Info() vmm.Info {
	return vmm.Info{Name: Name, Isolation: "user-space kernel", TraceSource: "host", WholeSnapshots: true}
}

// Tools implements vmm.Backend.
func (Backend) Tools(context.Context, vmm.Spec) (vmm.Tools, error) {
	runtime, err := helper.Find(helper.GVisor)
	if err != nil {
		return nil, err
	}
	guest, err := helper.Find(helper.Guest)
	return vmm.Tools{vmm.ToolRuntime: runtime, vmm.ToolGuest: guest}, err
}

// Boot implements vmm.Backend.
func (Backend) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	return launch(ctx, spec, files, nil)
}

// Restore implements vmm.Backend.
func (Backend) Restore(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	return launch(ctx, spec, files, parts)
}
