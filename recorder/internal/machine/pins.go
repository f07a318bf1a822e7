package machine

import (
	"maps"
	"slices"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/vmm/image"
)

// Pin is what a machine needs of the store.
type Pin struct {
	// Point is the machine's last snapshot. The next one builds on it, so it must stay even if no step refers to it.
	Point sessions.ResumePoint
	// Files is the tree that the machine started with, which it may read for as long as it lives.
	Files          object.ID
	Image, Backend string
	// Tools is nil until the machine has started.
	Tools map[string]string
	// ImageFiles are those that its snapshots have used, including any still on its way to the store.
	ImageFiles []image.FileVersion
	// Paused is set while the machine is only prepared.
	Paused bool
}

// Pins tells gc what machines need. The zero value is ready to use.
type Pins struct {
	mu   sync.Mutex
	live map[*Machine]Pin
	// past has the pins given up during a collection, which may already have missed what took their place.
	past     []Pin
	watching bool
	// removing maps the ID of each image that is being removed to a channel that is closed afterwards.
	removing sync.Map
}

// add waits only if the machine's own image is being removed.
func (p *Pins) add(m *Machine, pin Pin) {
	p.change(m, func(p *Pin) { *p = pin })
	if removed, ok := p.removing.Load(pin.Image); ok {
		<-removed.(chan struct{})
	}
}

func (p *Pins) change(m *Machine, change func(*Pin)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live == nil {
		p.live = map[*Machine]Pin{}
	}
	current := p.removeLocked(m)
	change(&current)
	p.live[m] = current
}

func (p *Pins) remove(m *Machine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLocked(m)
}

func (p *Pins) removeLocked(m *Machine) Pin {
	current, ok := p.live[m]
	if ok && p.watching {
		p.past = append(p.past, current)
	}
	delete(p.live, m)
	return current
}

// Watch keeps every pin until stop is called. One collection watches at a time.
func (p *Pins) Watch() (stop func()) {
	set := func(watching bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.watching, p.past = watching, nil
	}
	set(true)
	return func() { set(false) }
}

// With runs use, which must be quick, while no pin can change. Starting says that some machine's tools are not yet known.
func (p *Pins) With(use func(all []Pin, starting bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	live := slices.Collect(maps.Values(p.live))
	use(slices.Concat(live, p.past), slices.ContainsFunc(live, func(p Pin) bool { return p.Tools == nil }))
}

// WithoutImage runs remove unless a machine uses the image, and meanwhile lets none start on it.
func (p *Pins) WithoutImage(id string, remove func() error) (err error) {
	removed := make(chan struct{})
	if _, busy := p.removing.LoadOrStore(id, removed); busy {
		return api.ReasonImageInUse.Mark(sessions.Errorf(sessions.ErrConflict, "the image is being removed already"))
	}
	defer close(removed)
	defer p.removing.Delete(id)
	p.With(func(all []Pin, _ bool) {
		if slices.ContainsFunc(all, func(p Pin) bool { return p.Image == id }) {
			err = api.ReasonImageInUse.Mark(sessions.Errorf(sessions.ErrConflict, "a machine is running or starting on this image"))
		}
	})
	if err != nil {
		return err
	}
	return remove()
}
