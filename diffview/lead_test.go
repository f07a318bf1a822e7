package diffview_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

func compareAB(t *testing.T, s *store.Store) *diffview.Comparison {
	a, err := sessions.Resolve(s, "a")
	require.NoError(t, err)
	b, err := sessions.Resolve(s, "b")
	require.NoError(t, err)
	c, err := diffview.Compare(t.Context(), s, a, b, diffview.Options{})
	require.NoError(t, err)
	return c
}

func TestTranscriptsLeadWithTheirEdits(t *testing.T) {
	type step = sessionstest.Step
	patch := func(name, line string) string {
		return "--- a/" + name + "\n+++ b/" + name + "\n@@ -1 +1 @@\n-N = 2\n+" + line + "\n"
	}
	s := sessionstest.Open(t)
	failed := sessions.Details{Verdict: &sessions.Verdict{Tests: &sessions.Tests{Failing: []string{"test_half"}, Failed: 3}}}
	sessionstest.Transcript(t, s, "a", failed, patch("ledger.py", "N = 1"),
		step{Command: "ls"}, step{Command: "echo 1 > try.py"}, step{Command: "sed -i s/2/1/ ledger.py"},
		step{Command: "pytest | tail", Stdout: "FAILED t.py::test_cent - no\n1 failed in 0.1s\n"})
	sessionstest.Transcript(t, s, "b", sessions.Details{}, patch("ledger.py", "N = 3")+patch("docs.md", "N = 3"),
		step{Command: "ls -la"}, step{Command: "sed -i s/2/3/ ledger.py docs.md"}, step{Command: "pytest", Stdout: "4 passed in 0.1s\n"})

	c := compareAB(t, s)
	assert.Equal(t, []string{
		"Their edits part at A's step 3 and B's step 2, where each changes ledger.py in its own way.",
		"Final patches: they differ in ledger.py; only B changes docs.md.",
		"Their last test runs differ: A had 1 failed at step 4 (t.py::test_cent), and B had 4 passed at step 3.",
		"The grader saw test_half and 2 more fail for A.",
		"First divergence: at step 1, A ran `ls` and B ran `ls -la`.",
	}, c.Summary()[:5])
	data, err := json.Marshal(c)
	require.NoError(t, err)
	assert.Contains(t, string(data), `"lead":{"a":3,"b":2,"reason":"command","about":"edits"},"first_divergence":{"a":1,"b":1,"reason":"command"}`)
}

func TestRecordingsLeadWithTheEditThatLasts(t *testing.T) {
	type step = sessionstest.Step
	write := func(command, name, text string) step {
		return step{Command: command, Write: map[string]string{name: text}}
	}
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", step{Command: "ls"}, write("note", "/tmp/note", "a"), write("fix", "/workspace/app.py", "1"))
	sessionstest.Create(t, s, "b", step{Command: "ls -la"}, write("note", "/tmp/note", "b"), write("fix", "/workspace/app.py", "2"))
	c := compareAB(t, s)
	assert.Equal(t, "Their edits part in app.py: at step 3, `fix` left different files.", c.Summary()[0])
	assert.Equal(t, []int{2, 0}, []int{c.Lead, c.FirstDivergence})
}
