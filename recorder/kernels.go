package recorder

import (
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
)

// AddKernel makes a kernel on this machine known to the store in dir, and
// returns the ID by which a request may name it.
func AddKernel(dir, path string) (id string, err error) { return storedir.AddKernel(dir, path) }

func (r *Recorder) findKernel(id string) (string, error) { return storedir.Kernel(r.store.Dir(), id) }

// backendsFor returns the backends for a session that exists. It keeps its
// kernel for as long as that is there and its backend boots one.
func (r *Recorder) backendsFor(config sessions.Config, listener api.Listener) *backendSet {
	kernel, err := r.findKernel(config.Kernel)
	if err != nil {
		listener.Say("the kernel that this session started with is gone, so the default one stands in")
	}
	set := r.backends.withKernel(kernel)
	if _, err := set.named(config.Backend); err != nil {
		return r.backends
	}
	return set
}
