package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
)

const freshNotice = "this is a fresh machine with the earlier files, but none of the earlier processes or variables"

// Resume starts a session's own machine, at its resume point or else at its head.
// If its last machine ended with no resume point, loss says why.
func (p *Pool) Resume(ctx context.Context, head sessions.Position, loss string, listener api.Listener) (m *machine.Machine, err error) {
	if head.Step.HasFiles && head.Session.Config.Backend == "" {
		return nil, api.ReasonNeedsFilesOnly.Mark(sessions.Errorf(sessions.ErrInvalid, "%s was watched on the host, and has no sandbox: start one with `stepwind branch %[1]s NAME --files-only`", head.Session.Name))
	}
	defer func() { err = withCure(err, head, "restore "+head.Session.Name) }()
	allowGC, err := p.store.Hold() // until the machine has pinned what it starts from
	if err != nil {
		return nil, err
	}
	defer allowGC()
	from, err := p.store.ResumePoint(head.Session.ID)
	notice := ""
	if err == nil && from == nil {
		from = new(sessions.ResumePoint)
		*from, notice, err = p.PointAt(ctx, head, api.Revive{}, listener)
	}
	if err == nil {
		m, err = p.Start(ctx, head.Session.Config, *from, listener)
	}
	switch {
	case err != nil:
	case from.Snapshot == nil:
		m.Tell(cmp.Or(notice, freshNotice))
	case loss != "":
		m.Tell(fmt.Sprintf("%s, so the machine went on from %s, without what background jobs did since", loss, head))
	}
	return m, err
}

// Revive starts a machine at a step. The command is what the user would run again with --files-only.
func (p *Pool) Revive(ctx context.Context, at sessions.Position, how api.Revive, command string, listener api.Listener) (m *machine.Machine, err error) {
	defer func() { err = withCure(err, at, command) }()
	allowGC, err := p.store.Hold() // until the machine has pinned what it starts from
	if err != nil {
		return nil, err
	}
	defer allowGC()
	from, lost, err := p.PointAt(ctx, at, how, listener)
	config := at.Session.Config
	switch {
	case err != nil:
	case from.Snapshot != nil && how.Backend != "" && how.Backend != from.Snapshot.Backend:
		command += " --backend " + how.Backend
		err = machine.MemoryError{Cause: fmt.Errorf("it was taken on %s", from.Snapshot.Backend)}
	case from.Snapshot != nil:
		config.Backend = from.Snapshot.Backend
	case config.ImageID == "": // a session watched on the host gets its first sandbox
		config, err = p.Configure(ctx, api.NewSession{
			Backend: how.Backend, Image: config.Image, WorkDir: config.WorkDir, Shared: config.Shared, Env: config.Env, SetupFilesID: config.SetupFiles,
			CPUs: config.CPUs, MemoryBytes: config.Memory, DiskBytes: config.Disk, AllowHosts: config.AllowHosts,
		}, listener)
		config.Secrets, config.SecretsKey = at.Session.Config.Secrets, at.Session.Config.SecretsKey
	default:
		config.Backend = cmp.Or(how.Backend, config.Backend)
		err = p.ChooseBackend(ctx, &config, listener)
	}
	if err == nil {
		m, err = p.Start(ctx, config, from, listener)
	}
	if err != nil {
		return nil, err
	}
	if from.Snapshot == nil {
		m.Tell(freshNotice)
	}
	if lost != "" {
		listener.Say(lost)
	}
	return m, nil
}

// Fork starts a machine at a step, to be thrown away. It reaches the session's hosts only if network is set.
func (p *Pool) Fork(ctx context.Context, at sessions.Position, how api.Revive, network bool, listener api.Listener) (*machine.Machine, error) {
	withheld := !network && len(at.Session.Config.AllowHosts) > 0
	if withheld {
		at.Session.Config.AllowHosts = nil
	}
	m, err := p.Revive(ctx, at, how, fmt.Sprint("branch ", at, " NAME"), listener)
	if err != nil {
		return nil, err
	}
	// It gets the shared files that its step saw, so that a check has the same answer on any day.
	if len(at.Step.Shared) > 0 {
		if err := m.CopyShared(p.store, at.Step.Shared); err != nil {
			return nil, errors.Join(fmt.Errorf("copy the shared files of %s: %w", at, err), m.Close())
		}
	}
	if withheld {
		m.ServeNetwork() // its programs still look for a proxy, and are better refused than kept waiting
	}
	return m, nil
}

// PointAt returns what a step's machine starts from, once its snapshot is
// stored. If the step has no memory to give, lost is a notice that says so.
func (p *Pool) PointAt(ctx context.Context, at sessions.Position, how api.Revive, listener api.Listener) (point sessions.ResumePoint, lost string, err error) {
	if !at.Step.HasFiles {
		return point, "", api.ReasonNeedsRerun.Mark(sessions.Errorf(sessions.ErrInvalid, "%s was not recorded in a sandbox, so it has no machine: give it one with `stepwind rerun %s --name NAME`", at, at.Session.Name))
	}
	point.Tree = at.Step.Tree
	if how.FilesOnly {
		return point, "", nil
	}
	step, err := p.saver.Settled(ctx, at.Step.ID)
	if err != nil {
		return point, "", err
	}
	if err = remote.FetchMemory(ctx, p.store, at, how.Trust, remote.Listener{Notice: listener.Say}); err == nil {
		point.Snapshot, err = p.store.Snapshot(step.ID)
	} else if !errors.Is(err, remote.ErrForeign) {
		err = FetchError{err}
	}
	switch {
	case err != nil:
		err = machine.MemoryError{Cause: err}
	case point.Snapshot != nil && point.Snapshot.Foreign && !how.Trust:
		err = machine.MemoryError{Cause: remote.ErrForeign}
	case point.Snapshot == nil && at.Session.Config.Backend == "":
		lost = at.Session.Name + " was watched on the host, so its sandboxes have only the workspace's files"
	case point.Snapshot == nil:
		lost = fmt.Sprintf("%s has only its files (%s), so its processes and variables are lost", at, cmp.Or(step.SnapshotNote, "no memory was stored"))
	}
	return point, lost, err
}

// FetchError is a failure to fetch memory from a remote, which may pass.
type FetchError struct{ error }

func (e FetchError) Unwrap() error { return e.error }

// withCure names the command that gets round a MemoryError.
func withCure(err error, at sessions.Position, command string) error {
	if !errors.As(err, new(machine.MemoryError)) {
		return err
	}
	return api.ReasonNeedsFilesOnly.Mark(fmt.Errorf("the memory of %s cannot be restored: %w; `stepwind %s --files-only` starts afresh with its files", at, err, command))
}
