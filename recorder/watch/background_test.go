package watch

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABackgroundSubAgentOutlivesTheTurn(t *testing.T) {
	c := newClaude(t)
	running, sub := fields{"background_tasks": []fields{{"id": "a1"}}}, fields{"agent_id": "a1"}
	build := tool("build", "Bash", fields{"command": "make"})
	c.send(startEvent, build, sub)
	c.send(stopEvent, running)
	c.send(promptEvent, fields{"prompt": "and now?"})
	c.run("touch built")
	c.send(successEvent, build, sub, fields{"tool_response": fields{"stdout": "ok"}})
	require.Equal(t, []string{"", "created built"}, c.changes())
	require.Equal(t, new(0), c.steps()[1].ExitCode)
	require.Empty(t, c.steps()[1].Agent.Prompt, "the prompt is the main agent's")

	c.send(startEvent, tool("stopped", "Bash", fields{"command": "sleep 9"}), sub)
	c.send(startEvent, tool("killed", "Bash", fields{"command": "sleep 99"}), fields{"agent_id": "a2"})
	c.send(subAgentStopEvent, sub)
	require.Len(t, c.steps(), 3)
	c.send(stopEvent, fields{"background_tasks": []fields{}})
	steps := c.steps()
	require.Len(t, steps, 4)
	require.True(t, steps[2].Call.Unfinished && steps[3].Call.Unfinished)
}

func TestAResultAfterTheTurnIsKept(t *testing.T) {
	c := newClaude(t)
	late := tool("late", "Bash", fields{"command": "make"})
	c.send(startEvent, late)
	c.send(stopEvent)
	c.run("touch built")
	c.send(successEvent, late, fields{"tool_response": fields{"stdout": "ok"}})
	require.Equal(t, []string{"", "", "created built"}, c.changes())
}

func TestWorktrees(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	c := newClaude(t)
	c.run(`git init -q; printf '.claude/\nout\n' > .gitignore; git add .; git -c user.name=a -c user.email=a@b.test commit -qm start
		git worktree add -q .claude/worktrees/mine; git worktree add -q .claude/worktrees/other`)
	in := func(dir, script string) {
		call := tool(script, "Bash", fields{"command": script})
		c.send(startEvent, call, fields{"cwd": dir})
		c.send(successEvent, call, fields{"cwd": dir, "tool_response": fields{"stdout": c.run("cd " + dir + "; " + script)}})
	}
	in(c.options.Project+"/.claude/worktrees/mine", "touch new out ../other/new")
	require.Equal(t, "created .claude/worktrees/mine/new", c.changes()[1])
	require.Empty(t, c.steps()[1].Notices)

	in(t.TempDir(), "touch elsewhere")
	require.Contains(t, c.steps()[2].Notices[0], "ignored or outside the workspace")
}
