package tui

import (
	"fmt"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/replay"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

// small opens the TUI at the size that everything must work at.
func small(t *testing.T, s sessions.Reader, refs ...string) *user {
	t.Helper()
	return start(t, Options{Reader: s, Refs: refs}, 80, 24)
}

func (u *user) seesInOrder(texts ...string) *user {
	u.Helper()
	rest := squeeze(u.screen())
	for _, text := range texts {
		_, after, found := strings.Cut(rest, text)
		if !found {
			u.Fatalf("%q is not in its place on the screen:\n%s", text, u.screen())
		}
		rest = after
	}
	return u
}

func saying(prompt, reasoning string) func(*sessions.Record) {
	return func(r *sessions.Record) { r.Agent.Prompt, r.Agent.Reasoning = prompt, reasoning }
}

// transcribed makes steps as an import does, with no files.
func transcribed(steps ...step) []step {
	for i, s := range steps {
		steps[i].Edit = func(r *sessions.Record) {
			if r.HasFiles = false; s.Edit != nil {
				s.Edit(r)
			}
		}
	}
	return steps
}

func TestAStepReadsInTheOrderOfTheConversation(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "chat",
		step{Command: "ls", Edit: saying("Build a timer", "")},
		step{Command: "true"},
		step{Command: "cat timer", Stdout: "tick\n", Edit: saying("Add a pause", strings.Repeat("I will look first. ", 25))},
		step{Command: "make", Stdout: "built\n", Edit: saying("", strings.Repeat("Thinking.\n", 80)+"So I build.")})
	u := open(t, s, "chat@3").seesInOrder("» Build a timer", "1 ls", "» Add a pause", "3 cat timer")
	u.press("2 +").seesInOrder("» user Add a pause", "reasoning I will look", "$ cat timer", "tick")
	u.press("]").seesInOrder("Step 4 ↑", "So I build.", "$ make", "built").press("esc esc")
	u.press(",").sees("steps 3 to 4 of 4").press(",").sees("steps 1 to 2 of 4").press(",").sees("no earlier message")
	u.press(".").sees("» user Add a pause").press("]").sees("step 3 of 4").press("[").sees("step 2 of 4")
}

func TestThreeHundredStepsFitAScreen(t *testing.T) {
	s, steps := sessionstest.Open(t), make([]step, 300)
	for i := range steps {
		if steps[i].Command = fmt.Sprint("work ", i+1); i%30 == 0 {
			steps[i].Edit = saying(fmt.Sprint("Request ", i/30), "")
		}
	}
	steps[61].Write, steps[70].Write = write("a.py", "one\n", "scratch", "x", "__pycache__/a.pyc", "x"), write("a.py", "two\n")
	steps[65].Exit, steps[80].Stdout = 2, "1 failed, 1 passed in 1s\n"
	sessionstest.Create(t, s, "long", steps...)
	u := small(t, s, "long").sees("300 work 300").press("h").sees("▸ » Request 0", "▸ » Request 9", "▸ » Request 2 +2 ✗2").misses("work 300")
	u.press("g j j j").sees("steps 61 to 90, 2 files changed", "✗ 66 work 66 exit 2", "A a.py", "+ two")
	u.refresh().sees("steps 61 to 90 of 300").press("f").sees("step 66 of 300", "65 work 65")
	u.press(", l G").sees("299 work 299").press("h h").sees("▸ » Request 0", "▸ » Request 9")
}

func TestAComparisonShowsEachSidesReasoning(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", step{Command: "rm db", Write: write("log", "a"), Edit: saying("", strings.Repeat("The database is stale. ", 30)+"Delete it.")})
	sessionstest.Create(t, s, "b", step{Command: "cp db old", Write: write("log", "b"), Edit: saying("", "I will keep a copy.")})
	u := small(t, s, "a", "b").seesInOrder("A said The database", "B said I will keep a copy.", "- rm db").misses("Delete it.")
	u.press("3 +").sees("Delete it.")
}

// stored returns an edit that gives a step the call that it made.
func stored(t *testing.T, s *store.Store, action replay.Action) func(*sessions.Record) {
	batch := s.Batch()
	defer batch.Close()
	data, err := action.Store(batch)
	require.NoError(t, err)
	require.NoError(t, batch.Commit(func(*store.Tx) error { return nil }))
	return func(r *sessions.Record) {
		r.Kind, r.Lang, r.Call.Refused, r.Call.Replay = sessions.KindEdit, "", true, data
	}
}

