package tui

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

var clipboardSequence = regexp.MustCompile("\x1b]52;c;([A-Za-z0-9+/=]*)\a")

// copies types keys, and returns what they put on the clipboard.
func (w *window) copies(keys string) string {
	w.Helper()
	sent := func() [][]string { return clipboardSequence.FindAllStringSubmatch(w.read(w.received.String), -1) }
	before := len(sent())
	w.types(keys).until("the clipboard", func() bool { return len(sent()) > before })
	text, err := base64.StdEncoding.DecodeString(sent()[before][1])
	require.NoError(w, err)
	return string(text)
}

func TestFromATranscriptToAReportByTheFooterAlone(t *testing.T) {
	d, dir := recordertest.NewDaemon(t), t.TempDir()
	call := func(reasoning, command, output string) string {
		return `{"role": "assistant", "content": "` + reasoning + `\n\n` + "```bash\\n" + command + "\\n```" + `"},
			{"role": "user", "content": "<returncode>0</returncode>\n<output>\n` + output + `</output>"}`
	}
	transcript := filepath.Join(dir, "run.traj.json")
	require.NoError(t, os.WriteFile(transcript, []byte(`[{"role": "system", "content": "Run commands."}, {"role": "user", "content": "Fix the parser"},`+
		call("First a look.", "ls", "a.py")+","+
		call("Now the tests.", "pytest -v | tail -50", strings.Repeat(`t.py::fine PASSED\n`, 48)+`t.py::test_deep FAILED\n1 failed, 48 passed in 1s\n`)+","+
		call("That will do.", "echo done", "done")+"]"), 0o644))

	w := launch(t, d, look{80, 24, dark, nil}, "open", transcript).sees("f F failure", "/ search", "a note", "W report")
	w.types("F").sees("step 2 of 3", "✗ t.py::test_deep").types("aIt gave up here\r").sees("Added a note")
	report := w.types("W").sees("copy as Markdown").copies("y")
	for _, part := range []string{"Fix the parser", "Step 2: exit 0; 1 failed, 48 passed", "It gave up here", "Now the tests.", "t.py::test_deep FAILED"} {
		require.Contains(t, report, part)
	}
	require.NotContains(t, report, "That will do.")

	page := filepath.Join(dir, "report.html")
	w.types("Ws").sees("Save the report").types(clearLine + page + "\r").sees("Wrote")
	require.FileExists(t, page)
	w.types("Ws").sees("Save the report").types(clearLine + page + "\r").sees("replace it").types("n")

	report = w.types(" [W").sees("steps 1 to 2").copies("y")
	require.Contains(t, report, "First a look.")
	require.NoError(t, w.types("q").exits())
}

func TestATranscriptHasItsOwnStartAndSaysWhatIsAnExcerpt(t *testing.T) {
	d, transcript := recordertest.NewDaemon(t), filepath.Join(t.TempDir(), "run.jsonl")
	line := func(role, content string) string {
		return `{"type": "` + role + `", "sessionId": "s", "cwd": "/app", "timestamp": "2020-03-15T12:00:00Z", "message": {"role": "` + role + `", "content": ` + content + "}}\n"
	}
	require.NoError(t, os.WriteFile(transcript, []byte(line("user", `"Fix it"`)+
		line("assistant", `[{"type": "tool_use", "id": "1", "name": "Edit", "input": {"file_path": "/app/f", "old_string": "old", "new_string": "new"}}]`)+
		line("user", `[{"type": "tool_result", "tool_use_id": "1", "content": "Done"}]`)), 0o644))
	w := launch(t, d, usual, "open", transcript).sees("+ new")
	require.Contains(t, w.copies("4y"), "+new")
	w.sees("line numbers are not the file's").types("\x1b").sees("f F failure").types("\x1b").sees("Mar 2020")
	require.NoError(t, w.types("q").exits())
}

func TestCopyingFromAComparison(t *testing.T) {
	d := recordertest.NewDaemon(t)
	sessionstest.Create(t, d.Store, "a", step{Command: "one", Write: write("f", "same\nA\n")})
	sessionstest.Create(t, d.Store, "b", step{Command: "two", Write: write("f", "same\nB\n")})
	w := launch(t, d, usual, "open", "a", "b").sees("+ B")
	require.Contains(t, w.copies("4y"), "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n same\n-A\n+B\n")
	require.Contains(t, w.copies("3y"), "-one\n+two\n")
	require.Contains(t, w.copies("Wy"), "# Comparison of `a` (A) with `b` (B)")
	require.NoError(t, w.types("q").exits())
}
