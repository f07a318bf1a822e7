package importer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

func mustImport(t testing.TB, s *store.Store, path string, options importer.Options) importer.Report {
	t.Helper()
	report, err := importer.Import(t.Context(), s, []string{path}, options)
	require.NoError(t, err)
	return report
}

func fixture(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}

func writeFile(t testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func stepsOf(t testing.TB, s *store.Store, session sessions.Session) []sessions.Step {
	steps, err := s.Steps(session.Head, 1, session.Steps)
	require.NoError(t, err)
	return steps
}

// sketch puts what matters about each imported step on one line.
func sketch(t testing.TB, s *store.Store, report importer.Report) string {
	var out strings.Builder
	content := func(file tree.File) string {
		text, err := blob.Read(s, file.Content, 1<<20)
		require.NoError(t, err)
		return string(text)
	}
	for _, imported := range report.Sessions {
		fmt.Fprintf(&out, "\n%q in %q", imported.Task, imported.Config.WorkDir)
		for _, step := range stepsOf(t, s, imported.Session) {
			fmt.Fprintf(&out, "\n  %s %q", strings.TrimSuffix(string(step.Kind)+"/"+step.Lang, "/"), step.Command)
			if step.ExitCode != nil {
				fmt.Fprintf(&out, " exit %d", *step.ExitCode)
			}
			for i, set := range []bool{step.Call.Refused, step.Call.Failed, step.Call.Unfinished, step.TimedOut} {
				if set {
					out.WriteString([]string{" refused", " failed", " unfinished", " timed out"}[i])
				}
			}
			if stdout, _ := step.Output.Stdout.Read(s); step.Kind == sessions.KindExec && len(stdout) > 0 && !step.Call.Refused {
				fmt.Fprintf(&out, " > %.40q", stdout)
			}
			if agent := step.Agent; agent.InputTokens > 0 {
				fmt.Fprintf(&out, " %d+%d $%g", agent.InputTokens, agent.OutputTokens, agent.CostUSD)
			}
			trace, err := step.LoadTrace(s)
			require.NoError(t, err)
			for _, change := range trace.Files {
				fmt.Fprintf(&out, "\n    %s %s %q %q%s", change.Op(), change.Path, content(change.Before), content(change.After), map[bool]string{true: " excerpt"}[change.Excerpt])
			}
		}
	}
	return out.String()
}

var sketches = map[string]string{
	"claude.jsonl": `
"Make greet.py say héllo" in "/app"
  exec/sh "ls" exit 0 > "greet.py" 100+5 $0
  exec/sh "python3 greet.py" exit 2 > "SyntaxError"
  edit "edit greet.py"
    modified /app/greet.py "# greets\nprint \"hi\"\n" "# greets\nprint(\"héllo\")\n"
  exec/sh "rm greet.py" refused
  tool "Task Check it" 100+2 $0
"Run greet.py" in "/app"
  exec/sh "python3 greet.py" exit 0 > "héllo"`,
	"codex.jsonl": `
"Count" in "/app"
  write "write n.txt" exit 0 100+10 $0
    created /app/n.txt "" "one\ntwo\n"
  edit "edit n.txt"
    renamed /app/m.txt "one\ntwo\n" "one\nthree\n"
  edit "edit m.txt" refused
  exec/sh "make" exit 3 > "building\nExit code: 0\n" 150+20 $0
  tool "write_stdin {\"session_id\":7,\"chars\":\"\"}"
  exec/sh "grep 'a b' m.txt" refused
  exec/sh "ls" > "m.txt\n"`,
	"codex-old.jsonl": `
"List" in "/old"
  exec/sh "ls -a" exit 0 > ".\n"`,
	"codex-exec.jsonl": `
"" in ""
  exec/sh "echo \"a\\b\"" exit 0 > "ab\n"
  edit "edit /x" 9+2 $0`,
	"gemini.jsonl": `
"Write a note" in "/app"
  write "write docs/note.md" 20+7 $0
    created /app/docs/note.md "" "hi\n"
  exec/sh "./check" exit 1 > "Exit Code: 9\nno"
  edit "edit docs/note.md" refused`,
	"swe-agent.traj": `
"Fix y" in "/repo"
  read "read a.py"
  edit "edit a.py" refused
  edit "edit a.py"
    modified /repo/a.py "y = 2\n" "y = 3\n" excerpt
  write "write b.py"
    created /repo/b.py "" "it's"
  exec/sh "python a.py" > "3"
  tool "submit" 70+7 $0.5`,
	"mini-v1.traj.json": `
"Say hi" in ""
  exec/sh "echo hi" exit 0 > "hi\n"
  exec/sh "sleep 99" timed out > "The last command <command>sleep 99</comm"`,
	"mini-v2.traj.json": `
"Test it" in "/testbed"
  exec/sh "true" exit 0 8+2 $0.25
  exec/sh "false" exit 1 > "no\n"`,
	"openhands.jsonl": `
"Serve" in "/work"
  exec/sh "serve" exit 130 > "up\ndown\n"
  tool "execute_bash C-c"
  edit "edit a" refused
  tool "finish"
"" in "/work"
  exec/python "1+1" > "2"`,
	"openhands-sdk.json": `
"Add a line" in "/w"
  write "write f"
    created /w/f "" "1\n"
  edit "edit f"
    modified /w/f "1\n" "1\n2\n"
  exec/sh "reboot" refused`,
	"atif.json": `
"Go" in "/app"
  exec/sh "ls" 5+1 $0.125
  exec/sh "C-c" > "root@box:/app# ls\n"
"" in "/app"
  exec/sh "pwd" unfinished`,
	"bunkervm.json": `
"" in "/root"
  exec/python "open('/root/a','w').write('x')" exit 0
    created /root/a "" "" excerpt
  exec/sh "cat a" > "x"
  exec/node "const a = 1" exit 0`,
	"opencode.json": `
"Rename the flag" in "/app"
  write "write a.txt" 15+7 $0.5
    created /app/a.txt "" "old\n"
  edit "edit a.txt"
    modified /app/a.txt "old\n" "new\n"
  exec/sh "make" exit 2 > "no rule\n"
  exec/sh "rm a.txt" refused`,
	"copilot.jsonl": `
"Fix the greeting" in "/app"
  write "write hi.sh"
    created /app/hi.sh "" "echo ho\n"
  edit "edit hi.sh"
    modified /app/hi.sh "echo ho\n" "echo hi\n"
  exec/sh "sh hi.sh; false" exit 1 > "hi\n"
  exec/sh "rm hi.sh" refused
  tool "task Check it" 90+9 $0
"Check hi.sh" in "/app"
  read "read hi.sh"`,
	"pi.jsonl": `
"Sort the list" in "/app"
  write "write list" 15+3 $0.25
    created /app/list "" "b\na\n"
  edit "edit list"
    modified /app/list "b\na\n" "a\nc\n"
  exec/sh "sort -c missing" exit 2 > "no such file"
  exec/sh "true" exit 0`,
	"aider.md": `
"Add a greeting" in ""
  edit "edit hi.py" 1200+85 $0.02
    created hi.py "" "print(1)\n"
  exec/sh "python hi.py"
  edit "edit hi.py" refused
  edit "edit hi.py"
    modified hi.py "print(1)\n" "> print(2)\n"
  write "write notes.md"
    created notes.md "" "# Notes\n"`,
	"inspect.json": `
"Count the lines" in ""
  exec/sh "wc -l data" > "3 data\n"
  exec/python "while 1: pass" timed out 30+4 $0
"Name the file" in ""`,
	"openai.json": `
"Count the orders" in ""
  exec/sh "ls" > "orders.csv"
  tool "lookup {\"id\":7}"
  exec/sh "wc -l orders.csv" exit 0 > "42\n[Command finished with exit code 0]"`,
	"anthropic.json": `
"Tidy up" in "/app"
  write "write a"
    created /app/a "" "x"
  exec/sh "make" failed > "no rule"`,
	"otel.json": `
"List the files" in ""
  exec/sh "ls" > "a b" 10+2 $0
  tool "delegate {\"job\":\"count\"}" failed 20+3 $0
"" in ""
  tool "count"`,
	"script.sh": `
"" in ""
  exec/sh "cat > a <<'EOF'\n# kept\n\ntext\nEOF"
  exec/sh "for n in 1 2; do\n  echo $n\ndone"
  exec/sh "cd /tmp; ls  # both"`,
}

func TestFormats(t *testing.T) {
	s := sessionstest.Open(t)
	for name, want := range sketches {
		t.Run(name, func(t *testing.T) {
			report := mustImport(t, s, filepath.Join("testdata", name), importer.Options{})
			require.Equal(t, want, sketch(t, s, report))
			require.Empty(t, report.Warnings)
		})
	}
}

func TestConversationAndSubAgent(t *testing.T) {
	s := sessionstest.Open(t)
	main := mustImport(t, s, "testdata/claude.jsonl", importer.Options{}).Sessions[0].Session
	steps := stepsOf(t, s, main)
	require.Equal(t, sessions.Agent{Prompt: main.Task, Reasoning: "Look first.", Model: "model-a", InputTokens: 100, OutputTokens: 5}, steps[0].Agent)
	require.Equal(t, "Done.", steps[4].Agent.Reply)
	require.Equal(t, sessions.SnapshotNone, steps[0].Snapshot)
	require.Equal(t, map[string]string{"agent": "claude-code", "model": "model-a"}, main.Labels)

	called, err := sessions.SubAgents(s, main)
	require.NoError(t, err)
	require.Len(t, called, 1)
	require.Equal(t, "claude.agent1", called[5][0].Name)
}

func TestListsOfCommands(t *testing.T) {
	s := sessionstest.Open(t)
	for _, list := range []string{"cd src\nmake test", "$ cd src\n$ make test\nok: it's done\n", "  41  cd src\n  42  make test\n", ": 1700000000:0;cd src\n: 1700000009:0;make test\n"} {
		report := mustImport(t, s, importer.Stdin, importer.Options{Stdin: strings.NewReader(list)})
		require.Equal(t, "\n\"\" in \"\"\n  exec/sh \"cd src\"\n  exec/sh \"make test\"", sketch(t, s, report), list)
	}
}

func TestExportReadsBack(t *testing.T) {
	s := sessionstest.Open(t)
	exported := func(session sessions.Session) importer.Report {
		var atif strings.Builder
		require.NoError(t, importer.ExportATIF(&atif, s, session))
		report := mustImport(t, s, importer.Stdin, importer.Options{Stdin: strings.NewReader(atif.String())})
		require.Empty(t, report.Warnings)
		return report
	}
	for name, want := range sketches {
		if name != "openhands.jsonl" && name != "inspect.json" && name != "bunkervm.json" { // two runs; changes without text
			original := mustImport(t, s, filepath.Join("testdata", name), importer.Options{})
			require.Equal(t, want, sketch(t, s, exported(original.Sessions[0].Session)), name)
		}
	}
	recorded := sessionstest.Create(t, s, "recorded",
		sessionstest.Step{Command: "print(1)", Lang: "python", Exit: 1, Stdout: "1\n", Stderr: "oh\n"},
		sessionstest.Step{Command: "put a", Write: map[string]string{"/workspace/a": "text"}, Edit: func(r *sessions.Record) { r.Kind, r.Lang = sessions.KindWrite, "" }})
	require.Equal(t, `
"" in "/workspace"
  exec/python "print(1)" exit 1 > "1\n"
  write "put a" exit 0
    created /workspace/a "" "text"`, sketch(t, s, exported(recorded)))
}
