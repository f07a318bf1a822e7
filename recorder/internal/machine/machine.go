// Package machine is one live sandbox: how it is configured and launched, and how its changes are captured.
package machine

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/recorder/internal/snapshot"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

// Machine is a live sandbox, with what is needed to record its next step. One goroutine uses it at a time.
type Machine struct {
	snapshot.Source
	Config    sessions.Config
	Secrets   *secret.Set
	Snapshots *snapshot.Series
	// Dir is a host directory that lasts as long as the machine.
	Dir string

	// proxy is nil if the machine has no network.
	proxy   *egress.Proxy
	pins    *Pins
	release func()
	closed  bool
	// keptFiles are the image files that the host has replaced, and that the machine has as they were.
	keptFiles []string

	// tree is the machine's files as of its last capture.
	tree object.ID
	// unreported is what the next step must tell, from before this machine started.
	unreported sessions.ResumePoint
}

// Assign gives a launched machine to a session. A prepared one is launched before its session is known.
func (m *Machine) Assign(config sessions.Config, from sessions.ResumePoint, listener api.Listener) {
	if m.Image.ID != config.ImageID {
		listener.Say(standInNotice)
	}
	if len(m.keptFiles) > 0 {
		listener.Say(fmt.Sprintf("the host has changed %d of the files that this snapshot has open, such as %q, so the sandbox keeps their earlier versions; --files-only uses the new ones", len(m.keptFiles), m.keptFiles[0]))
	}
	m.Config, m.unreported = config, from
	m.pins.change(m, func(p *Pin) { p.Paused = false })
	if len(config.AllowHosts) > 0 || config.Revised { // a branch that dropped its hosts still has programs that look for the proxy
		m.ServeNetwork()
	}
}

// Tell adds a notice to the machine's next step.
func (m *Machine) Tell(notice string) {
	if !slices.Contains(m.unreported.Notices, notice) {
		m.unreported.Notices = append(m.unreported.Notices, notice)
	}
}

// Notices returns what the machine's next step will tell.
func (m *Machine) Notices() []string { return m.unreported.Notices }

func (m *Machine) rules() egress.Rules {
	rules, _ := egress.ParseRules(m.Config.AllowHosts) // Complete has checked them
	return rules
}

// ServeNetwork serves the guest's proxy port for as long as the machine lives. With no allowed hosts, it refuses every request.
func (m *Machine) ServeNetwork() {
	if m.proxy != nil {
		return
	}
	m.proxy = egress.New(m.rules(), m.unreported.Requests)
	go func() {
		if err := m.Guest().ServeProxy(m.proxy.Serve); m.Died() == nil {
			slog.Error("serve a sandbox's network", "error", err)
		}
	}()
}

// SetHosts changes what the machine's new connections may reach. The guest must then be revised.
func (m *Machine) SetHosts(hosts []string) {
	m.Config.AllowHosts = hosts
	m.ServeNetwork()
	m.proxy.SetRules(m.rules())
}

// deathWait is how long a failed call waits to learn that the machine's death was the cause.
const deathWait = 200 * time.Millisecond

// Died returns why the machine has ended, if it has or is about to.
func (m *Machine) Died() error {
	select {
	case <-m.Done():
		return m.Err()
	case <-time.After(deathWait):
		return nil
	}
}

// Close kills the machine, and returns once its last snapshot has been stored. It may be called again, and on nil.
func (m *Machine) Close() (err error) {
	if m == nil || m.closed {
		return nil
	}
	m.closed = true
	if m.Machine != nil {
		err = m.Machine.Close()
	}
	if m.proxy != nil {
		m.proxy.Close()
	}
	if m.Snapshots != nil {
		m.Snapshots.Latest()
	}
	m.pins.remove(m)
	if m.release != nil {
		m.release()
	}
	return errors.Join(err, os.RemoveAll(m.Dir))
}

// Closed reports whether Close has been called.
func (m *Machine) Closed() bool { return m.closed }
