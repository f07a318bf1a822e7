package importer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

// claudeTurn is a prompt, a command and its result, which ends in a line whose uuid is the command.
func claudeTurn(parent, command string) string {
	text := fmt.Sprintf(`{"type":"user","sessionId":"s","uuid":"%[2]s-1","parentUuid":%[1]q,"message":{"content":"Go"}}
{"type":"assistant","sessionId":"s","uuid":"%[2]s-2","parentUuid":"%[2]s-1","message":{"content":[{"type":"tool_use","id":"%[2]s","name":"Bash","input":{"command":"%[2]s"}}]}}
{"type":"user","sessionId":"s","uuid":"%[2]s","parentUuid":"%[2]s-2","message":{"content":[{"type":"tool_result","tool_use_id":"%[2]s","content":""}]}}
`, parent, command)
	return strings.Replace(text, `"parentUuid":""`, `"parentUuid":null`, 1)
}

// lineage draws each session in the store: its name, where it forks, and its commands.
func lineage(t *testing.T, s *store.Store) (drawn []string) {
	all, err := s.Sessions()
	require.NoError(t, err)
	for _, session := range all {
		line := session.Name
		if session.Parent != "" {
			parent, err := s.Session(session.Parent)
			require.NoError(t, err)
			require.True(t, session.Origin.Rewound)
			line += " from " + parent.Ref(session.Fork)
		}
		line += ":"
		for _, step := range stepsOf(t, s, session) {
			line += " " + step.Command
		}
		drawn = append(drawn, line)
	}
	slices.Sort(drawn)
	return drawn
}

func TestRewoundConversationIsATree(t *testing.T) {
	const done = "Exit code: 0\nOutput:\n"
	gemini := func(id string) string {
		return fmt.Sprintf(`{"id":%q,"type":"gemini","toolCalls":[{"id":%[1]q,"name":"run_shell_command","args":{"command":%[1]q}}]}`, id) + "\n"
	}
	pi := func(parent, id string) string {
		return fmt.Sprintf(`{"type":"message","id":%[2]q,"parentId":%[1]q,"message":{"role":"bashExecution","command":%[2]q}}`, parent, id) + "\n"
	}
	openCode := func(id string) string {
		return fmt.Sprintf(`{"info":{"id":%q},"parts":[{"type":"tool","tool":"bash","state":{"input":{"command":%[1]q}}}]}`, id)
	}
	simple := []string{"run.rewound1 from run@1: a b", "run: a c"}
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"Claude Code":        {claudeTurn("", "a") + claudeTurn("a", "b") + claudeTurn("a", "c"), simple},
		"to the start":       {claudeTurn("", "a") + claudeTurn("", "b"), []string{"run.rewound1 from run@0: a", "run: b"}},
		"back to the branch": {claudeTurn("", "a") + claudeTurn("a", "c") + claudeTurn("a", "b") + claudeTurn("c", "d"), []string{simple[0], "run: a c d"}},
		"twice": {
			claudeTurn("", "a") + claudeTurn("a", "b") + claudeTurn("b", "c") + claudeTurn("b", "d") + claudeTurn("a", "e"),
			[]string{"run.rewound1 from run@1: a b d", "run.rewound2 from run.rewound1@2: a b c", "run: a e"},
		},
		"Codex": {codexLines(codexPrompt("1"), codexCommand("a", "a", done), codexPrompt("2"), codexCommand("b", "b", done),
			`{"type":"thread_rolled_back","num_turns":1}`, codexPrompt("3"), codexCommand("c", "c", done)), simple},
		"Gemini":   {`{"sessionId":"g","projectHash":"h"}` + "\n" + gemini("a") + gemini("b") + `{"$rewindTo":"b"}` + "\n" + gemini("c"), simple},
		"pi":       {`{"type":"session","id":"p","cwd":"/"}` + "\n" + pi("", "a") + pi("a", "b") + pi("a", "c"), simple},
		"OpenCode": {`{"info":{"id":"ses_1","revert":{"messageID":"b"}},"messages":[` + openCode("a") + "," + openCode("b") + "]}", []string{simple[0], "run: a"}},
		"Aider": {
			"# aider chat started at 2026-03-01 10:00:00\n#### !a\n\n#### Edit\nDone.\n> Applied edit to b\n> Commit 12ab Edit\n#### /undo\n> Removed: 12ab Edit\n#### !c\n",
			[]string{"run.rewound1 from run@1: a edit b", "run: a c"},
		},
	} {
		s := sessionstest.Open(t)
		for range 2 {
			report := mustImport(t, s, importer.Stdin, importer.Options{Name: "run", Stdin: strings.NewReader(test.text)})
			require.Equal(t, test.want, lineage(t, s), name)
			require.Empty(t, report.Warnings, name)
		}
	}
}

