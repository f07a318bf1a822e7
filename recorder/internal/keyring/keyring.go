// Package keyring holds the secrets of the sessions that the recorder is working with.
package keyring

import (
	"io"
	"maps"
	"sync"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/store"
)

// Keyring finds secrets by a session's SecretsKey. It is safe for concurrent use.
type Keyring struct {
	store *store.Store
	mu    sync.Mutex
	sets  map[string]*secret.Set
	// unsaved has the keys of sessions that are being created, and so are not in the store.
	unsaved map[string]bool
}

// New returns the keyring of a store.
func New(s *store.Store) *Keyring {
	return &Keyring{store: s, sets: map[string]*secret.Set{}, unsaved: map[string]bool{}}
}

// Add takes a new session's secrets, and names them in its config. Call done once the session is stored, or never will be.
func (k *Keyring) Add(set *secret.Set, config *sessions.Config) (done func()) {
	if set == nil {
		return func() {}
	}
	key := store.NewSecretsKey()
	config.Secrets, config.SecretsKey = set.Names(), key
	k.mu.Lock()
	defer k.mu.Unlock()
	k.sets[key], k.unsaved[key] = set, true
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.unsaved, key)
		_ = k.forgetUnused() // at worst they stay until the next rm or gc
	}
}

// Secrets returns a session's secrets, or nil if it has none.
func (k *Keyring) Secrets(config sessions.Config) (set *secret.Set, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if set = k.sets[config.SecretsKey]; set != nil {
		return set, nil
	}
	if set, err = k.store.Secrets(config.SecretsKey); set != nil {
		k.sets[config.SecretsKey] = set
	}
	return set, err
}

// Of is Secrets for text that has no machine yet. Secrets that cannot be read are reported when one starts.
func (k *Keyring) Of(session sessions.Session) *secret.Set {
	set, _ := k.Secrets(session.Config)
	return set
}

// DropUnused deletes the secrets that no session has any longer, from memory and from the store.
func (k *Keyring) DropUnused() error {
	k.mu.Lock()
	err := k.forgetUnused()
	k.mu.Unlock()
	if err != nil {
		return err
	}
	return k.store.DropUnusedSecrets()
}

func (k *Keyring) forgetUnused() error {
	if len(k.sets) == 0 {
		return nil
	}
	all, err := k.store.Sessions()
	used := maps.Clone(k.unsaved)
	for _, session := range all {
		used[session.Config.SecretsKey] = true
	}
	maps.DeleteFunc(k.sets, func(key string, _ *secret.Set) bool { return err == nil && !used[key] })
	return err
}

// Refuse is for text that must stay as it was typed, and so cannot be redacted.
func Refuse(set *secret.Set, what, text string) error {
	if redacted := set.Redact(text); redacted != text {
		return sessions.Errorf(sessions.ErrInvalid, "%s %.200q would store a secret as it is: leave the secret out of it", what, redacted)
	}
	return nil
}

// Log is a writer that takes every secret in the keyring out of each write.
type Log struct {
	io.Writer
	Keyring *Keyring
}

func (l Log) Write(data []byte) (int, error) {
	text := string(data)
	l.Keyring.mu.Lock()
	for _, set := range l.Keyring.sets {
		text = set.Redact(text)
	}
	l.Keyring.mu.Unlock()
	_, err := io.WriteString(l.Writer, text)
	return len(data), err
}
