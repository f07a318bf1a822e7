// Package agent runs an agent's own program inside a session's machine. It serves
// the program's calls to its model, and ends a step at each of them.
//
// The parts that need no machine are elsewhere: sessions/conversation turns model calls
// into steps, vmm/guest/screen keeps the terminal's picture, upstream holds the key,
// and agentsetup prepares Claude Code and Codex in the client.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/recorder/internal/upstream"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/guest"
)

// maxPrompt bounds a message that is added to a conversation, in bytes.
const maxPrompt = 1 << 20

// Manager holds the agents that are awake. It is safe for concurrent use.
type Manager struct {
	sessions *session.Manager
	mu       sync.Mutex
	// runs is by the guest of each one's machine.
	runs map[*guest.Client]*run
}

// NewManager returns a manager with no agent awake.
func NewManager(owners *session.Manager) *Manager {
	return &Manager{sessions: owners, runs: map[*guest.Client]*run{}}
}

func invalid(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}

// Run starts a session's agent, or lets it go on from the head, with nobody attached.
func (m *Manager) Run(ctx context.Context, name string, request api.RunAgent, listener api.Listener) (none api.AgentState, err error) {
	found, err := sessions.Find(m.sessions.Store, name)
	if err == nil {
		err = m.checkRun(found.ID, request)
	}
	if err != nil {
		return none, err
	}
	r, woke, err := m.wake(ctx, found.ID, options{RunAgent: request}, listener)
	if err == nil && !woke {
		err = r.goOn(request)
	}
	if err != nil {
		return none, err
	}
	if !request.Detach {
		listener, flush := r.resident.Redacting(listener)
		defer flush()
		err = r.wait(ctx, listener)
	}
	if errors.Is(context.Cause(ctx), context.Canceled) { // Ctrl-C must not leave it spending
		_, err = m.sessions.Stop(context.WithoutCancel(ctx), found.ID)
		return none, cmp.Or(err, fmt.Errorf("interrupted: the agent is stopped, and `stepwind attach %s` goes on with it", found.Name))
	}
	return r.report(err)
}

// Retry branches at a step, and runs the agent on from there.
func (m *Manager) Retry(ctx context.Context, ref string, request api.RetryAgent, listener api.Listener) (none api.AgentState, err error) {
	if err := m.checkRun(ref, request.RunAgent); err != nil {
		return none, err
	}
	branch, err := m.branch(ctx, ref, request.Branch, listener)
	if err != nil {
		return none, err
	}
	return m.Run(ctx, branch.ID, request.RunAgent, listener)
}

// Attach connects a client to the agent at a step, on a new branch unless the step is a head.
func (m *Manager) Attach(ctx context.Context, ref string, first api.AgentInput, input <-chan api.AgentInput, listener api.Listener) (none api.AgentState, err error) {
	at, err := sessions.Resolve(m.sessions.Store, ref)
	if err != nil {
		return none, err
	}
	target := at.Session
	if at.IsHead() && first.Name == "" && !first.Trust {
		err = m.checkPresent(at)
	} else if err = m.checkRun(ref, api.RunAgent{Access: first.Access}); err == nil {
		target, err = m.branch(ctx, ref, api.Branch{Name: first.Name, Revive: api.Revive{Trust: first.Trust}}, listener)
	}
	if err != nil {
		return none, err
	}
	window := guest.Window{Columns: first.Columns, Rows: first.Rows}.Bounded()
	r, woke, err := m.wake(ctx, target.ID, options{RunAgent: api.RunAgent{Access: first.Access}, attended: true, window: window}, listener)
	if err != nil {
		return none, err
	}
	listener, flush := r.resident.Redacting(listener)
	defer flush()
	return r.report(r.view(ctx, woke, first, input, listener))
}

func (m *Manager) branch(ctx context.Context, ref string, request api.Branch, listener api.Listener) (sessions.Session, error) {
	if request.FilesOnly {
		return sessions.Session{}, invalid("an agent's conversation is in its memory, so it cannot go on from the files alone")
	}
	branch, err := m.sessions.Branch(ctx, ref, request, listener)
	if err == nil {
		listener.Say(fmt.Sprintf("branched %s at step %d", branch.Name, branch.Steps))
	}
	return branch, err
}

