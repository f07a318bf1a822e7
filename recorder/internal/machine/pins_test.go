package machine

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

func TestAnImageIsRemovedOnlyWhileNothingStartsOnIt(t *testing.T) {
	var pins Pins
	waiting := &Machine{}
	pins.add(waiting, Pin{Image: "big"})
	require.ErrorIs(t, pins.WithoutImage("big", nil), api.ReasonImageInUse, "a machine that waits for a slot has its image")
	pins.remove(waiting)

	var removed atomic.Bool
	var late sync.WaitGroup
	require.NoError(t, pins.WithoutImage("big", func() error {
		late.Go(func() {
			pins.add(&Machine{}, Pin{Image: "big"})
			assert.True(t, removed.Load(), "no machine sees half an image")
		})
		other := &Machine{} // and the others are not held up
		pins.add(other, Pin{Image: "small"})
		pins.change(other, func(p *Pin) { p.Paused = true })
		removed.Store(true)
		return nil
	}))
	late.Wait()
}
