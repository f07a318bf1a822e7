package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/image"
)

// Bounds on a machine's size.
const (
	maxCPUs   = 256
	minMemory = 64 << 20
	minDisk   = 8 << 20
	maxSize   = 1 << 44
)

// New boots a sandbox and starts a session whose step 0 is that sandbox.
func (r *Recorder) New(ctx context.Context, request api.NewSession, listener api.Listener) (session sessions.Session, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return session, err
	}
	defer done()
	if err := r.checkNewName(request.Name, request.NamePrefix); err != nil {
		return session, err
	}
	config, err := r.configure(ctx, request, listener)
	if err != nil {
		return session, err
	}
	if err := r.takeSecrets(&request, &config); err != nil {
		return session, err
	}
	a := &attempt{config: config, Record: sessions.Record{Kind: sessions.KindStart, Dir: config.WorkDir, Started: time.Now()}}
	if a.sandbox, err = r.start(ctx, config, sessions.ResumePoint{}, listener); err != nil {
		return session, err
	}
	b := a.sandbox
	if request.Workspace != "" {
		if err := r.unpack(b, config.WorkDir, api.Put{Upload: request.Workspace, Path: config.WorkDir}); err != nil {
			return session, errors.Join(fmt.Errorf("copy the workspace: %w", err), b.close())
		}
	}
	if err := r.shareAtStart(ctx, a, listener); err != nil {
		return session, errors.Join(err, b.close())
	}

	batch := r.store.Batch()
	defer batch.Close()
	var s *seat
	var step sessions.Step
	c, err := b.capture(batch)
	if a.Duration = time.Since(a.Started); err == nil {
		step, err = r.commit(batch, a, c, sessions.Step{}, func(tx *store.Tx, start store.NewStep) (sessions.Step, error) {
			name, err := freeName(tx, request.Name, request.NamePrefix)
			if err == nil {
				session, err = tx.Create(name, sessions.Details{Config: config, Task: request.Task, Labels: request.Labels}, start)
			}
			if err == nil && config.SecretsKey != "" {
				err = r.store.KeepSecrets(tx, config.SecretsKey, request.Secrets)
			}
			if err == nil && request.Paused {
				err = tx.SetBreakpoints(session.ID, sessions.Breakpoints{Pause: &sessions.Pause{Reason: "paused"}})
			}
			if err == nil {
				s, err = r.take(ctx, session.ID) // before anyone else can see the session
			}
			return sessions.Step{ID: session.Head, Session: session.ID}, err
		})
	}
	if err != nil {
		if s != nil {
			r.release(s)
		}
		return sessions.Session{}, errors.Join(err, b.close())
	}
	for _, notice := range a.Notices {
		listener.Say(notice)
	}
	tellFindings(a.Findings, listener)
	r.seatSandbox(s, b)
	r.work.Go(func() {
		r.saveStep(b, c, step)
		r.release(s)
	})
	return session, nil
}

// checkNewName fails early, before a machine is started for nothing.
func (r *Recorder) checkNewName(name, prefix string) error {
	if name == "" && prefix != "" {
		return sessions.CheckName(prefix)
	}
	return r.store.CheckFree(name)
}

func freeName(tx *store.Tx, name, prefix string) (string, error) {
	if name != "" {
		return name, nil
	}
	return tx.FreeName(prefix)
}

// configure checks a request and fills in its defaults.
func (r *Recorder) configure(ctx context.Context, request api.NewSession, listener api.Listener) (sessions.Config, error) {
	config := sessions.Config{
		CPUs: cmp.Or(request.CPUs, api.DefaultCPUs), Memory: cmp.Or(request.MemoryBytes, api.DefaultMemory),
		Disk: cmp.Or(request.DiskBytes, api.DefaultDisk), WorkDir: request.WorkDir, Env: request.Env, Kernel: request.Kernel,
		Processes: request.Processes, MaxOutput: request.MaxOutputBytes, AllowHosts: request.AllowHosts,
	}
	config = withDefaultLimits(config)
	if err := checkConfig(config); err != nil {
		return config, err
	}
	kernel, err := r.findKernel(config.Kernel)
	if err != nil {
		return config, err
	}
	backend, err := r.backends.withKernel(kernel).choose(ctx, request.Backend, listener)
	if err != nil {
		return config, err
	}
	img, err := r.findImage(ctx, request.Image, listener)
	if err != nil {
		return config, err
	}
	config.Backend, config.Image, config.ImageID = backend.Info().Name, cmp.Or(request.ImageName, img.Ref), img.ID
	config.WorkDir, config.User = path.Join("/", cmp.Or(request.WorkDir, img.WorkDir, api.DefaultWorkDir)), cmp.Or(request.User, img.User)
	err = overrideShared(&config, request.Shared)
	return config, err
}

func checkConfig(config sessions.Config) error {
	invalid := func(format string, args ...any) error { return sessions.Errorf(sessions.ErrInvalid, format, args...) }
	switch {
	case config.CPUs < 1 || config.CPUs > maxCPUs:
		return invalid("a sandbox has from 1 to %d CPUs, not %d", maxCPUs, config.CPUs)
	case config.Memory < minMemory || config.Memory > maxSize:
		return invalid("a sandbox has from %dM to %dT of memory, not %d bytes", minMemory>>20, maxSize>>40, config.Memory)
	case config.Disk < minDisk || config.Disk > maxSize:
		return invalid("a sandbox has from %dM to %dT of disk, not %d bytes", minDisk>>20, maxSize>>40, config.Disk)
	case config.WorkDir != "" && !path.IsAbs(config.WorkDir):
		return invalid("the working directory %q must be an absolute path in the sandbox", config.WorkDir)
	}
	if _, err := egress.ParseRules(config.AllowHosts); err != nil {
		return invalid("%w", err)
	}
	for _, pair := range config.Env {
		if name, _, ok := strings.Cut(pair, "="); !ok || name == "" || strings.Contains(pair, "\x00") {
			return invalid("the environment variable %q must have the form NAME=VALUE", pair)
		}
	}
	return checkLimits(config)
}

// findImage never takes a name for a path: a client must not be able to have the recorder read host files.
func (r *Recorder) findImage(ctx context.Context, ref string, listener api.Listener) (*image.Image, error) {
	if ref == "" || ref == image.Host {
		return r.images.Resolve(ctx, ref, listener.Say)
	}
	if img, err := r.images.Open(ref); err == nil {
		return img, nil
	}
	found, err := r.images.Find(ref)
	if err != nil {
		return nil, sessions.Errorf(sessions.ErrNotFound, "%w; run `stepwind image add` on the recorder's host", err)
	}
	return r.images.Open(found.ID)
}
