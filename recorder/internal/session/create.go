package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/keyring"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/store"
)

// New boots a sandbox and starts a session whose step 0 is that sandbox.
func (m *Manager) New(ctx context.Context, request api.NewSession, listener api.Listener) (sessions.Session, error) {
	return m.NewWith(ctx, request, listener, func(*sessions.Details) {})
}

// NewWith is New for a caller that adds to the session's details before anyone can see it.
func (m *Manager) NewWith(ctx context.Context, request api.NewSession, listener api.Listener, amend func(*sessions.Details)) (session sessions.Session, err error) {
	if err := m.checkNewName(request.Name, request.NamePrefix); err != nil {
		return session, err
	}
	workspace, err := m.Uploads.OpenIfAny(request.Workspace)
	if err != nil {
		return session, fmt.Errorf("copy the workspace: %w", err)
	}
	defer workspace.Close()
	agent := cmp.Or(request.Agent, &api.NewAgent{})
	settings, err := m.Uploads.OpenIfAny(agent.Files)
	if err != nil {
		return session, fmt.Errorf("copy the agent's settings: %w", err)
	}
	defer settings.Close()
	files, err := m.useBuiltImage(&request)
	if err != nil {
		return session, err
	}
	secrets, err := redactRequest(&request)
	if err != nil {
		return session, err
	}
	config, err := m.Pool.Configure(ctx, request, listener)
	if err != nil {
		return session, err
	}
	defer m.Keyring.Add(secrets, &config)()
	booted, base, err := m.boot(ctx, config, files, request.WorkspaceBase, listener)
	if err != nil {
		return session, err
	}

	var t *turn
	defer func() { t.end() }()
	session.Details = sessions.Details{Config: config, Task: request.Task, Labels: request.Labels}
	amend(&session.Details)
	if source := request.Source; source != nil {
		// `apply` writes to the folder unasked, so only a client that can write the store may name it.
		session.Source = &sessions.Source{Prefix: source.Prefix, Ignore: source.Ignore}
	}
	start := step.Start(workspace, request.Source, settings, agent.Home)
	start.Base = base
	a := m.Pipeline.Begin(start, sessions.Position{Session: session}, booted, listener)
	_, save, err := a.Commit(ctx, func(tx *store.Tx, start store.NewStep) (sessions.Step, error) {
		name, err := freeName(tx, request.Name, request.NamePrefix)
		if err == nil {
			session, err = tx.Create(name, session.Details, start)
		}
		if err == nil && secrets != nil {
			err = m.Store.KeepSecrets(tx, config.SecretsKey, request.Secrets)
		}
		if err == nil && request.Paused {
			err = tx.SetBreakpoints(session.ID, sessions.Breakpoints{Pause: &sessions.Pause{Reason: "paused"}})
		}
		if err == nil {
			t = m.claim(session.ID) // before anyone else can see the session
		}
		return sessions.Step{ID: session.Head, Session: session.ID, Record: start.Record}, err
	})
	if err != nil {
		return sessions.Session{}, err
	}
	t.setMachine(booted)
	t.save = save
	return session, m.Upload(session.Name, false)
}

// redactRequest returns a request's secrets, and takes them out of the rest of it.
func redactRequest(request *api.NewSession) (*secret.Set, error) {
	set, err := secret.NewSet(request.Secrets)
	if err != nil {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%w", err)
	}
	for _, pair := range request.Env {
		if name, _, _ := strings.Cut(pair, "="); request.Secrets[name] != "" || set.Redact(pair) != pair {
			return nil, sessions.Errorf(sessions.ErrInvalid, "--env %s would store a secret as it is: pass it only with --secret", set.Redact(name))
		}
	}
	if agent := request.Agent; agent != nil {
		if err := keyring.Refuse(set, "the agent's command", strings.Join(slices.Concat(agent.Args, agent.Env), " ")); err != nil {
			return nil, err
		}
	}
	request.Task, request.Labels = set.Redact(request.Task), maps.Clone(request.Labels)
	for key, value := range request.Labels {
		if err := keyring.Refuse(set, "the label", key); err != nil {
			return nil, err
		}
		request.Labels[key] = set.Redact(value)
	}
	return set, nil
}

// checkNewName fails early, before a machine is started for nothing.
func (m *Manager) checkNewName(name, prefix string) error {
	if name == "" && prefix != "" {
		return sessions.CheckName(prefix)
	}
	return m.Store.CheckFree(name)
}

func freeName(tx *store.Tx, name, prefix string) (string, error) {
	if name != "" {
		return name, nil
	}
	return tx.FreeName(prefix)
}
