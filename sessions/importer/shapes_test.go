package importer_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

func importText(t testing.TB, s *store.Store, lines ...string) importer.Report {
	t.Helper()
	return mustImport(t, s, importer.Stdin, importer.Options{Stdin: strings.NewReader(strings.Join(lines, "\n"))})
}

func codexLines(items ...string) string {
	text := `{"type":"session_meta","payload":{"id":"c","cwd":"/app"}}`
	for _, item := range items {
		kind := "event_msg"
		if inner := gjson.Get(item, "type").Str; inner == "message" || strings.Contains(inner, "_call") {
			kind = "response_item"
		}
		text += fmt.Sprintf("\n"+`{"type":%q,"payload":%s}`, kind, item)
	}
	return text
}

func codexPrompt(text string) string {
	return fmt.Sprintf(`{"type":"message","role":"user","content":[{"type":"input_text","text":%q}]}`, text)
}

func codexCommand(id, command, output string) string {
	return fmt.Sprintf(`{"type":"function_call","name":"shell_command","call_id":%q,"arguments":{"command":%q}}}`+"\n"+
		`{"type":"response_item","payload":{"type":"function_call_output","call_id":%[1]q,"output":%[3]q}`, id, command, output)
}

func codexScript(source, output string, events ...string) string {
	items := append([]string{fmt.Sprintf(`{"type":"custom_tool_call","name":"exec","call_id":"s","input":%q}`, source)}, events...)
	return codexLines(append(items, fmt.Sprintf(`{"type":"custom_tool_call_output","call_id":"s","output":%q}`, output))...)
}

func atifStep(step string) string {
	return `{"schema_version":"ATIF-v1.5","agent":{"name":"a"},"steps":[` + step + `]}`
}

const addA = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+hi\n*** End Patch\nEOF"

