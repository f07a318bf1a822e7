package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/tools"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

// Launcher boots and restores machines. It is safe for concurrent use.
type Launcher struct {
	// Pins says what the machines need of the store.
	Pins     Pins
	store    *store.Store
	images   *image.Cache
	tools    *tools.Shelf
	backends *backendSet
	keyring  *keyring.Keyring
	saver    *snapshot.Saver
}

// NewLauncher returns a launcher for the saver's store. "auto" tries the backends in order.
func NewLauncher(backends []vmm.Backend, shelf *tools.Shelf, keys *keyring.Keyring, saver *snapshot.Saver) *Launcher {
	return &Launcher{store: saver.Store, images: storedir.Images(saver.Store.Dir()), tools: shelf, backends: &backendSet{all: backends}, keyring: keys, saver: saver}
}

// Plan is a machine to launch.
type Plan struct {
	// Config has been through Complete.
	Config sessions.Config
	From   sessions.ResumePoint
	// Paused leaves a restored machine stopped until its Resume.
	Paused bool
	// Admit waits until one more machine may run. The machine calls release when it has closed.
	Admit func() (release func(), err error)
}

// Launch makes a machine. Its Assign must come before any step.
func (l *Launcher) Launch(ctx context.Context, plan Plan, listener api.Listener) (_ *Machine, err error) {
	config, from := plan.Config, plan.From
	backend, err := l.backendsFor(config, api.Listener{}).named(config.Backend)
	if err != nil {
		return nil, err
	}
	m := &Machine{Config: config, pins: &l.Pins, tree: from.Tree}
	m.Info, m.Images = backend.Info(), l.images
	m.PinImageFile = func(file image.FileVersion) {
		l.Pins.change(m, func(p *Pin) { p.ImageFiles = append(p.ImageFiles, file) })
	}
	// Pinned first, so that nothing it needs is removed while it waits to be admitted.
	l.Pins.add(m, Pin{Point: from, Files: from.Tree, Image: config.ImageID, Backend: m.Info.Name, Paused: plan.Paused})
	defer func() {
		if err != nil {
			err = errors.Join(err, m.Close())
		}
	}()
	if m.Secrets, err = l.keyring.Secrets(config); err != nil && from.Snapshot != nil {
		return nil, MemoryError{err} // memory holds the secrets, and they could not be redacted
	} else if err != nil {
		listener.Say(fmt.Sprintf("%v, so this machine has no %s", err, strings.Join(config.Secrets, " or ")))
	}
	if m.Image, err = l.openImage(ctx, config, listener); err != nil {
		return nil, err
	}
	l.Pins.change(m, func(p *Pin) { p.Image = m.Image.ID })
	if m.release, err = plan.Admit(); err != nil {
		return nil, err
	}
	if m.Dir, err = os.MkdirTemp(storedir.Run(l.store.Dir(), "machines"), ""); err != nil {
		return nil, err
	}
	spec := vmm.Spec{
		Image: m.Image, CPUs: config.CPUs, Memory: config.Memory, Disk: config.Disk, Processes: config.Processes,
		Dir: m.Dir, CacheDir: storedir.Cache(l.store.Dir()), Notify: listener.Say, Paused: plan.Paused,
		Files: newStoredTree(l.store, from.Tree), Patches: true,
	}
	var parts *snapshot.Parts
	if from.Snapshot == nil {
		err = l.boot(ctx, m, backend, spec)
	} else {
		parts = snapshot.OpenParts(l.store.Memory(), *from.Snapshot)
		err = l.restore(ctx, m, backend, spec, *from.Snapshot, parts)
	}
	if err == nil {
		m.Snapshots, err = l.saver.NewSeries(m.Source, from, parts, func(point sessions.ResumePoint) {
			l.Pins.change(m, func(p *Pin) { p.Point = point })
		})
	}
	if err != nil && parts != nil && ctx.Err() == nil && !FilesUnreadable(err) {
		return nil, MemoryError{err}
	} else if err != nil {
		return nil, err
	}
	l.Pins.change(m, func(p *Pin) { p.Tools = m.Tools })
	return m, nil
}

func (l *Launcher) boot(ctx context.Context, m *Machine, backend vmm.Backend, spec vmm.Spec) (err error) {
	if m.Tools, err = l.keepTools(ctx, backend, spec); err != nil {
		return err
	}
	if spec.Tools, err = l.tools.Find(m.Tools); err != nil {
		return err
	}
	booted, err := backend.Boot(ctx, spec, treeSource(l.store, m.tree))
	if err != nil {
		return fmt.Errorf("boot the sandbox: %w", err)
	}
	m.Machine = booted
	setup, err := l.setupFor(m)
	if err != nil {
		return err
	}
	return m.Guest().Setup(ctx, setup)
}

func (l *Launcher) restore(ctx context.Context, m *Machine, backend vmm.Backend, spec vmm.Spec, from sessions.Snapshot, parts *snapshot.Parts) (err error) {
	if err := snapshot.CheckCPU(from); err != nil {
		return err
	}
	if spec.Image, m.keptFiles, err = l.images.WithKept(m.Image, snapshot.Versions(from.ImageFiles), filepath.Join(m.Dir, "kept")); err != nil {
		return err
	}
	m.Tools = from.Tools
	if spec.Tools, err = l.tools.Find(m.Tools); err != nil {
		// Binaries never travel between stores, but the installed ones may be the same.
		if _, keepErr := l.keepTools(ctx, backend, spec); keepErr != nil {
			return errors.Join(err, keepErr)
		}
		if spec.Tools, err = l.tools.Find(m.Tools); err != nil {
			return fmt.Errorf("%w, and this build of Stepwind has another", err)
		}
	}
	restored, err := backend.Restore(ctx, spec, treeSource(l.store, m.tree), parts)
	if err == nil {
		m.Machine = restored
	}
	return err
}

// keepTools copies the backend's installed binaries to the store, and returns their hashes.
func (l *Launcher) keepTools(ctx context.Context, backend vmm.Backend, spec vmm.Spec) (map[string]string, error) {
	installed, err := backend.Tools(ctx, spec)
	if err != nil {
		return nil, err
	}
	return l.tools.Keep(installed)
}

// MemoryError is a failure to restore that a files-only restore would avoid.
type MemoryError struct{ Cause error }

func (e MemoryError) Error() string { return e.Cause.Error() }
func (e MemoryError) Unwrap() error { return e.Cause }
