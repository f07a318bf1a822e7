package agent_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// program is a real agent, and how its model calls its tools.
type program struct {
	name string
	// once are the arguments with which it does one task and exits.
	once  []string
	shell func(command string) protocol.Call
	write func(dir, name, line string) protocol.Call
}

var programs = []program{
	{
		name: "claude", once: []string{"-p"},
		shell: func(command string) protocol.Call {
			return scripted.Call("Bash", map[string]string{"command": command})
		},
		write: func(dir, name, line string) protocol.Call {
			return scripted.Call("Write", map[string]string{"file_path": filepath.Join(dir, name), "content": line + "\n"})
		},
	},
	{
		name: "codex", once: []string{"exec"},
		shell: func(command string) protocol.Call {
			return scripted.Call("exec_command", map[string]string{"cmd": command})
		},
		write: func(_, name, line string) protocol.Call {
			return scripted.Call("apply_patch", fmt.Sprintf("*** Begin Patch\n*** Add File: %s\n+%s\n*** End Patch", name, line))
		},
	},
}

const (
	task   = "Tidy the project"
	hint   = "Leave the tests alone"
	first  = "echo ran >> count; echo first-output"
	unwise = "rm test.txt"
)

// eachProgram runs a test with a user whose model makes three calls, the last of them unwise unless it has had the hint.
func eachProgram(t *testing.T, test func(*user, program)) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			if _, err := exec.LookPath(p.name); err != nil {
				t.Skipf("%s is not on PATH; .ci/run installs it from npm", p.name)
			}
			var u *user
			var limited atomic.Bool
			u = newUser(t, func(r scripted.Request) scripted.Answer {
				calls := []protocol.Call{p.shell(first), p.write(u.project, "note.txt", "noted"), p.shell(unwise)}
				if r.Told(hint) {
					calls[2] = p.shell("echo kept > result.txt")
				}
				switch done := len(r.Results()); {
				case !isTurn(r):
					return scripted.Answer{Words: "A title"}
				case done == 1 && !limited.Swap(true):
					return scripted.Answer{Status: 503, Words: "Try again"}
				case done < len(calls):
					return scripted.Answer{Words: fmt.Sprint("Thought ", done+1), Calls: calls[done : done+1]}
				case r.Told("And now?"):
					return scripted.Answer{Words: "Nothing more."}
				}
				return scripted.Answer{Words: "All tidy."}
			})
			u.write("test.txt", "a test\n")
			test(u, p)
		})
	}
}

func isTurn(r scripted.Request) bool {
	return r.HasTools && !strings.Contains(r.Header.Get("X-Codex-Turn-Metadata"), "thread_title")
}

// turnsSince returns the agent's requests that follow the first few of all.
func (u *user) turnsSince(count int) []scripted.Request {
	return slices.DeleteFunc(u.model.Requests()[count:], func(r scripted.Request) bool { return !isTurn(r) })
}

