package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/container"
	runsc "gvisor.dev/gvisor/runsc/sandbox"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

const containerID = "sandbox"

// sandbox serves the control calls, which come one at a time.
type sandbox struct {
	config control.Config
	ended  chan error

	root      *rootFS
	runsc     *config.Config
	container *container.Container
	memory    *memoryWatch
	// notices have not been asked for yet.
	notices []string
}

func (s *sandbox) prepare(c control.Config, _ *wire.Stream) (err error) {
	log.SetLevel(log.Warning)
	s.config = c
	if s.root, err = prepareRoot(c); err != nil {
		return err
	}
	if err := confineTo(c.CPUs); err != nil {
		s.notices = append(s.notices, fmt.Sprintf("this host does not let a process choose its CPUs (%v), so --cpus does not limit the sandbox", err))
	}
	return os.Mkdir(control.SnapshotDir, 0o700)
}

func (s *sandbox) unenforced(_ any, stream *wire.Stream) error {
	notices := s.notices
	s.notices = nil
	return stream.Send(notices)
}

func (s *sandbox) breaches(_ any, stream *wire.Stream) error {
	return stream.Send(s.memory.takeBreaches())
}

func (s *sandbox) create(any, *wire.Stream) (err error) {
	if layerSocket, err = s.root.packLayer(s.config); err != nil {
		return err
	}
	if s.runsc, err = runscConfig(); err != nil {
		return err
	}
	spec, err := writeBundle(s.config)
	if err != nil {
		return err
	}
	s.container, err = container.New(s.runsc, container.Args{ID: containerID, Spec: spec, BundleDir: bundleDir})
	return withRunscLog(err)
}

func (s *sandbox) start(snapshot string, _ *wire.Stream) (err error) {
	if snapshot == "" {
		err = s.container.Start(s.runsc)
	} else {
		err = s.container.Restore(s.runsc, filepath.Join(control.SnapshotDir, snapshot), false, false, nil)
	}
	if err != nil {
		return withRunscLog(err)
	}
	sentry, err := os.FindProcess(s.container.SandboxPid())
	if err != nil {
		return err
	}
	s.memory = &memoryWatch{sandbox: s.container.Sandbox, limit: s.config.Memory, room: kernelRoom + s.config.Disk/control.DiskPerName*roomPerFile, end: func(err error) { s.ended <- err }}
	if err := s.memory.start(sentry.Pid); err != nil {
		s.notices = append(s.notices, fmt.Sprintf("the sandbox's memory cannot be measured on this host (%v), so --memory does not limit it", err))
	}
	go func() {
		state, err := sentry.Wait()
		s.ended <- withRunscLog(errors.Join(fmt.Errorf("the sandbox ended (%v)", state), err))
	}()
	return nil
}

func (s *sandbox) pause(paused bool, _ *wire.Stream) error {
	if paused {
		s.memory.setPaused(true)
		return s.container.Sandbox.Pause(containerID)
	}
	defer s.memory.setPaused(false)
	return s.container.Sandbox.Resume(containerID)
}

func (s *sandbox) save(snapshot string, _ *wire.Stream) error {
	dir := filepath.Join(control.SnapshotDir, snapshot)
	err := os.Mkdir(dir, 0o700)
	if err == nil {
		// Zero pages are left in: the store drops them, and taking them out would shift the rest.
		err = s.container.Sandbox.Checkpoint(s.runsc, containerID, dir, runsc.CheckpointOpts{Compression: statefile.CompressionLevelNone, Resume: true})
	}
	return errors.Join(err, s.pause(false, nil))
}
