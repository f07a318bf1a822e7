package recorder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
)

// sandbox is a live machine, with what is needed to record its next step.
type sandbox struct {
	vmm.Machine
	config  sessions.Config
	info    vmm.Info
	image   *image.Image
	tools   map[string]string
	dir     string
	secrets *secret.Set
	// proxy is nil if the machine has no network.
	proxy *egress.Proxy
	// vacate gives up its place under the cap.
	vacate func()
	pins   *pins

	// tree is the machine's files as of its last capture.
	tree object.ID
	// read and notices gather for the next step.
	read, notices []string
	// hasTerminal is set while an interactive shell is open.
	hasTerminal bool

	// storedBefore is what stored was for the snapshot before the latest.
	storedBefore chan struct{}
	// stored is closed once the latest snapshot is stored or has failed. Until
	// then, the fields below belong to the goroutine that is storing it.
	stored chan struct{}
	maps   map[string]*blockmap.Map
	// fallback is where to go on from if the machine dies.
	fallback sessions.ResumePoint
}

// start boots or restores a machine at a point in a session's history, unless one has been prepared.
func (r *Recorder) start(ctx context.Context, config sessions.Config, from sessions.ResumePoint, listener api.Listener) (b *sandbox, err error) {
	config = withDefaultLimits(config)
	if err := checkConfig(config); err != nil { // it may have come from another store
		return nil, err
	}
	if from.Snapshot != nil {
		b = r.standby.resume(ctx, machineKey(config, from))
	}
	if b == nil {
		if b, err = r.launch(ctx, config, from, false, listener); err != nil {
			return nil, err
		}
	} else if b.image.ID != config.ImageID {
		listener.Say(standInNotice) // nobody was listening when it was prepared
	}
	b.config, b.read, b.fallback = config, from.Read, from
	if rules, _ := egress.ParseRules(config.AllowHosts); len(rules) > 0 { // checked above
		b.connect(rules, from.Requests)
	}
	return b, nil
}

// launch makes the machine itself. One made ahead of need stays paused, and fails with errNoRoom rather than displace another.
func (r *Recorder) launch(ctx context.Context, config sessions.Config, from sessions.ResumePoint, ahead bool, listener api.Listener) (b *sandbox, err error) {
	backend, err := r.backendsFor(config, api.Listener{}).named(config.Backend)
	if err != nil {
		return nil, err
	}
	b = &sandbox{config: config, info: backend.Info(), pins: &r.upkeep.pins, tree: from.Tree, stored: make(chan struct{})}
	close(b.stored)
	b.storedBefore = b.stored
	if b.secrets, err = r.secretsFor(config, from, listener); err != nil {
		return nil, err
	}
	if b.image, err = r.openImage(ctx, config, listener); err != nil {
		return nil, err
	}
	if ahead {
		b.vacate, err = r.room.tryAdmit()
	} else {
		b.vacate, err = r.admit(ctx, listener)
	}
	if err != nil {
		return nil, err
	}
	if b.dir, err = os.MkdirTemp(r.runDir("machines"), ""); err != nil {
		b.vacate()
		return nil, err
	}
	b.pins.change(b, func(p *pin) { p.point, p.image, p.backend = from, b.image.ID, b.info.Name })
	spec := vmm.Spec{
		Image: b.image, CPUs: config.CPUs, Memory: config.Memory, Disk: config.Disk, Processes: config.Processes,
		Dir: b.dir, CacheDir: cacheDir(r.store.Dir()), Notify: listener.Say, Paused: ahead,
	}
	if from.Snapshot == nil {
		rules, _ := egress.ParseRules(config.AllowHosts) // checked by the caller
		err = r.boot(ctx, b, backend, spec, rules)
	} else if err = r.restore(ctx, b, backend, spec, *from.Snapshot); err != nil && ctx.Err() == nil && !errors.As(err, new(filesError)) {
		err = &memoryError{err}
	}
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	b.pins.change(b, func(p *pin) { p.tools = b.tools })
	return b, nil
}

func (r *Recorder) boot(ctx context.Context, b *sandbox, backend vmm.Backend, spec vmm.Spec, rules egress.Rules) error {
	current, err := backend.Tools(ctx, spec)
	if err != nil {
		return err
	}
	if b.tools, err = r.tools.Keep(current); err != nil {
		return err
	}
	if spec.Tools, err = r.tools.Find(b.tools); err != nil {
		return err
	}
	machine, err := backend.Boot(ctx, spec, treeSource(r.store, b.tree))
	if err != nil {
		return fmt.Errorf("boot the sandbox: %w", err)
	}
	b.Machine = machine
	config := b.config
	setup := guest.Setup{Dir: config.WorkDir, User: config.User, Processes: config.Processes, Proxy: len(rules) > 0}
	if setup.Proxy {
		setup.Env = rules.Environment(guest.ProxyAddress)
	}
	setup.Env = slices.Concat(b.image.Env, setup.Env, config.Env, b.secrets.Environment())
	return b.Guest().Setup(ctx, setup)
}

func (r *Recorder) restore(ctx context.Context, b *sandbox, backend vmm.Backend, spec vmm.Spec, snapshot sessions.Snapshot) (err error) {
	if err := checkNeeds(snapshot, b.image); err != nil {
		return err
	}
	b.tools = snapshot.Tools
	if spec.Tools, err = r.findTools(ctx, backend, spec, b.tools); err != nil {
		return err
	}
	parts := newStoredParts(r.store.Memory(), snapshot)
	machine, err := backend.Restore(ctx, spec, treeSource(r.store, b.tree), parts)
	if err != nil {
		return err
	}
	b.Machine = machine
	b.maps, err = parts.loadAll()
	return err
}

// memoryError is a failure to restore that a files-only restore would avoid.
type memoryError struct{ cause error }

func (e *memoryError) Error() string { return e.cause.Error() }
func (e *memoryError) Unwrap() error { return e.cause }

// withCure names the command that gets round a memoryError.
func withCure(err error, at sessions.Position, command string) error {
	if _, ok := errors.AsType[*memoryError](err); ok {
		return fmt.Errorf("the memory of %s cannot be restored: %w; `stepwind %s --files-only` starts afresh with its files", at, err, command)
	}
	return err
}

// deathWait is how long a failed call waits to learn that the machine's death was the cause.
const deathWait = 200 * time.Millisecond

// died returns why the machine has ended, if it has or is about to.
func (b *sandbox) died() error {
	select {
	case <-b.Done():
		return b.Err()
	case <-time.After(deathWait):
		return nil
	}
}

// close kills the machine, once its last snapshot has been stored.
func (b *sandbox) close() (err error) {
	if b.Machine != nil {
		err = b.Close()
	}
	if b.proxy != nil {
		b.proxy.Close()
	}
	<-b.stored
	b.pins.drop(b)
	b.vacate()
	return errors.Join(err, os.RemoveAll(b.dir))
}
