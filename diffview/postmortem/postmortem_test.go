package postmortem

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

type step = sessionstest.Step

func said(reasoning string) func(*sessions.Record) {
	return func(r *sessions.Record) { r.Agent.Reasoning = reasoning }
}

func annotate(t *testing.T, s *store.Store, ref, task, note string) {
	at, err := sessions.Resolve(s, ref)
	require.NoError(t, err)
	require.NoError(t, s.Update(func(tx *store.Tx) error {
		if _, err := tx.SetDetails(at.Session.ID, func(d *sessions.Details) { d.Task, d.Verdict = task, &sessions.Verdict{} }); err != nil {
			return err
		}
		return tx.AddNote(at.Step.ID, note)
	}))
}

// story has a run whose step 2 breaks a test, and a branch that does not.
func story(t *testing.T) *store.Store {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "fix",
		step{Command: "make config", Write: map[string]string{"/workspace/config": "ttl = 60\n", "/workspace/__pycache__/a.pyc": "x"}},
		step{Command: "sed -i s/60/0/ config", Write: map[string]string{"/workspace/config": "ttl = 0\n"}, Edit: said("Zero means forever.")},
		step{Command: "pytest | tail", Stdout: strings.Repeat("filler\n", 300) + "FAILED t.py::test_ttl\n1 failed, 2 passed in 1s\n"},
		step{Command: "echo done", Stdout: "all done\n"})
	sessionstest.Branch(t, s, "fix@1", "better",
		step{Command: "sed -i s/60/90/ config", Write: map[string]string{"/workspace/config": "ttl = 90\n"}, Edit: said("A little longer will do.")})
	return s
}

func build(t *testing.T, s sessions.Reader, options Options, refs ...string) *Report {
	t.Helper()
	var at []sessions.Position
	for _, ref := range refs {
		position, err := sessions.Resolve(s, ref)
		require.NoError(t, err)
		at = append(at, position)
	}
	report, err := New(t.Context(), s, at, options)
	require.NoError(t, err)
	return report
}

func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		require.Contains(t, text, part)
		_, text, _ = strings.Cut(text, part)
	}
}

func TestMarkdownTellsTheNotedSteps(t *testing.T) {
	s := story(t)
	inOrder(t, build(t, s, Options{}, "fix").Markdown(), "**Verdict:** none given", "The last step that failed",
		"Step 3: exit 0; 1 failed, 2 passed", "t.py::test_ttl", "lines left out", "1 failed, 2 passed in 1s")

	annotate(t, s, "fix@2", "Raise the TTL", "This is the mistake")
	report := build(t, s, Options{}, "fix").Markdown()
	inOrder(t, report, "**Verdict:** fail", "Raise the TTL", "Step 2: exit 0", "This is the mistake", "Zero means forever.", "sed -i", "-ttl = 60\n+ttl = 0",
		"Final patch", "+++ b/config", "Left out: 1 cache file", "stepwind open fix@2")
	require.NotContains(t, report, "pytest")

	report = build(t, s, Options{Steps: &Range{3, 4}}, "fix").Markdown()
	inOrder(t, report, "Steps 3 to 4", "pytest", "all done")
	require.NotContains(t, report, "Zero means")
	require.Contains(t, build(t, s, Options{}, "fix@1").Markdown(), "none at this step (fail at step 4)")
}

func TestComparisonGivesEachSidesReasoning(t *testing.T) {
	inOrder(t, build(t, story(t), Options{}, "fix", "better").Markdown(),
		"`fix` (A) with `better` (B)", "!=", "-ttl = 0\n+ttl = 90", "## A: `fix`", "Zero means forever.", "## B: `better`", "A little longer will do.")
}

func TestComparisonTellsWhereTheEditsPart(t *testing.T) {
	s := sessionstest.Open(t)
	for name, tests := range map[string]string{"a": "1 failed in 1s", "b": "1 passed in 1s"} {
		var steps []step
		for i := range 200 {
			steps = append(steps, step{Command: fmt.Sprint("grep -rn --include=*.py --exclude-dir=build needle ", name, i), Edit: said("Looking around.")})
		}
		steps[100] = step{Command: "fix " + name, Write: map[string]string{"/workspace/f": name}, Edit: said("The fix is " + name)}
		steps[101] = step{Command: "pytest | tail", Stdout: tests}
		sessionstest.Create(t, s, name, steps...)
	}
	report := build(t, s, Options{}, "a", "b").Markdown()
	inOrder(t, report, "lines left out", "needle a99", "needle b99", "101 fix a", "exit 0, 1 failed", "lines left out", "The fix is a", "The fix is b")
	require.NotContains(t, report, "Looking around.")
}

