package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// grant writes a setup's files and opens the proxy's port, where that is not done yet.
func (a *Agent) grant(setup guest.Setup) error {
	for name, text := range setup.Files {
		if old, err := os.ReadFile(name); err == nil && string(old) == text {
			continue // writing it would show in the next step's trace
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := writeFile(name, strings.NewReader(text)); err != nil {
			return err
		}
	}
	if setup.Proxy {
		return a.tunnels.listen()
	}
	return nil
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (a *Agent) serveRevise(setup guest.Setup, _ *wire.Stream) error {
	a.turn.Lock()
	defer a.turn.Unlock()
	if err := a.grant(setup); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// A variable that is as it was in the last setup stays as the session has made it since.
	changed := slices.DeleteFunc(lastOfEach(setup.Env), func(pair string) bool { return slices.Contains(a.identity.env, pair) })
	a.identity.env = lastOfEach(slices.Concat(a.identity.env, changed))
	var exports strings.Builder
	for _, pair := range changed {
		if name, value, _ := strings.Cut(pair, "="); shellName.MatchString(name) {
			fmt.Fprintf(&exports, "export %s=%s\n", name, guest.Quote(value))
		}
	}
	for _, in := range a.interpreters {
		in.newEnv = append(in.newEnv, changed...)
	}
	a.catchUp += exports.String()
	// Interpreters that start later read these, which would bring the old values back.
	for _, name := range []string{stateFile, exportsFile} {
		saved, err := os.ReadFile(name)
		if err != nil || len(changed) == 0 {
			continue
		}
		if err := os.WriteFile(name, append(saved, exports.String()...), 0o644); err != nil {
			return err
		}
	}
	return nil
}
