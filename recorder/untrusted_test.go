//go:build linux

package recorder_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/layer"
)

// lying is gVisor with a guest that reports its own files, and tells any lie that is waiting.
type lying struct {
	gvisor.Backend
	lies chan layer.Source
}

type liar struct {
	vmm.Machine
	lies chan layer.Source
}

func (lying) Info() vmm.Info { return vmm.Info{Name: gvisor.Name, TraceSource: "guest"} }

func (l lying) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	machine, err := l.Backend.Boot(ctx, spec, files)
	return liar{machine, l.lies}, err
}

func (l lying) Restore(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	machine, err := l.Backend.Restore(ctx, spec, files, parts)
	return liar{machine, l.lies}, err
}

func (l liar) Capture(ctx context.Context, changes layer.Sink) (vmm.Activity, error) {
	select {
	case lie := <-l.lies:
		return vmm.Activity{}, lie(changes)
	default:
		return l.Machine.Capture(ctx, changes)
	}
}

// dribble is 100,000 runs of one zero byte.
type dribble struct{ offset int64 }

func (d *dribble) Next() (int64, []byte, error) {
	if d.offset++; d.offset > 100_000 {
		return 0, nil, io.EOF
	}
	return d.offset, []byte{0}, nil
}

// Each lie ends by itself just past its bound, and takes next to no memory or disk.
func TestACaptureThatGoesWrongIsARecordedStep(t *testing.T) {
	backend := lying{lies: make(chan layer.Source, 1)}
	r := recordertest.Open(t, recorder.Options{Backends: []vmm.Backend{backend}})
	_, err := r.New(t.Context(), api.NewSession{Name: "a", Backend: gvisor.Name, DiskBytes: 8 << 20}, quiet)
	require.NoError(t, err)
	run(t, r, "kept=yes; echo old > f; echo '#' >> /etc/passwd")
	for notice, lie := range map[string]layer.Source{
		"with names of 256 MiB in all": func(sink layer.Sink) (err error) {
			entry := layer.Entry{Path: "/" + strings.Repeat("a", layer.MaxPathLength-1), Kind: layer.Dir}
			for i := 0; err == nil && i < 17_000; i++ {
				err = sink(entry, nil)
			}
			return err
		},
		"more data than its disk can hold": func(sink layer.Sink) error {
			return sink(layer.Entry{Path: "/etc/passwd", Kind: layer.File, Size: 1 << 20, Original: true}, &dribble{})
		},
		"malformed": func(layer.Sink) error { return errors.New("malformed") },
	} {
		backend.lies <- lie
		step, output := run(t, r, "kept=no; echo new > f; echo evidence")
		require.Equal(t, []any{true, "evidence\n"}, []any{step.Interrupted, output})
		require.Contains(t, strings.Join(step.Notices, "\n"), notice)
		_, output = run(t, r, "echo $kept $(cat f)")
		require.Equal(t, "yes old\n", output)
	}
}
