package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm"
)

// backendSet remembers which backends work. A failure is probed again, as the user may have cured it.
type backendSet struct {
	all     []vmm.Backend
	working sync.Map
	// condition says how the set was narrowed.
	condition string
}

// withKernel returns the backends that can boot the kernel at path, or all of them if that is empty.
func (b *backendSet) withKernel(path string) *backendSet {
	if path == "" {
		return b
	}
	var booters []vmm.Backend
	for _, backend := range b.all {
		if booter, ok := backend.(vmm.KernelBooter); ok {
			booters = append(booters, booter.WithKernel(path))
		}
	}
	return &backendSet{all: booters, condition: " that takes --kernel"}
}

func (b *backendSet) named(name string) (vmm.Backend, error) {
	names := []string{api.AutoBackend}
	for _, backend := range b.all {
		if backend.Info().Name == name {
			return backend, nil
		}
		names = append(names, backend.Info().Name)
	}
	return nil, sessions.Errorf(sessions.ErrInvalid, "there is no backend %q%s: choose from %s", name, b.condition, strings.Join(names, ", "))
}

// choose returns a backend that can run, and says so if it is not the first choice.
// Only a backend that is asked for by name may download what it lacks.
func (b *backendSet) choose(ctx context.Context, name string, listener api.Listener) (vmm.Backend, error) {
	if name != "" && name != api.AutoBackend {
		backend, err := b.named(name)
		if err != nil {
			return nil, err
		}
		if installer, ok := backend.(vmm.Installer); ok && b.probe(ctx, backend) != nil {
			if err := installer.Install(ctx, listener.Say); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		return backend, b.probe(ctx, backend)
	}
	var passed []string
	var failures []error
	for _, backend := range b.all {
		info := backend.Info()
		err := b.probe(ctx, backend)
		if err == nil {
			if len(passed) > 0 {
				listener.Say(fmt.Sprintf("using %s (%s), as %s cannot run here; `stepwind doctor` says why", info.Name, info.Isolation, strings.Join(passed, " and ")))
			}
			return backend, nil
		}
		passed, failures = append(passed, info.Name), append(failures, err)
	}
	return nil, api.ReasonNoBackend.Mark(fmt.Errorf("no backend%s can run here:\n%w", b.condition, errors.Join(failures...)))
}

func (b *backendSet) probe(ctx context.Context, backend vmm.Backend) error {
	name := backend.Info().Name
	if _, works := b.working.Load(name); works {
		return nil
	}
	if err := backend.Probe(ctx); err != nil {
		return api.ReasonNoBackend.Mark(fmt.Errorf("%s: %w", name, err))
	}
	b.working.Store(name, true)
	return nil
}

// backendsFor returns the backends for a session that exists. It keeps its
// kernel for as long as that is there and its backend boots one.
func (l *Launcher) backendsFor(config sessions.Config, listener api.Listener) *backendSet {
	kernel, err := storedir.Kernel(l.store.Dir(), config.Kernel)
	if err != nil {
		listener.Say("the kernel that this session started with is gone, so the default one stands in")
	}
	set := l.backends.withKernel(kernel)
	if _, err := set.named(config.Backend); err != nil {
		return l.backends
	}
	return set
}

// RequestedBackend returns the backend that a new session would run on.
func (l *Launcher) RequestedBackend(ctx context.Context, request api.NewSession, listener api.Listener) (vmm.Backend, error) {
	kernel, err := storedir.Kernel(l.store.Dir(), request.Kernel)
	if err != nil {
		return nil, err
	}
	return l.backends.withKernel(kernel).choose(ctx, request.Backend, listener)
}

// ChooseBackend settles a session's backend for a fresh machine.
func (l *Launcher) ChooseBackend(ctx context.Context, config *sessions.Config, listener api.Listener) error {
	backend, err := l.backendsFor(*config, listener).choose(ctx, config.Backend, listener)
	if err == nil {
		config.Backend = backend.Info().Name
	}
	return err
}
