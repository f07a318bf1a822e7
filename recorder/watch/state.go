package watch

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/object"
)

// stateLife is how long an idle session can still be resumed into the same recording.
const stateLife = 30 * 24 * time.Hour

// state is what one hook leaves for the next. Losing it starts a new session, and loses no step.
type state struct {
	path string

	Project string
	// Session and Head are the IDs of the recording and of its last step, and LastCall that of the last call to end.
	Session, Head, LastCall string
	// Prompt waits for the step that it leads to.
	Prompt string
	Calls  []call
	// Background is set if work went on after the last turn.
	Background bool
	// Worktrees lists those that the agent has worked in.
	Worktrees []string
	// Stamps describes the files that the head's tree was read from.
	Stamps map[string]stamp
}

// call is a tool call that is under way.
type call struct {
	importer.ClaudeCall
	Started time.Time
}

// writes reports whether the call may change files itself. A sub-agent's calls are reported one by one.
func (c call) writes() bool {
	return !slices.Contains([]string{"Read", "Glob", "Grep", "WebFetch", "WebSearch", "Task", "Agent"}, c.Tool)
}

// delegates reports whether the call is the main agent's, and starts a sub-agent.
func (c call) delegates() bool { return c.SubAgent == "" && (c.Tool == "Task" || c.Tool == "Agent") }

func stateDir(store string) string { return filepath.Join(store, "watch") }

// load waits its turn, since Claude Code runs the hooks of parallel calls at once.
func (s *state) load(ctx context.Context, store, claudeSession string) (unlock func(), err error) {
	if err := os.MkdirAll(stateDir(store), 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(stateDir(store), object.Sum([]byte(claudeSession)).String()[:32])
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, err
	}
	if data, err := os.ReadFile(path); err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(s) != nil {
		*s = state{}
	}
	s.path = path
	return func() { _ = lock.Close() }, nil // exiting unlocks it too
}

func (s *state) save() error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(s); err != nil {
		return err
	}
	if err := os.WriteFile(s.path+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(s.path+".new", s.path)
}

// forgetOldStates only tidies up, so its errors do not matter.
func forgetOldStates(store string) {
	entries, _ := os.ReadDir(stateDir(store))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == "" && time.Since(info.ModTime()) > stateLife {
			path := filepath.Join(stateDir(store), entry.Name())
			_ = errors.Join(os.Remove(path), os.Remove(path+".lock"))
		}
	}
}
