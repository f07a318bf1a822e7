package machine

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Bounds on what a session may ask for.
const (
	maxCPUs                    = 256
	minMemory, minDisk         = 64 << 20, 8 << 20
	maxSize                    = 1 << 44
	minProcesses, maxProcesses = 16, 32768
	minOutput, maxOutput       = 1 << 10, sessions.MaxOutput
)

var accountName = regexp.MustCompile(`^[a-z_][a-z0-9_-]{0,31}$`)

func invalid(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}

// Configure checks a request for a new machine, and fills in its defaults.
func (l *Launcher) Configure(ctx context.Context, request api.NewSession, listener api.Listener) (sessions.Config, error) {
	config, err := Complete(sessions.Config{
		CPUs: cmp.Or(request.CPUs, api.DefaultCPUs), Memory: cmp.Or(request.MemoryBytes, api.DefaultMemory),
		Disk: cmp.Or(request.DiskBytes, api.DefaultDisk), WorkDir: request.WorkDir, Env: request.Env, Kernel: request.Kernel,
		Processes: request.Processes, MaxOutput: request.MaxOutputBytes, AllowHosts: request.AllowHosts, AddUser: request.AddUser,
	})
	if err != nil {
		return config, err
	}
	if request.Agent != nil {
		config.Agent = &request.Agent.ResidentAgent
	}
	if config.Agent != nil && len(config.Agent.Args) == 0 {
		return config, invalid("an agent needs a program")
	}
	if config.SetupFiles, err = l.addSetupFiles(request.SetupFilesID, request.SetupFiles); err != nil {
		return config, err
	}
	backend, err := l.RequestedBackend(ctx, request, listener)
	if err != nil {
		return config, err
	}
	img, err := l.findImage(ctx, request.Image, listener)
	if err != nil {
		return config, err
	}
	config.Backend, config.Image, config.ImageID = backend.Info().Name, cmp.Or(request.ImageName, img.Ref), img.ID
	config.WorkDir, config.User = path.Join("/", cmp.Or(request.WorkDir, img.WorkDir, api.DefaultWorkDir)), cmp.Or(request.User, img.User)
	if config.AddUser && !accountName.MatchString(config.User) {
		return config, invalid("%.100q cannot be the name of a new user", config.User)
	}
	err = AddShared(&config, request.Shared)
	return config, err
}

// Complete fills in the limits that older sessions do not state, and checks a config, which may have come from another store.
func Complete(config sessions.Config) (sessions.Config, error) {
	config.Processes, config.MaxOutput = cmp.Or(config.Processes, api.DefaultProcesses), cmp.Or(config.MaxOutput, api.DefaultMaxOutput)
	return config, check(config)
}

func check(config sessions.Config) error {
	switch {
	case config.CPUs < 1 || config.CPUs > maxCPUs:
		return invalid("a sandbox has from 1 to %d CPUs, not %d", maxCPUs, config.CPUs)
	case config.Memory < minMemory || config.Memory > maxSize:
		return invalid("a sandbox has from %dM to %dT of memory, not %d bytes", minMemory>>20, maxSize>>40, config.Memory)
	case config.Disk < minDisk || config.Disk > maxSize:
		return invalid("a sandbox has from %dM to %dT of disk, not %d bytes", minDisk>>20, maxSize>>40, config.Disk)
	case config.Processes < minProcesses || config.Processes > maxProcesses:
		return invalid("a sandbox has from %d to %d processes, not %d", minProcesses, maxProcesses, config.Processes)
	case config.MaxOutput < minOutput || config.MaxOutput > maxOutput:
		return invalid("a step keeps from %dK to %dM of output, not %d bytes", minOutput>>10, maxOutput>>20, config.MaxOutput)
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
	return nil
}

// AddShared adds a request's shared paths to a new session's.
func AddShared(config *sessions.Config, others []sessions.SharedPath) error {
	if slices.ContainsFunc(others, func(p sessions.SharedPath) bool { return p.Path == "" }) {
		return invalid("a shared path needs a directory")
	}
	config.Shared = sessions.OverrideShared(config.Shared, config.WorkDir, others)
	within := func(dir, name string) bool {
		_, inside := sessions.Below(dir, name)
		return inside
	}
	if len(config.Shared) > sessions.MaxSharedPaths {
		return invalid("a session has up to %d shared paths, not %d", sessions.MaxSharedPaths, len(config.Shared))
	}
	for i, p := range config.Shared {
		switch {
		case !slices.Contains([]string{"", sessions.SharedReadOnly, sessions.SharedPrivate}, p.Mode):
			return invalid("a shared path has no mode %q: choose ro or private, or none to read and write", p.Mode)
		case strings.Contains(p.Path, "\x00") || len(p.Path) > guest.MaxTextLength,
			slices.ContainsFunc([]string{guest.Dir, "/proc", "/sys", "/dev"}, func(dir string) bool { return within(dir, p.Path) }):
			return invalid("%.100q cannot be a shared path", p.Path)
		case within(p.Path, config.WorkDir):
			return invalid("the shared path %s would make the whole workspace read-only: choose a directory in it, or beside it", p.Path)
		case slices.ContainsFunc(config.Shared[:i], func(q sessions.SharedPath) bool { return within(p.Path, q.Path) || within(q.Path, p.Path) }):
			return invalid("the shared path %s overlaps another", p.Path)
		}
		if err := shared.CheckName(p.Space); err != nil {
			return err
		}
	}
	return nil
}
