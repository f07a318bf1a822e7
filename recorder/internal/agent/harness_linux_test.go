package agent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/tree"
)

const (
	key = "made-up-key-7f3a9c1e5b2d4680"
	// patience is long enough for a loaded or an emulated machine.
	patience = 4 * time.Minute
)

// user has an empty home, a project, a store, a made-up key, and a scripted model on loopback.
// Every base-URL variable leads to that model, so nothing can reach a vendor.
type user struct {
	*testing.T
	daemon  *recordertest.Daemon
	model   *scripted.Model
	project string
	env     []string
}

func newUser(t *testing.T, script func(scripted.Request) scripted.Answer) *user {
	u := &user{T: t, daemon: recordertest.NewDaemon(t), model: &scripted.Model{Script: script}, project: t.TempDir()}
	server := httptest.NewServer(u.model)
	t.Cleanup(server.Close)
	u.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm-256color", "STEPWIND_HOME=" + u.daemon.Store.Dir(),
		"ANTHROPIC_API_KEY=" + key, "OPENAI_API_KEY=" + key, "ANTHROPIC_BASE_URL=" + server.URL, "OPENAI_BASE_URL=" + server.URL + "/v1",
	}
	return u
}

func (u *user) write(name, text string) {
	require.NoError(u, os.WriteFile(filepath.Join(u.project, name), []byte(text), 0o644))
}

func (u *user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.Context(), patience)
	u.Cleanup(cancel)
	command := exec.CommandContext(ctx, u.daemon.Program, args...)
	command.Dir, command.Env = u.project, u.env
	return command
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (u *user) feed(input string, args ...string) outcome {
	u.Helper()
	command := u.command(args...)
	var stdout, stderr strings.Builder
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(u, err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func (u *user) try(args ...string) outcome { return u.feed("", args...) }

func (u *user) ok(args ...string) string {
	u.Helper()
	result := u.try(args...)
	require.Zero(u, result.code, "%v\n%s\n%s", args, result.stdout, result.stderr)
	return result.stdout
}

func decode[T any](u *user, args ...string) (value T) {
	u.Helper()
	require.NoError(u, json.Unmarshal([]byte(u.ok(append(args, "--json")...)), &value))
	return value
}

func (u *user) steps(session string) []jsonview.Step {
	return decode[jsonview.Log](u, "log", session).Steps
}

func (u *user) commands(session string) (commands []string) {
	for _, step := range u.steps(session) {
		commands = append(commands, step.Command)
	}
	return commands
}

// held waits for a session's next call to stop at a breakpoint.
func (u *user) held(session string) api.Held {
	ctx, cancel := context.WithTimeout(u.Context(), patience)
	defer cancel()
	stopped, err := u.daemon.WaitForHeld(ctx, session)
	require.NoError(u, err)
	return *stopped.Held
}

// awaitStep waits until a step is recorded, and its memory stored.
func (u *user) awaitStep(ref string) {
	require.Eventually(u, func() bool {
		at, err := sessions.Resolve(u.daemon.Store, ref)
		return err == nil && at.Step.Snapshot == sessions.SnapshotFull
	}, patience, 20*time.Millisecond, ref)
}

// finder is an io.WriterAt that gathers a part of a snapshot.
type finder []byte

func (f finder) WriteAt(data []byte, offset int64) (int, error) { return copy(f[offset:], data), nil }

// holds reports whether some text is in a step's memory, in its files, or in any file of the store as that lies on disk.
func (u *user) holds(ref, text string) (found bool) {
	u.awaitStep(ref)
	s := u.daemon.Store
	look := func(data []byte, err error) {
		require.NoError(u, err)
		found = found || bytes.Contains(data, []byte(text))
	}
	at, err := sessions.Resolve(s, ref)
	require.NoError(u, err)
	snapshot, err := s.Snapshot(at.Step.ID)
	require.NoError(u, err)
	for _, part := range snapshot.Parts {
		pages, err := blockmap.Load(s.Memory(), part)
		require.NoError(u, err)
		whole := make(finder, part.Size)
		look(whole, pages.CopyTo(u.Context(), s.Memory(), whole))
	}
	for entry, err := range tree.Open(s, at.Step.Tree).Walk("/") {
		require.NoError(u, err)
		look(blob.Read(s, entry.File.Content, entry.File.Content.Size))
	}
	look([]byte(u.ok("log", ref, "--json")), nil)
	require.NoError(u, filepath.WalkDir(s.Dir(), func(name string, entry fs.DirEntry, _ error) error {
		if relative, _ := filepath.Rel(s.Dir(), name); entry.IsDir() && (relative == "run" || relative == "tools" || relative == "images") {
			return fs.SkipDir
		}
		// Closing a file would drop this process's locks on the database, so another process reads it.
		if entry.Type().IsRegular() && exec.Command("grep", "-qF", text, name).Run() == nil {
			found = true
		}
		return nil
	}))
	return found
}

// window is a command on a pseudo-terminal, as a terminal shows it.
type window struct {
	*testing.T
	pty    *os.File
	screen *vt.SafeEmulator
	ended  chan error
}

func (u *user) open(args ...string) *window {
	command := u.command(args...)
	w := &window{T: u.T, screen: vt.NewSafeEmulator(110, 32), ended: make(chan error, 1)}
	var err error
	w.pty, err = pty.StartWithSize(command, &pty.Winsize{Cols: 110, Rows: 32})
	require.NoError(u, err)
	go func() { _, _ = io.Copy(w.pty, w.screen) }() // its answers to questions
	go func() {
		_, _ = io.Copy(w.screen, w.pty) // ends with an error when the program does
		w.ended <- command.Wait()
	}()
	u.Cleanup(func() { _, _ = w.screen.InputPipe().(io.Closer).Close(), w.pty.Close() })
	return w
}

func (w *window) sees(texts ...string) *window {
	w.Helper()
	for deadline := time.Now().Add(patience); len(texts) > 0; time.Sleep(20 * time.Millisecond) {
		shown := w.screen.Render()
		if strings.Contains(strings.Join(strings.Fields(ansi.Strip(shown)), " "), texts[0]) {
			texts = texts[1:]
		} else if time.Now().After(deadline) {
			w.Fatalf("never saw %q:\n%s", texts[0], ansi.Strip(shown))
		}
	}
	return w
}

func (w *window) types(keys string) *window {
	_, err := w.pty.WriteString(keys)
	require.NoError(w, err)
	return w
}

// says types a message, and sends it once it shows. Sooner, the Enter would be taken for a part of pasted text.
func (w *window) says(message string) *window {
	w.types(message).sees(message)
	time.Sleep(300 * time.Millisecond)
	return w.types("\r")
}

func (w *window) detach() { require.NoError(w, <-w.types("\x1d\x1d\x1d").ended) }
