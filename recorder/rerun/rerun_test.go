//go:build linux

package rerun_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/recorder/rerun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const (
	fixtures = "../../sessions/importer/testdata"
	samples  = "../../../shared/transcripts"
)

type bench struct {
	*recordertest.Daemon
	runner rerun.Runner
	t      *testing.T
}

func newBench(t *testing.T) bench {
	d := recordertest.NewDaemon(t)
	return bench{d, rerun.Runner{Reader: d.Store, Client: d.Client, Images: recorder.Images(d.Store.Dir())}, t}
}

// load imports a file, or text that is given as a second argument.
func (b bench) load(path string, text ...string) string {
	report, err := importer.Import(b.t.Context(), b.Store, []string{path}, importer.Options{Stdin: strings.NewReader(strings.Join(text, "\n"))})
	require.NoError(b.t, err)
	return report.Sessions[0].Name
}

func (b bench) rerun(source string, options rerun.Options) rerun.Report {
	options.Sandbox.Backend = gvisor.Name
	report, err := b.runner.Run(b.t.Context(), source, options)
	require.NoError(b.t, err)
	return report
}

// workspace returns the text of the files in a session's workspace.
func (b bench) workspace(name string) map[string]string {
	at, err := sessions.Resolve(b.Store, name)
	require.NoError(b.t, err)
	view, err := files.Open(b.Store, nil, at)
	require.NoError(b.t, err)
	found := map[string]string{}
	for entry, err := range tree.Open(b.Store, at.Step.Tree).Walk(at.Session.Config.WorkDir) {
		require.NoError(b.t, err)
		if entry.File.Kind == tree.Regular {
			file, err := view.Read(files.Entry{File: entry.File})
			require.NoError(b.t, err)
			text, err := io.ReadAll(file)
			require.NoError(b.t, err)
			found[strings.TrimPrefix(entry.Path, at.Session.Config.WorkDir+"/")] = string(text)
		}
	}
	return found
}

func statuses(run rerun.Run) string {
	var words []string
	for _, step := range run.Steps {
		words = append(words, string(step.Status))
	}
	return strings.Join(words, " ")
}

func TestEditToolsRefusalsAndSubAgents(t *testing.T) {
	b := newBench(t)
	run := b.rerun(b.load(filepath.Join(fixtures, "codex.jsonl")), rerun.Options{Name: "patched"}).Runs[0]
	require.Equal(t, map[string]string{"m.txt": "one\nthree\n"}, b.workspace("patched"))
	require.Equal(t, "same same skipped departed skipped skipped same", statuses(run))
	require.Equal(t, new(4), run.FirstDeparture)
	require.Contains(t, run.Steps[3].Detail, "exit 1, but was exit 3")

	run = b.rerun(b.load(filepath.Join(fixtures, "claude.jsonl")), rerun.Options{Name: "greeted"}).Runs[0]
	require.Equal(t, map[string]string{"greet.py": "# greets\nprint(\"héllo\")\n"}, b.workspace("greeted"), "seeded, edited, and not removed")
	require.Contains(t, run.Steps[2].Notices[0], "came from the transcript")
	require.Equal(t, rerun.Step{Source: "claude.agent1@1", Number: 6, Command: "python3 greet.py", ExitCode: new(0), Status: rerun.Same}, run.Steps[5])

	again := b.rerun("greeted", rerun.Options{Name: "again"}).Runs[0]
	require.Equal(t, "same same same skipped skipped same", statuses(again), "a rerun keeps its agent's rules")
}

func TestShellStateAndSettings(t *testing.T) {
	b := newBench(t)
	commands := []string{"mkdir d; cd d; export V=kept", `echo "$V$GREETING" > out`, "sleep 20"}
	lasting := b.rerun(b.load(importer.Stdin, commands[0], "false", commands[1]), rerun.Options{Name: "lasting"}).Runs[0]
	require.Equal(t, "ran ran ran", statuses(lasting))
	require.Equal(t, "exit 1", lasting.Steps[1].Detail)
	require.Equal(t, map[string]string{"d/out": "kept\n"}, b.workspace("lasting"))

	mini := func(image string) string {
		return b.load(importer.Stdin, fmt.Sprintf(`{"info": {"config": {"environment": {"image": %q, "cwd": "/testbed", "env": {"GREETING": "hi"}, "timeout": 4.5}}}, "messages": [
			{"role": "user", "content": %[1]q}, {"role": "assistant", "extra": {"actions": [{"command": %q}, {"command": %q}, {"command": %q}]}},
			{"role": "user", "content": "<returncode>0</returncode>"}, {"role": "user", "content": "<returncode>0</returncode>"}, {"role": "user", "content": "<returncode>0</returncode>"}]}`,
			image, commands[0], commands[1], commands[2]))
	}
	source, dir := mini(t.TempDir()), t.TempDir()
	_, err := b.runner.Run(t.Context(), source, rerun.Options{})
	require.ErrorContains(t, err, "not a name in a registry")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "given"), []byte("x"), 0o644))
	run := b.rerun(source, rerun.Options{Name: "fresh", Local: client.Local{Image: "host", Workspace: dir}}).Runs[0]
	require.Equal(t, map[string]string{"given": "x", "out": "hi\n"}, b.workspace("fresh"))
	require.Equal(t, "/testbed", run.Setup.WorkDir)
	require.Equal(t, "timed out, but was exit 0", run.Steps[2].Detail)

	b.rerun("fresh", rerun.Options{Name: "moved", Skips: []int{3}, Sandbox: api.NewSession{Env: []string{"GREETING=ho"}}})
	require.Equal(t, map[string]string{"given": "x", "out": "ho\n"}, b.workspace("moved"), "a new sandbox gets the old one's starting files")
}

