package machine

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

const maxSetupFiles = 4 << 20

// setupFor returns what a machine's guest must be told of its config.
func (l *Launcher) setupFor(m *Machine) (guest.Setup, error) {
	rules := m.rules()
	setup := guest.Setup{Dir: m.Config.WorkDir, User: m.Config.User, AddUser: m.Config.AddUser, Processes: m.Config.Processes, Proxy: len(rules) > 0}
	if setup.Proxy {
		setup.Env = rules.Environment(guest.ProxyAddress)
	}
	// The set also has the values that a branch replaced, which must still be redacted.
	secrets := slices.DeleteFunc(m.Secrets.Environment(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(m.Config.Secrets, name)
	})
	setup.Env = slices.Concat(m.Image.Env, setup.Env, m.Config.Env, secrets)
	var err error
	setup.Files, err = l.setupFiles(m.Config.SetupFiles)
	return setup, err
}

// Revise tells a restored machine of the hosts, variables and secrets that its session has gained since the snapshot.
func (l *Launcher) Revise(m *Machine) error {
	setup, err := l.setupFor(m)
	if err != nil {
		return err
	}
	ctx, cancel := FileContext(maxSetupFiles)
	defer cancel()
	if err := m.Guest().Revise(ctx, setup); err != nil {
		return MemoryError{err}
	}
	return nil
}

// Change applies all of a branch's changes to the config that it inherits, but for the values of its secrets.
func (l *Launcher) Change(config *sessions.Config, changes api.Changes) (err error) {
	config.CPUs = cmp.Or(changes.CPUs, config.CPUs)
	config.Memory, config.Disk = cmp.Or(changes.MemoryBytes, config.Memory), cmp.Or(changes.DiskBytes, config.Disk)
	if changes.NoNetwork {
		config.AllowHosts = nil
	}
	for _, host := range changes.AllowHosts {
		if !slices.Contains(config.AllowHosts, host) {
			config.AllowHosts = append(slices.Clip(config.AllowHosts), host)
		}
	}
	config.Env = slices.Concat(config.Env, changes.Env)
	if changes.NoNetwork || len(changes.AllowHosts)+len(changes.Secrets)+len(changes.Env)+len(changes.SetupFiles) > 0 {
		config.Revised = true
	}
	config.SetupFiles, err = l.addSetupFiles(config.SetupFiles, changes.SetupFiles)
	return err
}

// Setup files, such as a bundle of certificates, are too large for the details that every listing reads.
// So the store keeps each set in a file, and a config has its hash.

func (l *Launcher) setupFiles(id string) (map[string]string, error) {
	files := map[string]string{}
	if id == "" {
		return files, nil
	}
	data, err := os.ReadFile(l.store.SetupFilesPath(id))
	if err == nil {
		err = json.Unmarshal(data, &files)
	}
	if err != nil {
		return nil, fmt.Errorf("read the session's setup files: %w", err)
	}
	return files, nil
}

// addSetupFiles stores a set with more files, and returns its ID.
func (l *Launcher) addSetupFiles(id string, more map[string]string) (string, error) {
	files, err := l.setupFiles(id)
	if err != nil || len(more) == 0 {
		return id, err
	}
	for name := range more {
		if !path.IsAbs(name) || strings.Contains(name, "\x00") {
			return "", invalid("the setup file %.100q must be an absolute path in the sandbox", name)
		}
	}
	maps.Copy(files, more)
	data, _ := json.Marshal(files) // strings always encode
	if len(data) > maxSetupFiles {
		return "", invalid("a session has up to %d MiB of setup files", maxSetupFiles>>20)
	}
	id = fmt.Sprintf("%.16x", sha256.Sum256(data))
	name := l.store.SetupFilesPath(id)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(name), "new")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return id, os.Rename(file.Name(), name)
}
