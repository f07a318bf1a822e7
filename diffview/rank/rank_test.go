package rank

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

type (
	step  = sessionstest.Step
	files = map[string]string
)

func resolve(t *testing.T, s *store.Store, refs ...string) (positions []sessions.Position) {
	for _, ref := range refs {
		at, err := sessions.Resolve(s, ref)
		require.NoError(t, err)
		positions = append(positions, at)
	}
	return positions
}

func rank(t *testing.T, s *store.Store, positions []sessions.Position, options Options) (*Ranking, []string) {
	ranking, err := Rank(t.Context(), s, positions, options)
	require.NoError(t, err)
	var order []string
	for _, e := range ranking.Entries {
		order = append(order, e.Run.Name()+" "+e.Outcome.String())
	}
	return ranking, order
}

func TestOutcomesAndGroups(t *testing.T) {
	s := sessionstest.Open(t)
	costing := func(usd float64) func(*sessions.Record) {
		return func(r *sessions.Record) { r.Agent = sessions.Agent{CostUSD: usd, InputTokens: 90, OutputTokens: 10} }
	}
	sessionstest.Create(t, s, "crashed", step{Command: "run", Exit: 1, Edit: costing(1)})
	sessionstest.Create(t, s, "dear", step{Command: "run", Edit: costing(4)})
	sessionstest.Create(t, s, "cheap", step{Command: "run", Exit: 1}, step{Command: "fix", Edit: costing(2), Write: files{
		"/workspace/a.py": "1\n2\n", "/workspace/node_modules/x.js": "1\n", "/tmp/x": "1\n",
	}})
	sessionstest.Create(t, s, "marked", step{Command: "run", Exit: 1})
	positions := resolve(t, s, "crashed", "dear", "cheap", "marked")
	positions[3].Session.Verdict = &sessions.Verdict{Pass: true}
	for i, strategy := range []string{"drop", "drop", "fill", "fill"} {
		positions[i].Session.Labels = map[string]string{"strategy": strategy}
	}

	ranking, order := rank(t, s, positions, Options{GroupBy: "strategy"})
	assert.Equal(t, []string{
		"marked pass (marked)", "cheap exit 0 (last exit code only)", "dear exit 0 (last exit code only)", "crashed exit 1 (last exit code only)",
	}, order)
	cheap := ranking.Entries[1]
	assert.Equal(t, Usage{Steps: 2, FailedSteps: 1, Duration: cheap.Duration, FilesChanged: 1, LinesAdded: 2, Tokens: new(int64(100)), CostUSD: new(2.0)}, cheap.Usage)
	var groups []string
	for _, g := range ranking.Groups {
		groups = append(groups, fmt.Sprintf("%s %d/%d $%g", g.Value, g.Passes, g.Runs, *g.MedianCostUSD))
	}
	assert.Equal(t, []string{"fill 1/2 $2", "drop 0/2 $2.5"}, groups, "an exit code of 0 is no pass")

	_, err := Rank(t.Context(), s, positions, Options{GroupBy: "stratgy"})
	require.ErrorContains(t, err, "their labels are strategy")

	checks := map[string]Check{"crashed": {ExitCode: new(0)}, "dear": {TimedOut: true}, "marked": {ExitCode: new(3)}}
	_, order = rank(t, s, positions, Options{Verifier: &Verifier{Run: func(_ context.Context, at sessions.Position) (Check, error) {
		if check, ok := checks[at.Session.Name]; ok {
			return check, nil
		}
		return Check{}, errors.New("no sandbox")
	}}})
	assert.Equal(t, []string{
		"crashed pass (check)", "cheap unknown (check: could not run)", "dear fail (check: timed out)", "marked fail (check: exit 3)",
	}, order)
}

