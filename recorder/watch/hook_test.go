package watch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

type fields = map[string]any

// claude plays Claude Code's part in a project of its own.
type claude struct {
	t          testing.TB
	store      *store.Store
	options    Options
	transcript string
}

func newClaude(t testing.TB) *claude {
	project, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Setenv("HOME", t.TempDir())
	s := sessionstest.Open(t)
	return &claude{t, s, Options{Store: s.Dir(), Project: project}, filepath.Join(t.TempDir(), "session.jsonl")}
}

func (c *claude) send(name string, parts ...fields) {
	event := fields{"session_id": "0123456789", "hook_event_name": name, "cwd": c.options.Project, "transcript_path": c.transcript}
	for _, part := range parts {
		maps.Copy(event, part)
	}
	data, err := json.Marshal(event)
	assert.NoError(c.t, err)
	assert.NoError(c.t, Hook(c.t.Context(), bytes.NewReader(data), c.options))
}

func tool(id, name string, input fields) fields {
	return fields{"tool_use_id": id, "tool_name": name, "tool_input": input}
}

func (c *claude) run(script string) string {
	command := exec.Command("sh", "-c", script)
	command.Dir = c.options.Project
	output, err := command.CombinedOutput()
	require.NoError(c.t, err, string(output))
	return string(output)
}

func (c *claude) bash(script string) {
	call := tool(script, "Bash", fields{"command": script})
	c.send(startEvent, call)
	c.send(successEvent, call, fields{"tool_response": fields{"stdout": c.run(script), "stderr": ""}})
}

func (c *claude) steps() []sessions.Step {
	all, err := c.store.Sessions()
	require.NoError(c.t, err)
	require.Len(c.t, all, 1)
	steps, err := c.store.Steps(all[0].Head, 0, all[0].Steps)
	require.NoError(c.t, err)
	return steps
}

// changes sums up each step's trace.
func (c *claude) changes() (lines []string) {
	for _, step := range c.steps() {
		trace, err := step.LoadTrace(c.store)
		require.NoError(c.t, err)
		var words []string
		for _, change := range trace.Files {
			words = append(words, fmt.Sprint(change.Op(), " ", strings.TrimPrefix(change.Path, c.options.Project+"/")))
		}
		lines = append(lines, strings.Join(words, ", "))
	}
	return lines
}

func TestEachCallHasItsRealChanges(t *testing.T) {
	c := newClaude(t)
	c.run("echo one > a; echo same > b; mkfifo pipe")
	c.send(promptEvent, fields{"prompt": "tidy up"})
	c.bash("echo two > a; ln -s /etc link; echo done")
	c.bash("touch -r a ref; echo six > a; touch -r ref a; rm ref")
	c.run("echo mine > b")
	c.bash("mkdir d; mv a d/c; chmod +x b")
	c.bash("rm -r d; truncate -s 100M huge || dd of=huge bs=1 count=0 seek=104857600")
	c.bash("true")
	require.Equal(t, []string{
		"created a, created b", "modified a, created link", "modified a", "modified b", "modified b, created d, renamed d/c", "deleted d, deleted d/c", "",
	}, c.changes())

	steps := c.steps()
	stdout, err := steps[1].Output.Stdout.Read(c.store)
	require.NoError(t, err)
	require.Equal(t, []any{"done\n", 0, "tidy up", sessions.KindExec}, []any{string(stdout), *steps[1].ExitCode, steps[1].Agent.Prompt, steps[1].Kind})
	require.Equal(t, "changes made outside tool calls", steps[3].Command)
	require.Contains(t, steps[5].Notices[0], "huge was left out: over the limit")
	require.Empty(t, steps[6].Notices)
}

func TestCredentialsAreFlaggedAndMasked(t *testing.T) {
	c := newClaude(t)
	c.send(promptEvent, fields{"prompt": "log in"})
	c.bash("echo " + sessionstest.Token() + " | tee auth")
	steps := c.steps()
	step := steps[len(steps)-1]
	var places []string
	for _, finding := range step.Findings {
		places = append(places, finding.In)
	}
	require.Equal(t, []string{"command", "stdout", "arguments", "file"}, places)
	stdout, err := step.Output.Stdout.Read(c.store.Masked(sessions.MaskAll))
	require.NoError(t, err)
	require.Regexp(t, `^.{4}\*{36}\n$`, string(stdout))
}