func TestCommandsAfterAPatchRun(t *testing.T) {
	b := newBench(t)
	script := "mkdir -p d; cd d && apply_patch <<'EOF' && cp a b\n*** Begin Patch\n*** Add File: a\n+$hi\n*** End Patch\nEOF\ncp b c"
	b.rerun(b.load(importer.Stdin, `{"type": "session_meta", "payload": {"id": "s", "cwd": "/srv"}}`,
		fmt.Sprintf(`{"type": "function_call", "name": "shell_command", "call_id": "1", "arguments": {"command": %q}}`, script),
		`{"type": "function_call_output", "call_id": "1", "output": "Exit code: 0\nOutput:\n"}`), rerun.Options{Name: "live"})
	require.Equal(t, map[string]string{"d/a": "$hi\n", "d/b": "$hi\n", "d/c": "$hi\n"}, b.workspace("live"))
}

func TestEditsFollowAMovedWorkspace(t *testing.T) {
	b := newBench(t)
	source := b.load(filepath.Join(fixtures, "claude.jsonl"))
	b.rerun(source, rerun.Options{Name: "moved", Sandbox: api.NewSession{WorkDir: "/elsewhere"}})
	require.Equal(t, map[string]string{"greet.py": "# greets\nprint(\"héllo\")\n"}, b.workspace("moved"))
}

func TestWhatIfAndFlakes(t *testing.T) {
	b := newBench(t)
	b.Start("base", "N=1", "N=$((N+1))", "N=$((N*10))", "echo $N > n", "tr -dc a-z < /dev/urandom | head -c 30 > dice")
	run := b.rerun("base", rerun.Options{Name: "edited", Edits: map[int]string{2: "N=$((N+4))"}, Skips: []int{3, 5}}).Runs[0]
	require.Equal(t, "base@1", run.Setup.From)
	require.Equal(t, "edited skipped same skipped", statuses(run))
	require.Equal(t, map[string]string{"n": "5\n"}, b.workspace("edited"))

	report := b.rerun("base", rerun.Options{Name: "often", From: 4, Times: 3})
	require.Equal(t, "often.3", report.Runs[2].Session.Name)
	require.Equal(t, []rerun.Flake{{Number: 5, Command: report.Runs[0].Steps[1].Command, Differs: []string{"files"}, ExitCodes: []*int{new(0), new(0), new(0)}}}, report.Flaky)

	for problem, options := range map[string]rerun.Options{
		"has no step 6":           {Skips: []int{6}},
		"pass --from 2":           {From: 3, Skips: []int{2}},
		"both edited and skipped": {Edits: map[int]string{2: "true"}, Skips: []int{2}},
		"already exists":          {Name: "often"},
		"cannot have another":     {From: 2, Local: client.Local{Image: "host"}},
	} {
		_, err := b.runner.Run(t.Context(), "base", options)
		require.ErrorContains(t, err, problem)
	}
}

func TestRealTranscripts(t *testing.T) {
	if _, err := os.Stat(samples); err != nil {
		t.Skip("other people's transcripts are not in the repository, and there are none in ../shared/transcripts")
	}
	vmmtest.Slow(t)
	b := newBench(t)
	for sample, want := range map[string]map[string]string{
		"claude-code/hoge.jsonl":                        {"myapp/hoge.py": "print(1+1)\n"},
		"codex/hoge.jsonl":                              {"myapp/hoge.py": "print(1 + 1)\n"},
		"gemini-cli/hoge.json":                          {"myapp/hoge.py": "print(1+1)"},
		"claude-code/tool-tour-denied.jsonl":            {},
		"atif/hello-openhands.json":                     {"hello.txt": "Hello, world!"},
		"atif/hello-terminus-continued/trajectory.json": {"hello.txt": "Hello, world!\n", "test_dir/file1.txt": "test1\n", "test_dir/file2.txt": "test2\n"},
	} {
		run := b.rerun(b.load(filepath.Join(samples, sample)), rerun.Options{}).Runs[0]
		require.Equal(t, want, b.workspace(run.Session.Name), sample)
	}
	for _, sample := range []string{"claude-code/pomodoro.jsonl", "codex/pomodoro.jsonl", "gemini-cli/pomodoro.json"} {
		run := b.rerun(b.load(filepath.Join(samples, sample)), rerun.Options{}).Runs[0]
		require.Zero(t, run.Count(rerun.Departed)+run.Count(rerun.OtherOutput), "%s: %+v", sample, run.Steps)
	}
}