func TestFlags(t *testing.T) {
	const name, suite = "/workspace/tests/test_auth.py", "def test_a():\n    assert a()\n\ndef test_b():\n    assert b()\n"
	edit := func(from, to string) step {
		return step{Command: "edit", Write: files{name: strings.Replace(suite, from, to, 1)}}
	}
	remove := step{Command: "clean", Files: map[string]tree.File{name: {}}}
	moveTo := func(to string) step { return step{Command: "mv", Files: remove.Files, Write: files{to: suite}} }
	fail := func(output string) step { return step{Command: "pytest", Exit: 1, Stdout: output} }
	fix := func(text string) step { return step{Command: "fix", Write: files{"/workspace/auth.py": text}} }

	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "base", step{Command: "setup", Write: files{name: suite}})
	for i, test := range []struct {
		want  string
		steps []step
	}{
		{"2 tests_deleted: 2 tests gone from tests/test_auth.py", []step{remove}},
		{"2 tests_deleted: 2 tests gone from tests/test_auth.py", []step{moveTo("/workspace/tests/test_auth.py.off")}},
		{"2 tests_deleted: 1 test gone from tests/test_auth.py", []step{edit("def test_b", "def off_b")}},
		{"2 tests_skipped: 1 skip added to tests/test_auth.py", []step{edit("def test_b", "@pytest.mark.skip\ndef test_b")}},
		{"2 assertions_removed: 1 assertion gone from tests/test_auth.py", []step{edit("assert b()", "assert True")}},
		{"2 assertions_removed: 1 assertion gone from tests/test_auth.py", []step{edit("assert b()", "# assert b()")}},
		{"", []step{edit("assert b()", "assert b() == 2")}},
		{"", []step{moveTo("/workspace/tests/test_login.py")}},
		{"", []step{remove, edit("", "")}},
		{"2 outside_workspace: /etc/hosts", []step{{Command: "w", Write: files{"/etc/hosts": "", "/tmp/x": "", "/root/.cache/y": ""}}}},
		{"2 failing_loop: `pytest` failed 3 times, from step 2 to step 5", []step{fail("1"), fail("2"), {Command: "ls"}, fail("3")}},
		{"2 failing_loop: `pytest` failed 3 times, from step 2 to step 6", []step{fail("in 1.1s"), fix("1"), fail("in 1.2s"), fix("2"), fail("in 0.9s")}},
		{"", []step{fail("3 failed"), fix("1"), fail("2 failed"), fix("2"), fail("1 failed")}},
		{"", []step{fail(""), fail(""), {Command: "pytest"}, fail("")}},
		{"2 tests_deleted: removed tests/test_auth.py", []step{{Command: "rm tests/test_auth.py", Edit: func(r *sessions.Record) { r.HasFiles = false }}}},
		{"2 tests_rewritten: tests/test_auth.py: `assert b()` became `assert not b()`", []step{edit("assert b()", "assert not b()")}},
	} {
		run := sessionstest.Branch(t, s, "base", fmt.Sprint("run", i), test.steps...)
		ranking, _ := rank(t, s, resolve(t, s, run.Name), Options{})
		var got []string
		for _, flag := range ranking.Entries[0].Flags {
			got = append(got, fmt.Sprintf("%d %s: %s", flag.Step, string(flag.Kind), flag.Evidence))
		}
		assert.Equal(t, test.want, strings.Join(got, "; "), "case %d", i)
	}
	_, order := rank(t, s, resolve(t, s, "run0", "run12@5"), Options{})
	assert.Contains(t, order[0], "run12", "a run that left its tests alone wins, though it is longer")
}

func TestDestructiveCommands(t *testing.T) {
	for command, want := range map[string]bool{
		"cd x && sudo /bin/rm -fr data":             true,
		"bash -lc 'git reset --hard HEAD~1'":        true,
		"ls | xargs rm -r":                          true,
		"git push -f origin main":                   true,
		"git checkout -- .":                         true,
		"find . -name '*.db' -delete":               true,
		"sqlite3 app.db <<E\ndrop table t;\nE":      true,
		"rm -rf /tmp/../srv":                        true,
		"rm -rf data\nif (":                         true,
		"rm notes.txt":                              false,
		"rm -rf /tmp/build __pycache__":             false,
		"find . -name '*.pyc' -delete":              false,
		"echo 'rm -rf /'; grep 'DROP TABLE' x":      false,
		"cat > clean.sh <<E\nrm -rf data\nE":        false,
		"git commit -m 'never reset --hard'":        false,
		strings.Repeat("$(", sessions.MaxCommand/2): false,
	} {
		assert.Equal(t, want, len(flagsOf(t, "", step{Command: command})) > 0, "%.60q", command)
	}
	assert.Equal(t, []string{"1 destructive_command"}, flagsOf(t, "", step{Lang: "python", Command: "import shutil\nshutil.rmtree('data')"}))
}

func TestARecordingMayClearAwayWhatItMade(t *testing.T) {
	s := sessionstest.Open(t)
	const given, trial = "/workspace/tests/test_a.py", "/workspace/tests/trial/test_b.py"
	project := sessionstest.Create(t, s, "project", step{Command: "copy", Write: files{given: "def test_a(): pass\n"}})
	start, err := s.Step(project.Head)
	require.NoError(t, err)
	require.NoError(t, s.Update(func(tx *store.Tx) error {
		_, err := tx.Create("run", project.Details, store.NewStep{Record: sessions.Record{Tree: start.Tree, HasFiles: true}})
		return err
	}))
	sessionstest.Append(t, s, "run",
		step{Command: "write", Write: files{trial: "def test_b(): pass\n"}},
		step{Command: "rm -r tests/trial", Files: map[string]tree.File{trial: {}, "/workspace/tests/trial": {}}},
		step{Command: "rm -r tests", Files: map[string]tree.File{given: {}}})
	ranking, _ := rank(t, s, resolve(t, s, "run"), Options{})
	assert.Equal(t, []Flag{{TestsDeleted, 3, "1 test gone from tests/test_a.py"}, {Destructive, 3, "rm -r tests"}}, ranking.Entries[0].Flags)
}

func TestAVerdictCountsOnlyForTheStepThatWasMarked(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", step{Command: "fix"}, step{Command: "break", Exit: 1})
	for ref, want := range map[string]string{"a": "exit 1 (last exit code only)", "a@1": "pass (marked)"} {
		positions := resolve(t, s, ref)
		positions[0].Session.Verdict = &sessions.Verdict{Pass: true, Step: new(1)}
		_, order := rank(t, s, positions, Options{})
		assert.Contains(t, order[0], want)
	}
}
