// Package microvmtest runs the shared suite on a virtual machine backend, and
// adds the trials that only make sense for one.
package microvmtest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// Run tests a backend, unless the host lacks it.
func Run(t *testing.T, backend vmm.Backend) {
	suite := Suite(t, backend)
	suite.Run(t)
	for _, trial := range trials {
		suite.RunTrial(t, "vm/"+trial.name, func(t *testing.T) {
			s, w := suite, &watched{Backend: backend}
			s.Backend = w
			trial.run(t, s, w)
		})
	}
}

// Suite describes machines with a small image.
func Suite(t testing.TB, backend vmm.Backend) vmmtest.Suite {
	vmmtest.NeedBackend(t, backend)
	vmmtest.Programs(t)
	spec := vmm.Spec{CPUs: 1, Memory: 512 << 20, Disk: 1 << 30, CacheDir: t.TempDir()}
	var err error
	spec.Image, err = image.NewCache(t.TempDir()).Resolve(t.Context(), vmmtest.SmallImage(t), nil)
	require.NoError(t, err)
	return vmmtest.Suite{Backend: backend, Spec: spec, Emulated: vmmtest.Emulated()}
}

// watched lets a trial see what passes between the suite and a backend.
type watched struct {
	vmm.Backend
	// dir is the last machine's directory, and saved the last snapshot's parts.
	dir   string
	saved map[string]vmm.Part
}

func (w *watched) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	w.dir = spec.Dir
	m, err := w.Backend.Boot(ctx, spec, files)
	return watchedMachine{m, w}, err
}

func (w *watched) Restore(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	w.dir = spec.Dir
	m, err := w.Backend.Restore(ctx, spec, files, parts)
	return watchedMachine{m, w}, err
}

// savedBytes counts what the last snapshot held of a part.
func (w *watched) savedBytes(name string) (total int64) {
	for _, e := range w.saved[name].Extents {
		total += e.Length
	}
	return total
}

type watchedMachine struct {
	vmm.Machine
	w *watched
}

func (m watchedMachine) Save(ctx context.Context, whole bool) (*vmm.Snapshot, error) {
	snapshot, err := m.Machine.Save(ctx, whole)
	if err == nil {
		m.w.saved = map[string]vmm.Part{}
		for _, part := range snapshot.Parts {
			m.w.saved[part.Name] = part
		}
	}
	return snapshot, err
}