func TestARewindAfterAnImport(t *testing.T) {
	s, dir := sessionstest.Open(t), t.TempDir()
	before := claudeTurn("", "a") + claudeTurn("a", "b") + claudeTurn("b", "c")
	after := before + claudeTurn("a", "d")
	mustImport(t, s, writeFile(t, dir, "run.jsonl", before), importer.Options{})
	at, err := sessions.Resolve(s, "run@2")
	require.NoError(t, err)
	require.NoError(t, s.Update(func(tx *store.Tx) error { return tx.Tag(at, "mistake") }))

	prompted, _, _ := strings.Cut(claudeTurn("a", "d"), "\n")
	mustImport(t, s, writeFile(t, dir, "run.jsonl", before+prompted), importer.Options{})
	require.Equal(t, []string{"run.rewound1 from run@1: a b c", "run: a"}, lineage(t, s))
	for _, text := range []string{after, before} { // an older copy changes nothing
		mustImport(t, s, writeFile(t, dir, "run.jsonl", text), importer.Options{})
		require.Equal(t, []string{"run.rewound1 from run@1: a b c", "run: a d"}, lineage(t, s))
	}
	at, err = sessions.Resolve(s, "run.rewound1@mistake")
	require.NoError(t, err)
	require.Equal(t, "b", at.Step.Command)
}

func TestFilesBesideAClaudeSession(t *testing.T) {
	s, dir := sessionstest.Open(t), t.TempDir()
	saved := func(parent, name string) string {
		return strings.Replace(claudeTurn(parent, name), `"content":""`, `"content":"<persisted-output>\nOutput too large (62KB). Full output saved to: /elsewhere/s/tool-results/`+name+`.txt\n"`, 1)
	}
	writeFile(t, dir, "s/tool-results/a.txt", "all of it")
	require.NoError(t, os.Symlink(writeFile(t, t.TempDir(), "private", "not this"), filepath.Join(dir, "s/tool-results/b.txt")))
	agent := func(id, text string) {
		writeFile(t, dir, "s/subagents/agent-"+id+".jsonl", strings.ReplaceAll(text, `"sessionId"`, `"isSidechain":true,"agentId":"`+id+`","sessionId"`))
	}
	delegation := func(parent, id string) string { return strings.Replace(claudeTurn(parent, id), `"Bash"`, `"Agent"`, 1) }
	agent("child", delegation("", "inner"))
	agent("baby", claudeTurn("", "rm"))
	agent("idle", `{"type":"user","sessionId":"s","message":{"content":"Warmup"}}`)
	writeFile(t, dir, "s/subagents/agent-child.meta.json", `{"toolUseId":"outer"}`)
	writeFile(t, dir, "s/subagents/agent-baby.meta.json", `{"toolUseId":"inner"}`)

	report := mustImport(t, s, writeFile(t, dir, "s.jsonl", delegation("", "outer")+saved("outer", "a")+saved("a", "b")), importer.Options{})
	require.Equal(t, []string{"s.agent1.agent1: rm", "s.agent1: Agent inner", "s: Agent outer a b"}, lineage(t, s))
	require.Equal(t, 1, report.Sessions[1].Origin.CallerStep)
	steps := stepsOf(t, s, report.Sessions[0].Session)
	stdout, err := steps[1].Output.Stdout.Read(s)
	require.NoError(t, err)
	require.Equal(t, "all of it", string(stdout))
	require.Contains(t, steps[2].Notices[0], "only the start of the output")
}