func TestShapes(t *testing.T) {
	s := sessionstest.Open(t)
	for name, test := range map[string]struct{ text, want string }{
		"Codex's injected text": {
			codexLines(codexPrompt("<recommended_plugins>\n- one\n</recommended_plugins>"),
				`{"type":"message","role":"user","content":[{"text":"A new notice"},{"text":"<skill> is a tag"}],"internal_chat_message_metadata_passthrough":{"content_item_kinds":["app.notice","user.text"]}}`) +
				"\n" + `{"type":"token_usage_record","payload":{}}`,
			`"<skill> is a tag" in "/app"`,
		},
		"Codex's MCP tools": {
			codexLines(`{"type":"function_call","namespace":"mcp__box","name":"write_file","call_id":"a","arguments":"{\"path\":\"x\"}"}`, `{"type":"function_call_output","call_id":"a","output":"wrote"}`),
			`"" in "/app"|tool "mcp__box__write_file x"`,
		},
		"Codex's patch after another command": {
			codexLines(codexCommand("a", "mkdir d && cd d && "+addA+"\nfalse", "Exit code: 1\nOutput:\nSuccess. Updated")),
			fmt.Sprintf(`"" in "/app"|exec/sh %q exit 1 > "Success. Updated"|  created /app/d/a "" "hi\n"`, "mkdir d && cd d && "+addA+"\nfalse"),
		},
		"Codex's patch that is only text": {
			codexLines(codexCommand("a", "cat >doc <<X\n"+addA+"\nX", "Exit code: 0\nOutput:\n")),
			fmt.Sprintf(`"" in "/app"|exec/sh %q exit 0`, "cat >doc <<X\n"+addA+"\nX"),
		},
		"code mode with events": {
			codexScript("await tools.exec_command({cmd: 'make'}); for (const f of files) await tools.exec_command({cmd: 'cat ' + f})", "Script completed\nOutput:\n",
				`{"type":"item_completed","item":{"type":"CommandExecution","command":["bash","-lc","make"],"exit_code":2,"aggregated_output":"no"}}`,
				`{"type":"item_completed","item":{"type":"CommandExecution","command":["bash","-lc","cat a"],"exit_code":0}}`),
			`"" in "/app"|exec/sh "make" exit 2 > "no"|exec/sh "cat a" exit 0`,
		},
		"code mode without events": {
			codexScript("const p = `*** Begin Patch\n*** Add File: a\n+hi\n*** End Patch`; await tools.apply_patch(p)\n// tools.exec_command({cmd: \"rm a\"})\n"+
				`text(await tools.exec_command({workdir: "d", "cmd": 'echo \'a\' "}"'}))`, "Script completed\nOutput:\n"+`{"exit_code":3,"output":"a }"}`),
			`"" in "/app"|write "write a"|  created /app/a "" "hi\n"|exec/sh "echo 'a' \"}\"" exit 3 > "a }"`,
		},
		"code mode that cannot be read": {
			codexScript("await tools.exec_command({cmd: `ls ${d}`})", "Script failed"),
			`"" in "/app"|tool "exec await tools.exec_command({cmd: ` + "`ls ${d}`" + `})" failed`,
		},
		"Codex's older frames": {
			codexLines(codexCommand("a", "ls", `{"output":"x","metadata":{"exit_code":1}}`), codexCommand("b", "sleep 99", "Exit code: 124\nWall time: 9 seconds\nOutput:\ncommand timed out")),
			`"" in "/app"|exec/sh "ls" exit 1 > "x"|exec/sh "sleep 99" exit 124 timed out > "command timed out"`,
		},
		"Codex's forked sub-agent": {
			`{"type":"session_meta","payload":{"id":"child","forked_from_id":"c","cwd":"/app"}}` + "\n" + codexLines(codexPrompt("The parent's task"), codexPrompt("Its own"), codexCommand("a", "ls", "Exit code: 0\nOutput:\n")),
			`"Its own" in "/app"|exec/sh "ls" exit 0`,
		},
		"Gemini's context and Ctrl-C": {
			`{"sessionId":"g","projectHash":"h"}
			{"$set":{"messages":[{"id":"0","type":"user","content":[{"text":"<session_context>\nToday\n</session_context>"}]}]}}
			{"id":"1","type":"user","content":[{"text":"Wait"},{"text":"<hook_context>x</hook_context>"}]}
			{"id":"2","type":"gemini","toolCalls":[{"id":"a","name":"run_shell_command","args":{"command":"sleep 9"},"status":"cancelled","resultDisplay":"Stopped before it could complete."},{"id":"b","name":"run_shell_command","args":{"command":"rm x"},"status":"cancelled"}]}`,
			`"Wait" in ""|exec/sh "sleep 9" > "Stopped before it could complete."|exec/sh "rm x" refused`,
		},
		"Gemini's older document": {
			`{"sessionId":"old","projectHash":"h","messages":[{"id":"1","type":"gemini","toolCalls":[{"id":"a","name":"run_shell_command","args":{"command":"x"},"status":"success",
			"result":[{"functionResponse":{"response":{"output":"Command: x\nDirectory: (root)\nOutput: not found\nError: (none)\nExit Code: 127\nSignal: (none)"}}}]}]}]}`,
			`"" in ""|exec/sh "x" exit 127 > "not found"`,
		},
		"mini-swe-agent's JSON in ATIF": {
			atifStep(`{"source":"agent","tool_calls":[{"tool_call_id":"a","function_name":"bash","arguments":{"command":"make"}}],
			"observation":{"results":[{"content":"{\"returncode\": 2, \"output_head\": \"a\", \"output_tail\": \"z\"}"}]}}`),
			`"" in ""|exec/sh "make" exit 2 > "a\n[…]\nz"`,
		},
		"calls as text in ATIF": {
			atifStep(`{"source":"agent","message":"<function=execute_bash>\n<parameter=command>ls</parameter>\n</function>","observation":{"results":[{"content":"a"}]}},
			{"source":"agent","message":"` + "```bash\\npwd\\n```" + `","observation":{"results":[{"content":"<returncode>0</returncode>\n<output>\n/</output>"}]}}`),
			`"" in ""|exec/sh "ls" > "a"|exec/sh "pwd" exit 0 > "/"`,
		},
		"OpenHands' edit and ACP calls": {
			`{"kind":"ActionEvent","source":"agent","tool_name":"edit","tool_call_id":"a","action":{"file_path":"/w/f","old_string":"1","new_string":"2"}}
			{"kind":"ObservationEvent","source":"environment","tool_call_id":"a","observation":{}}
			{"kind":"HookExecutionEvent","source":"hook"}
			{"kind":"ACPToolCallEvent","source":"agent","tool_call_id":"b","tool_kind":"execute","title":"Terminal","status":"pending","raw_input":{}}
			{"kind":"ACPToolCallEvent","source":"agent","tool_call_id":"b","tool_kind":"execute","status":"failed","raw_input":{"command":"make"},"raw_output":"no"}
			{"kind":"ACPToolCallEvent","source":"agent","tool_call_id":"c","tool_kind":"edit","status":"completed","content":[{"type":"diff","path":"/w/g","newText":"3"}]}`,
			`"" in "/w"|edit "edit f"|  modified /w/f "1\n" "2\n" excerpt|exec/sh "make" failed > "no"|write "write g"|  created /w/g "" "3"`,
		},
		"OpenHands' edit that only the response spells out": {
			`[{"id":1,"source":"agent","action":"edit","args":{"path":"/w/f"},"tool_call_metadata":{"tool_call_id":"t","model_response":{"choices":[{"message":{"tool_calls":[
			{"id":"t","function":{"arguments":"{\"command\":\"create\",\"path\":\"/w/f\",\"file_text\":\"x\"}"}}]}}]}}},{"id":2,"source":"agent","observation":"edit","cause":1}]`,
			`"" in "/w"|write "write f"|  created /w/f "" "x"`,
		},
		"SWE-agent's bare history": {
			`{"history":[{"role":"user","content":"Demo","is_demo":true},{"role":"user","content":"Fix it"},{"role":"assistant","action":"ls"},
			{"role":"user","content":"a.py\n(Open file: n/a)\n(Current directory: /repo)\nbash-$"}]}`,
			`"Fix it" in "/repo"|exec/sh "ls" > "a.py"`,
		},
		"Claude Code's stream": {
			`{"type":"system","subtype":"init","session_id":"s","cwd":"/app"}
			{"type":"assistant","session_id":"s","message":{"content":[{"type":"tool_use","id":"a","name":"Task","input":{"description":"Look"}}]}}
			{"type":"assistant","session_id":"s","parent_tool_use_id":"a","message":{"content":[{"type":"tool_use","id":"b","name":"Bash","input":{"command":"ls"}}]}}
			{"type":"user","session_id":"s","parent_tool_use_id":"a","message":{"content":[{"type":"tool_result","tool_use_id":"b","content":"x"}]}}`,
			`"" in "/app"|tool "Task Look" unfinished` + "\n" + `"" in "/app"|exec/sh "ls" exit 0 > "x"`,
		},
		"items of OpenAI's Responses": {
			`[{"role":"user","content":"Look"},{"type":"function_call","call_id":"a","name":"bash","arguments":"{\"command\":\"ls\"}"},{"type":"function_call_output","call_id":"a","output":"x"}]`,
			`"Look" in ""|exec/sh "ls" > "x"`,
		},
	} {
		report := importText(t, s, test.text)
		require.Equal(t, "\n"+strings.ReplaceAll(test.want, "|", "\n  "), sketch(t, s, report), name)
		require.Empty(t, report.Warnings, name)
	}
}