func TestRealProgramsOnPipes(t *testing.T) {
	t.Parallel()
	eachProgram(t, func(u *user, p program) {
		require.Contains(u, u.ok(slices.Concat([]string{"agent", "--name", "fix", "--backend", "gvisor", "--", p.name}, p.once, []string{task})...), "All tidy.")
		steps := u.steps("fix")
		require.Equal(u, []string{"user: " + task, first, "write note.txt", unwise, "reply: All tidy."}, u.commands("fix"))
		require.Equal(u, jsonview.Agent{Reasoning: "Thought 1", Model: u.model.Requests()[0].Model, InputTokens: scripted.InputTokens, OutputTokens: scripted.OutputTokens}, steps[1].Agent)
		require.Equal(u, []any{"exec", new(0), "first-output"}, []any{steps[1].Kind, steps[1].ExitCode, strings.TrimSpace(steps[1].Stdout)})
		require.Len(u, steps[2].Trace.FilesCreated, 1, "the agent's own files are folded away")
		require.Empty(u, steps[2].Trace.FilesModified)
		require.Positive(u, steps[0].Trace.Housekeeping)
		require.FileExists(u, filepath.Join(u.project, "test.txt"))
		sent := u.model.Requests()[0].Header
		require.Contains(u, []string{sent.Get("X-Api-Key"), strings.TrimPrefix(sent.Get("Authorization"), "Bearer ")}, key)
		require.True(u, u.holds("fix@3", "first-output"))
		require.False(u, u.holds("fix@3", key))

		u.awaitStep("fix")
		u.daemon.Kill()
		original, before := u.turnsSince(0), len(u.model.Requests())
		branch := decode[jsonview.Session](u, "retry", "fix@3", "--prompt", hint, "--model", "other-model")
		require.Equal(u, []string{"echo kept > result.txt", "reply: All tidy."}, u.commands(branch.Name)[3:])
		require.Equal(u, hint, u.steps(branch.Name)[3].Agent.Prompt)
		for _, request := range u.turnsSince(before) {
			require.Equal(u, []any{true, "other-model"}, []any{request.Told(hint), request.Model})
		}
		require.Equal(u, "ran\n", u.ok("cat", branch.Name, "count"), "earlier steps never run again")

		before = len(u.model.Requests())
		u.ok("branch", "fix@3", "held")
		require.Equal(u, "a test\n", u.ok("exec", "held", "--", "cat test.txt"))
		require.Len(u, u.model.Requests(), before, "looking around wakes no agent")
		u.ok("break", "held", "--command", "^rm ")
		attached := make(chan outcome)
		go func() { attached <- u.feed("\n", "attach", "held") }()
		require.Equal(u, unwise, u.held("held").Text)
		require.Equal(u, string(original[len(original)-2].Body()), string(u.turnsSince(before)[0].Body()))
		tried := decode[jsonview.Step](u, "step", "held", "--try")
		require.Equal(u, filepath.Join(u.project, "test.txt"), tried.Trace.FilesDeleted[0].Path)
		require.Len(u, u.turnsSince(before), 1, "a trial spends no model call")
		edited := decode[api.Decided](u, "step", "held", "--edit", "echo edited").Step
		require.Equal(u, []string{"echo edited", "edited", unwise}, []string{edited.Command, strings.TrimSpace(edited.Stdout), edited.Breakpoint.Original})
		require.Zero(u, (<-attached).code)

		diff := decode[struct {
			First struct{ A, B int } `json:"first_divergence"`
			Files map[string]any
		}](u, "diff", "fix", branch.Name)
		require.Equal(u, 4, diff.First.A)
		require.Subset(u, diff.Files, map[string]any{"only_a": []any{}, "changed": []any{}, "only_b": []any{u.project + "/result.txt", u.project + "/test.txt"}})
		u.ok("apply", branch.Name)
		entries, err := os.ReadDir(u.project)
		require.NoError(u, err)
		require.Len(u, entries, 4, "count, note.txt, result.txt and test.txt")
	})
}

func TestRealProgramsOnATerminal(t *testing.T) {
	t.Parallel()
	eachProgram(t, func(u *user, p program) {
		w := u.open("agent", "--name", "fix", "--backend", "gvisor", "--", p.name, task).sees("All tidy.")
		u.awaitStep("fix@5")
		w.detach()
		u.open("attach", "fix").sees("All tidy.").says("And now?").sees("Nothing more.").detach()
		u.awaitStep("fix@7")
		require.Equal(u, []string{"user: " + task, first, "write note.txt", unwise, "reply: All tidy.", "user: And now?", "reply: Nothing more."}, u.commands("fix"))

		u.daemon.Kill()
		before := len(u.model.Requests())
		w = u.open("attach", "fix@3", "--name", "again").sees("Press Enter to go on")
		u.ok("break", "again", "--path", "note.txt", "--command", "^echo kept")
		require.Len(u, u.model.Requests(), before, "it waits for its user")
		w.says(hint)
		u.held("again")
		u.ok("continue", "again", "--reject", "Not yet")
		w.sees("All tidy.").detach()
		last := u.turnsSince(before)[1]
		require.True(u, last.Told(hint))
		require.Contains(u, last.Results()[2].Text, "Not yet")
		require.True(u, u.steps("again")[3].Refused)
		require.NotContains(u, u.ok("ls", "again"), "result.txt")

		// At the end of a turn no request waits, so a prompt is typed.
		branch := decode[jsonview.Session](u, "retry", "fix@5", "--prompt", "And now?")
		require.Equal(u, []string{"user: And now?", "reply: Nothing more."}, u.commands(branch.Name)[5:])
	})
}
