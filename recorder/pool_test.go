//go:build linux

package recorder_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// counted is gVisor with a count of the most machines that were ever alive at once.
type counted struct {
	gvisor.Backend
	mu       sync.Mutex
	machines []vmm.Machine
	peak     int
}

func (c *counted) note(machine vmm.Machine, err error) (vmm.Machine, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.machines = append(c.machines, machine)
	}
	alive := 0
	for _, m := range c.machines {
		if m.Err() == nil {
			alive++
		}
	}
	c.peak = max(c.peak, alive)
	return machine, err
}

func (c *counted) Boot(ctx context.Context, spec vmm.Spec, files layer.Source) (vmm.Machine, error) {
	return c.note(c.Backend.Boot(ctx, spec, files))
}

func (c *counted) Restore(ctx context.Context, spec vmm.Spec, files layer.Source, parts vmm.PartSource) (vmm.Machine, error) {
	return c.note(c.Backend.Restore(ctx, spec, files, parts))
}

// TestManyAgentsShareFourMachines takes minutes at full size.
func TestManyAgentsShareFourMachines(t *testing.T) {
	agents, steps := 8, 3
	if vmmtest.FullSize() {
		agents, steps = 20, 50
	}
	backend := &counted{}
	r := recordertest.Open(t, recorder.Options{MaxMachines: 4, Backends: []vmm.Backend{backend}})
	var group sync.WaitGroup
	for agent := range agents {
		group.Go(func() {
			name := fmt.Sprint("agent", agent)
			_, err := r.New(t.Context(), api.NewSession{Name: name}, quiet)
			for n := 1; assert.NoError(t, err) && n <= steps; n++ {
				// The variable shows that memory came through, and the file that files did.
				step, err := r.Exec(t.Context(), name, api.Exec{Code: "n=$((n + 1)); echo $n >> log; echo $n $(wc -l < log)"}, quiet)
				if !assert.NoError(t, err) {
					return
				}
				stdout, err := step.Output.Stdout.Read(r.Store())
				assert.Equal(t, []any{n, fmt.Sprintln(n, n), 0, nil}, []any{step.Number, string(stdout), len(step.Notices), err})
			}
		})
	}
	group.Wait()
	all, err := r.Store().Sessions()
	require.NoError(t, err)
	require.Len(t, all, agents)
	for _, session := range all {
		require.Equal(t, steps, session.Steps)
	}
	require.Equal(t, 4, backend.peak)
	t.Log(len(backend.machines), "machines were started")
}

func TestTheLeastRecentlyUsedMakesWay(t *testing.T) {
	r := open(t, recorder.Options{MaxMachines: 2})
	b, err := r.Branch(t.Context(), "a", api.Branch{Name: "b"}, quiet)
	require.NoError(t, err)
	run(t, r, "true")
	_, err = r.Branch(t.Context(), "a", api.Branch{Name: "c"}, quiet)
	require.NoError(t, err)
	require.Len(t, r.Machines(), 2)
	require.NotContains(t, r.Machines(), api.Machine{SessionID: b.ID})
}

func TestOneMachineIsEnough(t *testing.T) {
	r := open(t, recorder.Options{MaxMachines: 1}, "x=1", "x=2")
	_, err := r.Restore(t.Context(), "a@1", api.Revive{}, quiet)
	require.NoError(t, err)
	outcome, err := r.Trial(t.Context(), "a.1", api.Trial{Exec: api.Exec{Code: "echo $x"}}, quiet)
	require.NoError(t, err)
	_, output := run(t, r, "echo $x")
	require.Equal(t, []string{"2\n", "1\n"}, []string{outcome.Stdout, output})
}