func TestALongTaskKeepsItsStartAndIsToldOnce(t *testing.T) {
	s, task := sessionstest.Open(t), strings.Repeat("The problem.\n", 40)+"How to see it.\n"+strings.Repeat("A house rule.\n", 100)+"The last rule."
	for _, name := range []string{"a", "b"} {
		sessionstest.Create(t, s, name, step{Command: "ls " + name, Edit: func(r *sessions.Record) { r.Agent.Prompt = task }})
		annotate(t, s, name, task, "Look here")
	}
	report := build(t, s, Options{}, "a", "b").Markdown()
	require.Equal(t, 1, strings.Count(report, "How to see it."))
	require.NotContains(t, report, "The last rule.")
}

func TestThePageGivesItsNotesBeforeTheTimeline(t *testing.T) {
	s := story(t)
	annotate(t, s, "fix@2", "Raise the TTL", "This is the mistake")
	var page strings.Builder
	require.NoError(t, build(t, s, Options{Timeline: true}, "fix").HTML(&page))
	inOrder(t, page.String(), `href="#A2">step 2`, "This is the mistake", `href="#patch-A"`, "<h3>Timeline", `id="patch-A"`)
}

func TestMarkdownFitsAnIssue(t *testing.T) {
	s := sessionstest.Open(t)
	var steps []step
	for i := range 150 {
		long := strings.Repeat(fmt.Sprintln("line of step", i, strings.Repeat("é", 200)), 20)
		steps = append(steps, step{Command: "cat", Stdout: long, Write: map[string]string{fmt.Sprint("/workspace/", i%9): long}})
	}
	sessionstest.Create(t, s, "long", steps...)
	report := build(t, s, Options{Steps: &Range{1, 150}}, "long").Markdown()
	require.LessOrEqual(t, len(report), MaxMarkdown)
	inOrder(t, report, "Step 1:", "Left out for lack of room", "too long for an issue", "stepwind open")
}

const markup = "``` ````\n```\n# Heading\n<img src=x onerror=\"document.title='ran'\"> </pre></script><script>document.title='ran'</script>\n![a](b) [c](d) \x1b[31m\u202e`"

// awkward has markup and a credential wherever text can go, and no masks in the store.
func awkward(t *testing.T) (s *store.Store, key string) {
	s, key = sessionstest.Open(t), sessionstest.Token()
	text := markup + " " + key
	for _, name := range []string{"<b>`a", "b"} {
		sessionstest.Create(t, s, name, step{
			Command: name + text, Stdout: text + " " + key[:9] + "\x1b[1m" + key[9:], Write: map[string]string{"/workspace/" + name + "``<i>" + key: text},
			Edit: func(r *sessions.Record) {
				r.Agent, r.Notices = sessions.Agent{Prompt: text + "?", Reasoning: text, Reply: text, Model: text}, []string{text}
			},
		})
		annotate(t, s, name, text, text)
	}
	return s, key
}

func TestTextStaysTextAndSecretsAreMasked(t *testing.T) {
	s, key := awkward(t)
	for _, refs := range [][]string{{"<b>`a"}, {"<b>`a", "b"}} {
		report := build(t, s, Options{Timeline: true}, refs...)
		var page strings.Builder
		require.NoError(t, report.HTML(&page))
		data, err := json.Marshal(report)
		require.NoError(t, err)
		for _, written := range []string{report.Markdown(), page.String(), string(data)} {
			require.NotContains(t, written, key[:16])
			require.NotContains(t, written, "\x1b")
			require.NotContains(t, written, "\u202e")
		}
		require.NotContains(t, page.String(), "<img")

		source := []byte(report.Markdown())
		document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
		require.NoError(t, ast.Walk(document, func(node ast.Node, _ bool) (ast.WalkStatus, error) {
			switch node := node.(type) {
			case *ast.CodeSpan:
				return ast.WalkSkipChildren, nil
			case *ast.Text:
				require.NotContains(t, string(node.Value(source)), "Heading")
			case *ast.Link, *ast.AutoLink, *ast.Image, *ast.RawHTML, *ast.HTMLBlock:
				t.Errorf("the Markdown has a %s", node.Kind())
			}
			return ast.WalkContinue, nil
		}))
	}
}

func TestATranscriptsPatchIsWhatItShows(t *testing.T) {
	s, imported := sessionstest.Open(t), func(r *sessions.Record) { r.HasFiles = false }
	sessionstest.Create(t, s, "run",
		step{Command: "make", Stdout: strings.Repeat("line\n", 5000), Exit: 1, Edit: imported},
		step{Write: map[string]string{"/workspace/a": "one\n"}, Edit: imported},
		step{Write: map[string]string{"/workspace/a": "two\n"}, Edit: imported})
	inOrder(t, build(t, s, Options{}, "run").Markdown(), "4952 lines left out", "does not show which files", "new file", "@@ -0,0 +1 @@\n+two\n", "a command may have changed more")
	require.Contains(t, build(t, s, Options{}, "run@1").Markdown(), "does not show the final files")
}
