package agent_test

import (
	_ "embed"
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
	"github.com/stepwind/stepwind/vmm/qemu"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

//go:embed testdata/agent.py
var smallAgent string

// replies is a model that makes one list of calls after another, and then says how it ended.
func replies(lists ...[]string) func(scripted.Request) scripted.Answer {
	return func(r scripted.Request) (answer scripted.Answer) {
		done := len(r.Results())
		for _, list := range lists {
			if done == 0 {
				for _, command := range list {
					answer.Calls = append(answer.Calls, scripted.Call("bash", map[string]string{"command": command}))
				}
				return answer
			}
			done -= len(list)
		}
		if r.Told(hint) {
			return scripted.Answer{Words: "Hinted."}
		}
		return scripted.Answer{Words: "Done."}
	}
}

// small returns the command that records the small agent, with flags before a "--" and its arguments after.
func (u *user) small(args ...string) []string {
	u.write("agent.py", smallAgent)
	dash := slices.Index(args, "--")
	return slices.Concat([]string{"agent", "--name", "a", "--backend", "gvisor", "--no-toolchain"}, args[:dash+1], []string{"/usr/bin/python3", "agent.py"}, args[dash+1:])
}

func TestCallsOfOneReplyShareASnapshotAndAreDecidedOneByOne(t *testing.T) {
	u := newUser(t, replies([]string{"echo 1 > one", "echo 2 > two; exit 3"}, []string{"echo $SECRET_WORD"}))
	u.env = append(u.env, "SECRET_WORD=very-secret-word")
	u.ok(u.small("--paused", "--detach", "--secret", "SECRET_WORD", "--", task)...)
	require.Equal(t, "echo 1 > one", u.held("a").Command)
	tried := decode[jsonview.Step](u, "step", "a", "--try")
	require.Len(t, tried.Trace.FilesCreated, 1, "the later call is not tried")
	require.Nil(t, decode[api.Decided](u, "step", "a").Step, "it cannot run before the other is decided")
	u.ok("break", "a", "--failure")
	u.ok("continue", "a")
	require.Equal(t, "step 3 failed", u.held("a").Reason)
	u.ok("continue", "a")
	require.Contains(t, u.ok("attach", "a"), "Done.")

	steps := u.steps("a")
	require.Len(t, steps[1].Trace.FilesCreated, 2)
	require.Equal(t, new(3), steps[2].ExitCode)
	require.Contains(t, steps[2].Notices[0], "steps 2 to 3 share one snapshot")
	require.NotContains(t, u.ok("log", "a", "--json"), "very-secret-word")
	before := len(u.model.Requests())
	require.Contains(t, u.ok("bisect", "a", "--json", "--", "test ! -e one"), `"first_bad": 2`)
	require.Len(t, u.model.Requests(), before)

	require.Contains(t, u.try("retry", "a").stderr, "the agent had ended")
	require.Equal(t, u.commands("a"), u.commands(decode[jsonview.Session](u, "retry", "a@2").Name), "step 3 has happened there too")
}

func TestFailuresReachTheAgentUnchangedButForTheKey(t *testing.T) {
	var calls atomic.Int64
	u := newUser(t, func(scripted.Request) scripted.Answer {
		if calls.Add(1) == 1 {
			return scripted.Answer{Status: 429, Words: "Slow down, " + key}
		}
		return scripted.Answer{Calls: []protocol.Call{scripted.Call("bash", map[string]string{"command": "env"})}}
	})
	u.write(".env", "OPENAI_API_KEY="+key+"\n")
	result := u.try(u.small("--max-calls", "2", "--", task)...)
	require.Equal(t, 7, result.code, result.stderr)
	require.Contains(t, result.stdout, `status 429 {"error":{"message":"Slow down, [key]","type":"api_error"},"type":"error"}`)
	require.Contains(t, result.stdout, "--max-calls")
	require.EqualValues(t, 2, calls.Load())
	require.Equal(t, []string{"user: " + task, "env", "exit"}, u.commands("a"))
	require.Contains(t, result.stderr, ".env holds the model's key")
	require.False(t, u.holds("a", key))

	require.Equal(t, "404\n", u.ok(u.small("--name", "b", "--", "files")...))
	for want, args := range map[string][]string{
		"must not enter the sandbox": u.small("--name", "c", "--secret", "OPENAI_API_KEY", "--"),
		"http or https URL":          u.small("--name", "c", "--model-url", "localhost", "--"),
		"cannot be started":          {"agent", "--name", "c", "--", "no-such-program"},
	} {
		result := u.try(args...)
		require.Equal(t, 125, result.code)
		require.Contains(t, result.stderr, want)
	}
	require.NotContains(t, u.ok("list"), "\nc ")
}

func TestAnAgentThatReadsItsInputIsRetriedFromAnywhere(t *testing.T) {
	u := newUser(t, replies([]string{"echo ran >> count"}))
	w := u.open(u.small("--")...).says(task).sees("Done.")
	u.awaitStep("a@3")
	w.detach()
	u.ok("stop", "a")
	u.open("attach", "a").sees(task, "Done.").detach()
	u.env = append(u.env, "OPENAI_API_KEY=a-later-key")
	require.NoError(t, <-u.open("attach", "a").sees("Done.").says(hint).sees("Hinted.").types("\x04").ended)
	require.Equal(t, "Bearer a-later-key", u.model.Requests()[2].Header.Get("Authorization"), "an agent that is awake takes a new key")
	require.Equal(t, []string{"user: " + task, "echo ran >> count", "reply: Done.", "user: " + hint, "reply: Hinted."}, u.commands("a")[:5])

	for ref, want := range map[string][]string{"a@1": {"echo ran >> count", "reply: Hinted."}, "a@3": {"user: " + hint, "reply: Hinted."}} {
		commands := u.commands(decode[jsonview.Session](u, "retry", ref, "--prompt", hint).Name)
		require.Equal(t, want, commands[len(commands)-2:], ref)
	}

	// In another store, the address that it was recorded with is not used.
	bundle := filepath.Join(t.TempDir(), "a.stepwind")
	u.ok("bundle", "a", "-o", bundle)
	other := newUser(t, replies())
	other.ok("import", bundle)
	imported, err := other.daemon.Store.Session("a")
	require.NoError(t, err)
	require.Empty(t, imported.Config.Agent.BaseURLs)
	require.Contains(t, other.try("retry", "a@2").stderr, "has only its files")
}

func TestAnAgentInAVirtualMachine(t *testing.T) {
	t.Parallel()
	if err := qemu.New(qemu.Options{}).Probe(t.Context()); err != nil {
		t.Skip(err)
	}
	u := newUser(t, replies([]string{"echo ran >> count"}))
	require.Equal(t, "Done.\n", u.ok(u.small("--backend", "qemu", "--image", vmmtest.SmallImage(t), "--memory", "256M", "--disk", "64M", "--", task)...))
	u.awaitStep("a")
	u.daemon.Kill()
	require.Equal(t, "Hinted.", strings.TrimSpace(u.ok("retry", "a@2", "--prompt", hint, "--name", "b")))
	require.Equal(t, "ran\n", u.ok("cat", "b", "count"))
}
