package conversation

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

// talk drives a State as an agent would, in Chat Completions.
type talk struct {
	*testing.T
	State
	header http.Header
}

func user(text string) string { return `{"role":"user","content":` + protocol.Quote(text) + `}` }
func says(text string) string { return `{"role":"assistant","content":` + protocol.Quote(text) + `}` }

func result(id, text string) string {
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%s}`, id, protocol.Quote(text))
}

// calls takes an ID, a tool and its arguments for each call.
func calls(parts ...string) string {
	var list []string
	for i := 0; i < len(parts); i += 3 {
		list = append(list, fmt.Sprintf(`{"id":%q,"function":{"name":%q,"arguments":%s}}`, parts[i], parts[i+1], protocol.Quote(parts[i+2])))
	}
	return `{"role":"assistant","content":"Let me see.","tool_calls":[` + strings.Join(list, ",") + `]}`
}

func (c *talk) askWith(tools string, messages ...string) *Turn {
	// Between any two requests, the state may have come back from a snapshot.
	data, err := json.Marshal(c.State)
	require.NoError(c, err)
	c.State = State{}
	require.NoError(c, json.Unmarshal(data, &c.State))

	request, err := protocol.ParseRequest(protocol.Chat, []byte(`{"model":"big","tools":[`+tools+`],"messages":[`+strings.Join(messages, ",")+`]}`))
	require.NoError(c, err)
	turn := c.Read(request, c.header, "/v1/chat/completions", false, time.Now())
	c.Edit(turn)
	return turn
}

func (c *talk) ask(messages ...string) *Turn { return c.askWith("{}", messages...) }

func (c *talk) propose(turn *Turn, message string) []Step {
	reply := &protocol.Reply{Protocol: protocol.Chat}
	for event := range protocol.Events(strings.NewReader(`{"usage":{"prompt_tokens":9},"choices":[{"message":`+message+`}]}`), false) {
		reply.Add(event)
	}
	return c.Propose(turn, reply)
}

func (c *talk) answer(turn *Turn, message string) {
	c.Deliver(turn, c.propose(turn, message), time.Now())
}

// steps spells out the steps that a capture would record.
func (c *talk) steps() (spelled []string) {
	for _, step := range c.Take(1) {
		d := step.Describe("/w")
		spelled = append(spelled, strings.TrimSpace(d.Call.SubAgent+" "+d.Command))
	}
	return spelled
}

func spell(turn *Turn) string {
	var words []string
	for _, item := range turn.Items {
		words = append(words, item.Said...)
		for _, result := range item.Results {
			words = append(words, "="+result.Text)
		}
		if item.FromModel {
			words = append(words, "model")
		}
	}
	return strings.Join(words, " ")
}

var (
	task = user("<system-reminder>ours</system-reminder>\nFix it")
	two  = calls("a", "Bash", `{"command":"make"}`, "b", "Write", `{"file_path":"/w/f","content":"x"}`)
)

func TestEachCallAndMessageIsOneStepHoweverOftenItIsSent(t *testing.T) {
	c := &talk{T: t}
	c.answer(c.askWith("", user("Make a title")), says("Title"))
	c.answer(c.ask(task), calls("lost", "Bash", `{"command":"never seen"}`))
	require.Equal(t, []string{"user: Fix it"}, c.steps())
	c.answer(c.ask(task), two)
	require.Empty(t, c.steps())

	history := []string{task, two, result("b", "written"), result("a", "Exit code 2\nbroken")}
	c.ask(history...)
	steps := c.Take(1)
	require.Len(t, steps, 2)
	first := steps[0].Describe("/w")
	require.Equal(t, sessions.Agent{Reasoning: "Let me see.", Model: "big", InputTokens: 9}, first.Agent)
	require.Equal(t, []any{sessions.KindExec, "make", new(2), "broken"}, []any{first.Kind, first.Command, first.ExitCode, first.Stdout})
	require.Equal(t, "write f", steps[1].Describe("/w").Command)
	require.Zero(t, steps[1].Agent.InputTokens)

	c.answer(c.askWith("", user("Make a title")), says("Title"))
	require.True(t, c.Working)
	c.answer(c.ask(history...), says("Fixed."))
	require.False(t, c.Working)
	c.Exit(3, "", time.Now())
	require.Equal(t, new(3), c.Ready[0].ExitCode)
	require.Equal(t, []string{"reply: Fixed."}, c.steps())
}

func TestCompactionMakesNoStepAndKeepsAnAddedPrompt(t *testing.T) {
	c := &talk{T: t}
	c.answer(c.ask(task), two)
	history := []string{task, two, result("a", "1"), result("b", "2")}
	c.ask(history...)
	c.Take(1)
	c.AddPrompt("Careful")
	c.Model = "small"
	turn := c.ask(history...)
	require.Equal(t, "small", turn.Model)
	require.True(t, strings.HasSuffix(spell(turn), "model =1 =2 Careful"))

	next := calls("c", "Bash", `{"command":"ls"}`)
	c.answer(turn, next)
	turn = c.ask(append(history, next, result("c", "3"), user(sideOpenings[0]))...)
	require.Contains(t, spell(turn), "=2 Careful model =3")
	c.answer(turn, says("A summary."))
	steps := c.Take(1)
	require.Len(t, steps, 1)
	require.Equal(t, "Careful", steps[0].Agent.Prompt)

	summary := []string{user("Fix it"), user(summaryOpenings[0])}
	require.Equal(t, "Fix it "+summaryOpenings[0]+" Careful", spell(c.ask(summary...)))
	require.Equal(t, "Fix it "+summaryOpenings[0]+" Careful model =4", spell(c.ask(append(summary, next, result("d", "4"))...)))
	require.Empty(t, c.steps())
	require.Equal(t, "Title?", spell(c.askWith("", user("Title?"))))
}

func TestPromptsKeepTheirOrderAndTheirPlaces(t *testing.T) {
	c := &talk{T: t}
	c.AddPrompt("one")
	require.Equal(t, "go one", spell(c.ask(user("go"))))
	c.AddPrompt("two")
	require.Equal(t, "go one two", spell(c.ask(user("go"))))
	c.AddPrompt("three")
	history := []string{user("go"), two, result("a", "1"), result("b", "2"), says("Done."), user("again")}
	require.Equal(t, "go one two model =1 =2 model again three", spell(c.ask(history...)))
	require.Equal(t, "go one two model =1 =2 model again three model", spell(c.ask(append(history, says("Yes."))...)))
}

func TestASubAgentsStepsAreMarked(t *testing.T) {
	c := &talk{T: t}
	start := calls("t", "Task", `{"description":"Look around","prompt":"List the files"}`)
	c.answer(c.ask(task), start)
	list := calls("a", "Bash", `{"command":"ls"}`)
	c.answer(c.ask(user("List the files")), list)
	c.answer(c.ask(user("List the files"), list, result("a", "f")), says("One file."))
	require.True(t, c.Working)
	c.ask(task, start, result("t", "One file."))
	require.Equal(t, []string{"user: Fix it", "Look around task: List the files", "Look around ls", "Look around reply: One file.", "Task Look around"}, c.steps())
}

func TestCodexSaysWhatItsRequestsAreFor(t *testing.T) {
	c := &talk{T: t}
	for _, metadata := range []string{`{"request_kind":"compaction"}`, `{"request_kind":"turn","thread_source":"thread_title"}`} {
		c.header = http.Header{"X-Codex-Turn-Metadata": {metadata}}
		c.answer(c.ask(task), two)
	}
	c.header = http.Header{"X-Openai-Subagent": {"collab_spawn"}, "X-Codex-Turn-Metadata": {`{"agent_name":"/root/tests"}`}}
	c.ask(user("<environment_context>x</environment_context>"), user("Run them"))
	c.Exit(0, "", time.Now())
	require.Equal(t, []string{"/root/tests task: Run them", "exit"}, c.steps())
}

func TestAnAgentWithNoToolsHasAStepForEachReply(t *testing.T) {
	c := &talk{T: t}
	turn := c.askWith("", user("Fix it"))
	require.Empty(t, c.steps())
	c.answer(turn, says("Here is a diff."))
	require.Equal(t, "Fix it", c.Ready[0].Agent.Prompt)
	require.Equal(t, []string{"reply: Here is a diff."}, c.steps())
}

func TestTheModelSeesARefusalAndTheAgentAStandIn(t *testing.T) {
	c := &talk{T: t}
	turn := c.ask(task)
	steps := c.propose(turn, two)
	for i := range steps {
		steps[i].Decision = sessions.Decision{Action: sessions.Reject, Message: "Don't."}
	}
	shell, write := steps[0].Given(), steps[1].Given()
	require.Equal(t, `{"command":"echo 'The user rejected this call, so it was not run: Don'\\''t.'; false"}`, shell.Arguments)
	require.Equal(t, []string{refusedTool, "{}"}, []string{write.Tool, write.Arguments})
	c.Deliver(turn, steps, time.Now())

	turn = c.ask(task, calls("a", shell.Tool, shell.Arguments, "b", write.Tool, write.Arguments), result("a", "Exit code 1"), result("b", "no such tool"))
	require.Contains(t, string(turn.Body()), two)
	require.Equal(t, RefusalText("Don't."), turn.Items[3].Results[0].Text)
	refused := c.Take(1)[2].Describe("/w")
	require.Equal(t, []any{"write f", true, new(126)}, []any{refused.Command, refused.Call.Refused, refused.ExitCode})
}

func TestEachKindOfCallHasATextToEdit(t *testing.T) {
	for _, each := range [][4]string{
		{"exec_command", `{"cmd":"old","workdir":"/"}`, "old", `{"cmd":"{}","workdir":"/"}`},
		{"shell", `{"command":["bash","-lc","old"]}`, "old", `{"command":["bash","-lc","{}"]}`},
		{"Edit", `{"file_path":"f","old_string":"a","new_string":"old"}`, "old", `{"file_path":"f","old_string":"a","new_string":"{}"}`},
		{"apply_patch", `"old"`, "old", `"{}"`},
		{"Glob", `{"pattern":"*"}`, `{"pattern":"*"}`, `{}`},
	} {
		step := Step{Call: protocol.Call{ID: "a", Tool: each[0], Arguments: each[1]}}
		text, _ := step.Text()
		require.Equal(t, each[2], text)
		edited, err := step.WithText("{}")
		require.NoError(t, err)
		require.Equal(t, each[3], edited.Call.Arguments)
	}
	_, err := Step{Call: protocol.Call{Tool: "Glob", Arguments: "{}"}}.WithText("*.go")
	require.ErrorContains(t, err, "JSON object")
}

func TestACodexScriptIsShownAsItsCommandsIfThatIsAllItDoes(t *testing.T) {
	const script = `const r = await tools.exec_command({cmd: "echo \"a\"", workdir: "/"}); text(await tools.exec_command({"cmd":"ls"}))`
	command := func(script string) string {
		return Step{Call: protocol.Call{Tool: "exec", Arguments: protocol.Quote(script)}}.Describe("/").Command
	}
	require.Equal(t, "echo \"a\"\nls", command(script))
	require.Contains(t, command(script+`; tools.exec_command({cmd: "rm " + name})`), "exec const r")
}

func TestTitlesSummariesAndCommitMessagesOfOtherAgentsMakeNoStep(t *testing.T) {
	c := &talk{T: t}
	for _, instructions := range sideInstructions {
		c.answer(c.askWith("", `{"role":"system","content":`+protocol.Quote(instructions+" and so on")+`}`, user("Fix it")), says("Words."))
	}
	require.Empty(t, c.steps())
}

func TestWhatIsTypedAfterABangOrASlashIsTheUsersMessage(t *testing.T) {
	c := &talk{T: t}
	c.ask(user("<command-name>/model</command-name>\n<command-message>model</command-message>"), user("<bash-input>ls</bash-input>\n"), user("<bash-stdout>f</bash-stdout>"),
		user("<command-message>tidy</command-message>\n<command-name>/tidy</command-name>\n<command-args>docs</command-args>"), user("Base directory for this skill: /s"))
	require.Equal(t, []string{"user: !ls /tidy docs"}, c.steps())
}

func TestABranchAmongStepsWithOneSnapshotGetsTheLaterOnes(t *testing.T) {
	for last, want := range map[int][]string{1: {"make", "write f"}, 2: {"write f"}, 3: nil, 9: nil} {
		c := &talk{T: t}
		c.answer(c.ask(task), two)
		c.ask(task, two, result("a", "1"), result("b", "2"))
		require.Len(t, c.steps(), 3)
		require.Equal(t, len(want), c.Revive(last))
		require.Zero(t, c.Revive(last))
		require.Equal(t, want, c.steps())
	}
}
