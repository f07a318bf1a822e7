package tui

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// debugged is a user who watches the session "agent", whose calls the test makes.
type debugged struct {
	*user
	daemon  *recordertest.Daemon
	answers chan string
}

func debugAgent(t *testing.T, commands ...string) debugged {
	d := recordertest.NewDaemon(t)
	d.Start("agent", commands...)
	return debugged{start(t, Options{Reader: d.Store, Client: d.Client, Refs: []string{"agent"}}, 100, 30), d, make(chan string, 1)}
}

// holds makes a call, and waits until the TUI knows that it is held.
func (u debugged) holds(call func(context.Context) (jsonview.Step, error)) *user {
	go func() {
		step, _ := call(u.Context())
		u.answers <- step.Stdout + step.Stderr
	}()
	_, err := u.daemon.WaitForHeld(u.Context(), "agent")
	require.NoError(u, err)
	return u.refresh()
}

func (u debugged) holdsCommand(code string) *user {
	return u.holds(func(ctx context.Context) (jsonview.Step, error) {
		return u.daemon.Exec(ctx, "agent", api.Exec{Code: code}, api.Listener{})
	}).sees("sh " + code)
}

func TestSteppingThroughAnAgent(t *testing.T) {
	u := debugAgent(t, "echo data > keep")
	u.press("H").sees("Waiting for the agent's next call")
	u.holdsCommand("rm keep").press("t").sees("throwaway fork", "deleted /workspace/keep", "-data")
	u.press("e").answer("cat keep").sees("Step 2", "$ cat keep", "data")
	require.Equal(t, "data\n", <-u.answers)

	u.holdsCommand("rm -f keep").press("r").answer("leave it").sees("Step 3", "refused")
	require.Contains(t, <-u.answers, "leave it")

	u.press("a c").answer("^echo").press("c").sees("Calls run freely", "matches ^echo")
	u.holdsCommand("echo free").press("q").sees("lets the held call of agent run")
	u.env.Loop.Close()
	require.Equal(t, "free\n", <-u.answers)
}

func TestTheEvidenceAtABreakpoint(t *testing.T) {
	u := debugAgent(t, `printf 'host = a\nport = 1\n' >config`)
	d := u.daemon
	_, err := d.Break(t.Context(), "agent", sessions.Condition{On: sessions.OnFailure})
	require.NoError(t, err)
	_, err = d.Edit(t.Context(), "agent", api.Edit{Path: "config", Old: "port = 7", New: "port = 8"}, api.Listener{})
	require.NoError(t, err)

	u.holds(func(ctx context.Context) (jsonview.Step, error) {
		return d.Edit(ctx, "agent", api.Edit{Path: "config", Old: "= 1", New: "= 2"}, api.Listener{})
	}).sees("! 3 edit config held", "held step 2 failed", "host = a", "- port = 1", "+ port = 2", "Step 2 tripped the breakpoint", "does not contain the text")
	u.press("enter").seesInOrder("+ port = 2", "Step 2, which tripped the breakpoint", "does not contain the text", "- port = 7", "+ port = 8")

	// The user's own code neither waits behind the call nor touches the session, from either screen.
	u.press("esc x").sees("throwaway fork").answer("rm config; echo gone-$?").sees("gone-0", "Ran on a throwaway fork of agent@2")
	u.press("x ctrl+u s l e e p space 6 0").Update(keyPress("enter"))
	require.True(t, u.env.Loop.Interrupt())
	u.send(ui.Callback(func() {}))
	u.sees("Cancelled").misses("context canceled")

	u.press("e ctrl+u = space 3 ctrl+t").seesInOrder("as you edited it", "+ port = 3", "Tried on a throwaway fork", "+port = 3")
	require.Empty(t, u.answers)
	u.press("s").sees("Step 3", "+ port = 3").press("c")
	require.Equal(t, "host = a\nport = 3\n", d.Run("agent", "sh", "cat config").Stdout)
}

func TestAHeldEditIsDrawnAsItWillApply(t *testing.T) {
	u := debugAgent(t, `printf 'top\r\nhost = a\r\nport = 1\r\n' >config`)
	u.press("H")
	for old, shown := range map[string][]string{
		"a\nport = 1": {"1 1 top", "- port = 1"},
		" = ":         {"1 1 top", "fails unless it replaces all"},
		"absent":      {"will probably fail", "- absent"},
	} {
		u.holds(func(ctx context.Context) (jsonview.Step, error) {
			return u.daemon.Edit(ctx, "agent", api.Edit{Path: "config", Old: old, New: "new"}, api.Listener{})
		}).sees(shown...).press("r").answer("no")
		<-u.answers
	}
}