func TestEndings(t *testing.T) {
	s := sessionstest.Open(t)
	mini := func(status string) string {
		return `{"info":{"exit_status":"` + status + `"},"messages":[{"role":"user","content":"Fix"}]}`
	}
	swe := func(status string) string {
		return `{"info":{"exit_status":"` + status + `"},"trajectory":[{"action":"ls"}]}`
	}
	const claude = `{"type":"user","session_id":"s","message":{"content":"Fix"}}` + "\n"
	for i, test := range []struct {
		text string
		want sessions.EndingKind
	}{
		{mini("Submitted"), sessions.Submitted},
		{mini("LimitsExceeded"), sessions.HitLimit},
		{mini("RateLimitError"), sessions.Crashed},
		{mini("Timeout"), sessions.Crashed},
		{mini("KeyboardInterrupt"), sessions.Interrupted},
		{mini(""), ""},
		{swe("submitted"), sessions.Submitted},
		{swe("submitted (exit_cost)"), sessions.HitLimit},
		{swe("exit_format"), sessions.Crashed},
		{`{"instance_id":"a","history":[],"error":"RuntimeError: Agent reached maximum iteration"}`, sessions.HitLimit},
		{claude + `{"type":"result","subtype":"error_max_turns"}`, sessions.HitLimit},
		{claude + `{"type":"result","subtype":"success","is_error":true,"result":"API Error"}`, sessions.Crashed},
		{claude + `{"type":"user","session_id":"s","message":{"content":"[Request interrupted by user]"}}`, sessions.Interrupted},
		{codexLines(codexPrompt("Fix"), `{"type":"error","message":"gone"}`, `{"type":"task_complete"}`), sessions.Crashed},
		{codexLines(codexPrompt("Fix"), `{"type":"turn_aborted"}`, codexPrompt("Go on")), ""},
		{fixture(t, "opencode.json"), sessions.Interrupted},
		{fixture(t, "copilot.jsonl"), sessions.Submitted},
		{fixture(t, "pi.jsonl"), sessions.Crashed},
		{fixture(t, "otel.json"), sessions.Submitted},
	} {
		options := importer.Options{Name: fmt.Sprint("run", i), Stdin: strings.NewReader(test.text)}
		session := mustImport(t, s, importer.Stdin, options).Sessions[0]
		require.Equal(t, test.want, session.Ended().Kind, test.text)
		require.Nil(t, session.Verdict)
	}
}

