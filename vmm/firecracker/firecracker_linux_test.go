package firecracker

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/microvm"
	"github.com/stepwind/stepwind/vmm/internal/microvm/microvmtest"
)

// TestFirecracker needs working KVM, which `make test-firecracker` provides.
func TestFirecracker(t *testing.T) {
	backend := New(Options{Kernel: os.Getenv("STEPWIND_TEST_KERNEL")})
	microvmtest.Run(t, backend)

	// On v1.16, a resume after a pause that gave no snapshot can block the channel for good.
	t.Run("the channel outlives a snapshot that Firecracker refuses", func(t *testing.T) {
		refusing := &refusingDriver{Driver: backend.driver}
		backend.driver = refusing
		b := microvmtest.Suite(t, backend).Boot(t)
		b.Run("value=first")
		b.Exec(guest.Command{Lang: guest.Shell, Code: "value=second"})
		refusing.next = true
		_, err := b.Save(t.Context(), false)
		require.ErrorContains(t, err, "snapshot backing file")
		b.Run("value=$value,third")
		require.Equal(t, "second,third\n", b.Reopen().Run("echo $value").Stdout)
	})
}

// refusingDriver has the next snapshot written to a directory.
type refusingDriver struct {
	microvm.Driver
	next bool
}

func (d *refusingDriver) Start(ctx context.Context, launch microvm.Launch) (microvm.Monitor, error) {
	m, err := d.Driver.Start(ctx, launch)
	if err != nil {
		return nil, err
	}
	return refusingMonitor{m.(*monitor), d}, nil
}

type refusingMonitor struct {
	*monitor
	driver *refusingDriver
}

func (m refusingMonitor) Snapshot(whole bool) ([]vmm.Part, error) {
	if !m.driver.next {
		return m.monitor.Snapshot(whole)
	}
	m.driver.next = false
	return nil, errors.Join(errors.New("refused"), m.create(m.dir, m.dir, false))
}