func TestFailedDeniedAndUnfinishedCalls(t *testing.T) {
	c := newClaude(t)
	for i, failure := range []string{"Exit code 3\nno such thing", "Command exited with non-zero status code 4"} {
		call := tool(fmt.Sprint(i), "Bash", fields{"command": "false"})
		c.send(startEvent, call)
		c.send(failureEvent, call, fields{"error": failure, "duration_ms": 5000})
	}
	c.send(startEvent, tool("denied", "Bash", fields{"command": "rm -r src"}))
	require.NoError(t, os.WriteFile(c.transcript, []byte(
		`{"type":"assistant","uuid":"1","sessionId":"s","message":{"model":"m","content":[{"type":"text","text":"It is unused."},{"type":"tool_use","id":"denied","name":"Bash","input":{"command":"rm -r src"}}]}}
{"type":"user","uuid":"2","message":{"content":[{"type":"tool_result","tool_use_id":"denied","is_error":true,"content":"The user doesn't want to proceed with this tool use."}]}}
{"type":"assis`), 0o600))
	c.send(startEvent, tool("cut", "Bash", fields{"command": "make"}))
	c.run("touch half")
	c.send(promptEvent, fields{"prompt": "stop that"})

	steps := c.steps()
	require.Equal(t, []string{"", "", "", "", "created half"}, c.changes())
	require.Equal(t, []int{3, 4}, []int{*steps[1].ExitCode, *steps[2].ExitCode})
	require.GreaterOrEqual(t, steps[1].Duration, 5*time.Second)
	require.True(t, steps[3].Call.Refused)
	require.Equal(t, "It is unused.", steps[3].Agent.Reasoning)
	require.True(t, steps[4].Call.Unfinished)
}

func TestIgnoredFiles(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	c := newClaude(t)
	c.run("git init -q; printf 'deps/\\n.env\\n' > .gitignore; mkdir deps; touch deps/x")
	call := tool("w", "Write", fields{"file_path": c.options.Project + "/.env", "content": "key"})
	c.send(startEvent, call)
	c.run("printf key > .env")
	c.send(successEvent, call, fields{"tool_response": fields{"filePath": ".env"}})
	c.options.Ignored = true
	c.bash("true")
	require.Equal(t, []string{"created .gitignore", "", "created .env, created deps, created deps/x", ""}, c.changes())
	require.Contains(t, c.steps()[1].Notices[0], ".env is ignored")
}

func TestIgnoredFilesOfInnerRepositories(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	c := newClaude(t)
	c.run("git init -q lib; echo .env > lib/.gitignore; echo key > lib/.env")
	c.bash("git init -q")
	require.Equal(t, []string{"created lib, created lib/.gitignore", ""}, c.changes())
}

func TestADirectoryThatIsIgnoredLater(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	c := newClaude(t)
	c.run("git init -q; mkdir -p keys/old; touch keys/old/a")
	c.bash("echo keys/ > .gitignore; echo more > keys/old/a; touch keys/new keys/old/b")
	require.Equal(t, "created .gitignore, modified keys/old/a", c.changes()[1])
}

func TestParallelAndRepeatedHooksLoseNothing(t *testing.T) {
	c := newClaude(t)
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			call := tool(fmt.Sprint(i), "Read", fields{"file_path": fmt.Sprint("f", i)})
			c.send(startEvent, call)
			c.send(successEvent, call, fields{"tool_response": fields{"file": fields{"content": "text"}}})
		})
	}
	calls.Wait()
	for _, name := range []string{startEvent, startEvent, successEvent, successEvent, stopEvent} {
		c.send(name, tool("twice", "Glob", fields{"pattern": "*"}))
	}
	require.Len(t, c.steps(), 10)
}

func TestWhatCannotBeRecordedIsAnError(t *testing.T) {
	c := newClaude(t)
	const event = `{"hook_event_name": "PreToolUse", "session_id": "../x", "tool_name": "Bash"}`
	for _, input := range []string{"", "[]", "{}", `{"hook_event_name": "PostToolUse", "session_id": "s"}`} {
		require.Error(t, Hook(t.Context(), strings.NewReader(input), c.options), input)
	}
	require.ErrorContains(t, Hook(t.Context(), strings.NewReader(event), Options{Store: c.options.Store, Project: os.Getenv("HOME")}), "home directory")
	all, err := c.store.Sessions()
	require.NoError(t, err)
	require.Empty(t, all)
}

// BenchmarkCall is the two hooks of a call that edits one of 10,000 files.
func BenchmarkCall(b *testing.B) {
	c := newClaude(b)
	c.run(`for d in $(seq 100); do mkdir $d; for f in $(seq 100); do echo $d $f > $d/$f; done; done`)
	time.Sleep(clockTick)
	c.bash("true")
	for b.Loop() {
		c.bash("echo more >> 1/1")
	}
}

func TestARepositoryThatGitRefusesIsSaid(t *testing.T) {
	c := newClaude(t)
	c.run("echo nonsense > .git")
	c.bash("touch f")
	require.Contains(t, strings.Join(c.steps()[1].Notices, "\n"), "git could not say what it ignores")
}