func TestARunKeepsItsStartAndItsSubmission(t *testing.T) {
	s := sessionstest.Open(t)
	require.Equal(t, "2026-03-01T10:00:01Z", mustImport(t, s, "testdata/claude.jsonl", importer.Options{}).Sessions[0].Created.UTC().Format(time.RFC3339))

	const diff = "diff --git a/x b/x\n--- a/x\n+++ b/x\n"
	for _, text := range []string{
		fmt.Sprintf(`{"info":{"exit_status":"submitted","submission":%q},"trajectory":[{"action":"submit"}]}`, diff),
		fmt.Sprintf(`{"instance_id":"a","test_result":{"git_patch":%q},"history":[{"id":1,"source":"agent","action":"finish"}]}`, diff),
		strings.Replace(batchRun("a__b-1", "m", "Submitted", "ls"), `"submission":""`, fmt.Sprintf(`"submission":%q`, diff), 1),
	} {
		got, err := sessions.Submission(s, stepsOf(t, s, importText(t, s, text).Sessions[0].Session)[0].Record)
		require.NoError(t, err)
		require.Equal(t, diff, got)
	}
}

func TestRecordsInAnArray(t *testing.T) {
	s := sessionstest.Open(t)
	for _, name := range []string{"copilot.jsonl", "pi.jsonl", "opencode.json", "anthropic.json"} {
		records := strings.ReplaceAll(strings.TrimSpace(fixture(t, name)), "}\n{", "},\n{")
		require.Equal(t, sketches[name], sketch(t, s, importText(t, s, "["+records+"]")), name)
	}
}

func TestInspectsZippedLog(t *testing.T) {
	s, log := sessionstest.Open(t), gjson.Parse(fixture(t, "inspect.json"))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	archive.RegisterCompressor(zstd.ZipMethodWinZip, zstd.ZipCompressor())
	for _, member := range [][2]string{{"samples/1_epoch_1.json", "samples.1"}, {"samples/1_epoch_1.json", "samples.0"}, {"samples/2_epoch_1.json", "samples.1"}, {"header.json", "{eval,status}"}} {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: member[0], Method: zstd.ZipMethodWinZip})
		require.NoError(t, err)
		_, err = io.WriteString(w, log.Get(member[1]).Raw)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	report := mustImport(t, s, filepath.Dir(writeFile(t, t.TempDir(), "log.eval", packed.String())), importer.Options{})
	require.Equal(t, sketches["inspect.json"], sketch(t, s, report))
	first, second := report.Sessions[0], report.Sessions[1]
	require.Equal(t, map[string]string{"agent": "inspect", "instance": "lines-1", "model": "maker/model-h"}, first.Labels)
	require.Equal(t, []any{sessions.HitLimit, &sessions.Verdict{Score: new(0.5)}, true}, []any{first.Ended().Kind, first.Verdict, second.Verdict.Pass})
}

func TestConcatenatedTranscriptsAreSeparateRuns(t *testing.T) {
	s := sessionstest.Open(t)
	// Another run has other IDs.
	other := strings.NewReplacer(`"s1"`, `"s2"`, `"u1`, `"v1`, `"u2`, `"v2`, `"u3`, `"v3`, `"u4`, `"v4`, `"u5`, `"v5`, `"u6`, `"v6`, `"u7`, `"v7`, `"u8`, `"v8`, `"u9`, `"v9`,
		`"m1"`, `"n1"`, `"m2"`, `"n2"`, `"c1"`, `"c2"`, `"g1"`, `"g2"`, `"k1"`, `"k2"`, `"p1"`, `"p2"`, `"ses_1"`, `"ses_2"`, `"thread_id":"`, `"thread_id":"2`, "10:00:00", "11:00:00")
	for _, name := range []string{"claude.jsonl", "codex.jsonl", "codex-exec.jsonl", "gemini.jsonl", "copilot.jsonl", "pi.jsonl", "opencode.json", "aider.md", "openai.json", "mini-v2.traj.json"} {
		report := importText(t, s, fixture(t, name), other.Replace(fixture(t, name)))
		require.Equal(t, sketches[name]+sketches[name], sketch(t, s, report), name)
		require.Empty(t, report.Warnings, name)
	}
	report := importText(t, s, fixture(t, "codex.jsonl"), fixture(t, "pi.jsonl"), fixture(t, "gemini.jsonl"))
	require.Equal(t, sketches["codex.jsonl"]+sketches["pi.jsonl"]+sketches["gemini.jsonl"], sketch(t, s, report))
	require.Empty(t, report.Warnings)

	const events = `[{"id":0,"source":"user","action":"message","args":{"content":"Go"}},{"id":1,"source":"agent","action":"finish"}]`
	require.Len(t, importText(t, s, events, events).Sessions, 2)
}