// checkRun finds what it can of mistakes, before a branch or a machine is made for nothing.
func (m *Manager) checkRun(ref string, request api.RunAgent) error {
	at, err := sessions.Resolve(m.sessions.Store, ref)
	if err == nil {
		err = m.checkPresent(at)
	}
	if err != nil {
		return err
	}
	if len(request.Prompt)+len(request.Model) > maxPrompt || request.Prompt != "" && strings.TrimSpace(request.Prompt) == "" {
		return invalid("a prompt must hold some text, and at most %d MiB", maxPrompt>>20)
	}
	last, err := m.latest(at.Step.ID, isAgents)
	if err == nil && last.Kind == sessions.KindMessage && last.ExitCode != nil {
		return sessions.Errorf(sessions.ErrConflict, "the agent had ended by %s: go back to an earlier step, such as %s", at, at.Session.Ref(last.Number-1))
	}
	if err == nil {
		_, err = upstream.New(*at.Session.Config.Agent, request.Access)
	}
	return err
}

// checkPresent says why a step cannot have an agent in it, if it cannot.
func (m *Manager) checkPresent(at sessions.Position) error {
	if at.Session.Config.Agent == nil {
		return invalid("%s has no agent inside its sandbox: record one with `stepwind agent -- PROGRAM`", at.Session.Name)
	}
	hasMemory := func(step sessions.Step) bool { return step.Snapshot != sessions.SnapshotFiles }
	live := slices.ContainsFunc(m.sessions.Machines(), func(live api.Machine) bool { return live.SessionID == at.Session.ID })
	if at.Step.Number == 0 || hasMemory(at.Step) || at.IsHead() && live {
		return nil
	}
	earlier, err := m.latest(at.Step.ID, hasMemory)
	if err != nil {
		return err
	}
	return sessions.Errorf(sessions.ErrConflict, "%s has only its files (%s), and the agent was in its memory: the nearest step to go on from is %s",
		at, cmp.Or(at.Step.SnapshotNote, "no memory was stored"), at.Session.Ref(earlier.Number))
}

func isAgents(step sessions.Step) bool {
	return step.Kind == sessions.KindMessage || step.Call.Tool != ""
}

// latest returns the last step up to a given one that meets a condition, or else step 0.
func (m *Manager) latest(id string, meets func(sessions.Step) bool) (sessions.Step, error) {
	for {
		step, err := m.sessions.Store.Step(id)
		if err != nil || step.Number == 0 || meets(step) {
			return step, err
		}
		id = step.Parent
	}
}

// wake returns the run in a session's machine, and says whether it had to be woken.
func (m *Manager) wake(ctx context.Context, sessionID string, o options, listener api.Listener) (r *run, woke bool, err error) {
	err = m.sessions.WithResident(ctx, sessionID, listener, func(resident *session.Resident) error {
		m.mu.Lock()
		r = m.runs[resident.Guest]
		m.mu.Unlock()
		if r != nil && r.life.Err() == nil {
			return r.renew(*resident.Session.Config.Agent, o.Access)
		}
		last, err := m.latest(resident.Session.Head, isAgents)
		if err != nil {
			return err
		}
		o.last = last.Number
		if r, err = wake(ctx, m.sessions, resident, o, listener); err != nil {
			return err
		}
		woke = true
		m.mu.Lock()
		defer m.mu.Unlock()
		m.runs[resident.Guest] = r
		context.AfterFunc(r.life, func() { m.forget(r) })
		return nil
	})
	if err == nil && (o.Access.URL != "" || o.Access.MaxCalls != nil || o.Model != "") {
		r.setDetails(func(d *sessions.Details) { remember(d, o.RunAgent) })
	}
	return r, woke, err
}

func (m *Manager) forget(r *run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.runs[r.guest] == r {
		delete(m.runs, r.guest)
	}
}

// remember makes a run's choices the defaults of the session's later runs.
func remember(d *sessions.Details, request api.RunAgent) {
	agent := *d.Config.Agent
	agent.ModelURL, agent.MaxCalls = cmp.Or(request.Access.URL, agent.ModelURL), *cmp.Or(request.Access.MaxCalls, &agent.MaxCalls)
	d.Config.Agent = &agent
	if request.Model != "" && d.Labels["model"] != "" {
		d.Labels["model"] = request.Model
	}
}

// setDetails changes what the session says of itself. Nothing depends on that, so a failure only loses the change.
func (r *run) setDetails(change func(*sessions.Details)) {
	_ = r.sessions.Store.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(r.resident.Session.ID, change)
		return err
	})
	r.sessions.Events.SessionsChanged(r.resident.Session.ID)
}
