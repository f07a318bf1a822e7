package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// changeConfig applies a branch's changes to the config that it inherits. If they add secrets, it returns all the values
// to store with the branch. Call done once the branch is stored, or never will be.
func (m *Manager) changeConfig(config *sessions.Config, changes api.Changes) (values map[string]string, done func(), err error) {
	inherited, err := m.Keyring.Secrets(*config)
	if err != nil && len(changes.Secrets) > 0 {
		return nil, nil, err
	}
	all := api.NewSession{Env: changes.Env, Secrets: withReplaced(inherited.Environment(), changes.Secrets)}
	set, err := redactRequest(&all)
	if err == nil {
		err = m.Pool.Change(config, changes)
	}
	if err != nil || len(changes.Secrets) == 0 {
		return nil, func() {}, err
	}
	names := slices.Concat(config.Secrets, slices.Collect(maps.Keys(changes.Secrets)))
	done = m.Keyring.Add(set, config)
	config.Secrets = slices.Compact(slices.Sorted(slices.Values(names)))
	config.Env = slices.DeleteFunc(config.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return changes.Secrets[name] != ""
	})
	return all.Secrets, done, nil
}

// withReplaced adds secrets to earlier NAME=VALUE pairs. A value that is replaced may still be in memory or in a file, so it stays under another name.
func withReplaced(earlier []string, added map[string]string) map[string]string {
	values := map[string]string{}
	for _, pair := range earlier {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	for name, value := range added {
		if old := values[name]; old != "" && old != value {
			values[fmt.Sprintf("%.100s_earlier_%d", name, len(values))] = old
		}
		values[name] = value
	}
	return values
}

// SetHosts replaces the hosts that a session may reach, without stopping its machine.
func (m *Manager) SetHosts(ctx context.Context, name string, hosts []string) error {
	t, err := m.enter(ctx, name, passesHeld, api.Listener{})
	if err != nil {
		return err
	}
	defer t.end()
	err = m.Store.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(t.id, func(d *sessions.Details) { d.Config.AllowHosts, d.Config.Revised = hosts, true })
		return err
	})
	if err == nil && t.machine != nil {
		t.machine.SetHosts(hosts)
		err = m.Pool.Revise(t.machine)
	}
	if err != nil {
		return err
	}
	return m.Upload(t.session.Name, false) // or a lost recorder would bring back a host that was taken away
}