func TestAFailedEditShowsWhatWasAttempted(t *testing.T) {
	s := sessionstest.Open(t)
	patch := replay.Edit{Op: replay.Patch, Path: "timer.js", Chunks: []replay.Chunk{{Old: []string{"let left = 25"}, New: []string{"let left = minutes", sessionstest.Token()}}}}
	sessionstest.Create(t, s, "run", step{Command: "edit timer.js", Stderr: "no such lines\n", Edit: stored(t, s, replay.Action{Edits: []replay.Edit{patch}})}, step{Command: "true"})
	small(t, s, "run").press("/").answer("minutes").
		seesInOrder("no such lines", "attempted, and not applied: timer.js", "- let left = 25", "▶", "+ let left = minutes", "****", "line numbers").
		misses(sessionstest.Token()[:12])
}

// failingTests is a transcript whose step 2 hides its failures behind a pipe, far down its output.
func failingTests(t *testing.T) *store.Store {
	s := sessionstest.Open(t)
	passes := strings.Repeat("t.py::test_fine PASSED\n", 60)
	sessionstest.Create(t, s, "run", transcribed(
		step{Command: "sed -i s/a/b/ src/t.py", Edit: saying("Fix it", "")},
		step{Command: "pytest | tail", Stdout: passes + "t.py::test_one FAILED\n" + passes + "t.py::test_two FAILED\n2 failed, 120 passed in 1s\n"},
		step{Command: "echo FAILED again", Stdout: passes},
		step{Command: "pytest test_t.py", Stdout: "3 passed in 1s\n"},
	)...)
	return s
}

func TestSearchGoesThroughTheLinesOfAStep(t *testing.T) {
	u := small(t, failingTests(t), "run@0").press("/").answer("FAILED").sees("step 2 of", "▶ t.py::test_one FAILED", "match 1 of 2")
	u.press("n").sees("step 2 of", "▶ t.py::test_two FAILED").press("n").sees("step 3 of", "▶$ echo FAILED")
	u.press("n").sees("No later step matches").press("N").sees("step 2 of", "▶ t.py::test_two FAILED")

	// Quick presses all count, even with the step out of view.
	u.press("g +")
	u.Update(keyPress("n"))
	u.Update(keyPress("n"))
	u.send(tea.WindowSizeMsg{})
	u.press("+").sees("step 2 of", "▶ t.py::test_two FAILED")

	small(t, story(t), "fix-auth").press("/").answer("reset.log").sees("step 6 of", "4 logs/reset.log")
}

func TestFailingTestsAreAFailureBesideTheExitCode(t *testing.T) {
	u := open(t, failingTests(t), "run").sees("✗ 2 pytest | tail exit 0, 2 failed", "● 4 pytest test_t.py 3 passed")
	u.press("f").sees("F looks back").press("F").sees("step 2 of", "exit 0, 2 failed", "pytest 2 failed, 120 passed", "✗ t.py::test_one")
}

func TestUnknownIsNotNo(t *testing.T) {
	s := failingTests(t)
	u := open(t, s, "run").sees("Unknown: a transcript does not show").press("{").sees("No earlier step is known to have changed files")
	u.press("w").answer("src/t.py").press("<").sees("step 1 of", "and may have changed it: R reruns")
	u.press("<").sees("No earlier step names t.py; any may have changed it").press("R").sees("Rerun run")

	sessionstest.Create(t, s, "other", transcribed(step{Command: "sed -i s/a/c/ src/t.py"})...)
	open(t, s, "run", "other").sees("Unknown: a transcript").misses("no files differ")
}

func TestACacheIsNeverPreselected(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "run",
		step{Command: "python a.py", Write: write(".coverage", "lines", "__pycache__/a.pyc", "x", "result", "42\n")},
		step{Command: "python b.py", Write: write(".coverage", "more lines", "__pycache__/b.pyc", "x")})
	u := open(t, s, "run@1").sees("4 result", "+ 42").press("]").sees("__pycache__").misses("more lines", "4 .coverage")
	u.press("3").sees("4 .coverage")
}

func TestThePaletteFindsAnActionByName(t *testing.T) {
	u := small(t, story(t), "fix-auth@6").press("ctrl+p").answer("failed previous").sees("step 4 of")
	u.press("] ] ctrl+p").answer("blame").sees("config.toml at fix-auth@6").press("esc")
	u.press("? /").answer("preview").sees("ttl = 0").misses("ttl = 3600")
	u.press("ctrl+p").answer("swap").sees("it belongs to Comparison")
	u.press("ctrl+p").answer("no such thing").sees("No action matches").press("esc").misses("Find an action")
}

func TestFlagsShowInTheTimelineAndTheComparison(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", step{Command: "git reset --hard"})
	sessionstest.Create(t, s, "b", step{Command: "git status"})
	open(t, s, "a").sees("git reset --hard ▲", "▲ destructive command: git reset --hard")
	open(t, s, "a", "b").sees("git reset --hard ▲", "A ▲ destructive command")
}
