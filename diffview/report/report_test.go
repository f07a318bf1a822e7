package report

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

type (
	step  = sessionstest.Step
	files = map[string]string
)

// twoRuns writes runs a and b, which share two steps and then take the given ones.
func twoRuns(t *testing.T, a, b []step) (s *store.Store, at []sessions.Position) {
	s = sessionstest.Open(t)
	sessionstest.Create(t, s, "a", append([]step{{Command: "ls"}, {Command: "setup", Write: files{"/workspace/app.toml": "[auth]\nttl = 3600\n"}}}, a...)...)
	sessionstest.Branch(t, s, "a@2", "b", b...)
	for _, name := range []string{"a", "b"} {
		position, err := sessions.Resolve(s, name)
		require.NoError(t, err)
		at = append(at, position)
	}
	return s, at
}

func comparisonText(t *testing.T, s *store.Store, at []sessions.Position, options Options) string {
	c, err := diffview.Compare(t.Context(), s, at[0], at[1], diffview.Options{})
	require.NoError(t, err)
	var out bytes.Buffer
	require.NoError(t, Comparison(t.Context(), &out, c, options))
	return out.String()
}

func TestComparison(t *testing.T) {
	installed := files{"/workspace/__pycache__/x.pyc": ""}
	for i := range 30 {
		installed[fmt.Sprint("/workspace/lib/", i)] = ""
	}
	s, at := twoRuns(t, []step{
		{Command: "sh reset.sh", Write: files{"/workspace/app.toml": "[auth]\nttl = 0\n"}},
		{Command: "pytest -q", Exit: 1, Stdout: "1 failed in 0.2s\n"},
	}, []step{
		{Command: "sh reset.sh --keep-db"},
		{Command: "install", Write: installed},
		{Command: "pytest -q", Stdout: "1 passed in 0.1s\n"},
	})
	assert.Equal(t, `A  a  4 steps  48ms  exit 1 (last exit code only)
B  b  5 steps  60ms  exit 0 (last exit code only)

First divergence: at step 3, A ran 'sh reset.sh' and B ran 'sh reset.sh
--keep-db'.
Their last test runs differ: A had 1 failed at step 4, and B had 1 passed at
step 5.
First different result: at A's step 4 and B's step 5, 'pytest -q' ended
differently (A: exit 1, B: exit 0).
The files first differ after step 3.
Left out: 1 cache file (--strict counts them).

  A a                                   B b
  ... steps 1-2 shared
* 3 sh reset.sh                   ~1 != 3 sh reset.sh --keep-db
                                     >  4 install                      +33
  4 pytest -q                 exit 1 ~  5 pytest -q                 exit 0
  * first  == same  != other command  ~ other result  < only A  > only B

Files that differ: 31
  changed    app.toml  +1 -1
  only in B  lib/      30 files

Output at A's step 4 and B's step 5
 1    - 1 failed in 0.2s
    1 + 1 passed in 0.1s

app.toml (changed)
 1  1   [auth]
 2    - ttl = 0
    2 + ttl = 3600
`, strings.ReplaceAll(comparisonText(t, s, at, Options{Width: 80, Layout: textdiff.Layout{Context: 3}}), "`", "'"))
	assert.NotContains(t, comparisonText(t, s, at, Options{Stat: true}), "ttl")
	assert.Contains(t, comparisonText(t, s, at, Options{Full: true}), "lib/29")
}

func TestRecordedTextStaysText(t *testing.T) {
	const hostile = "\x1b]52;c;aGk=\a\x1b[2J\u202e\xff</pre></td><script>alert(1)</script><img src=x onerror=\"alert(1)\">"
	run := func(text string) []step {
		return []step{{Command: "rm -rf '" + text + "'", Stdout: text, Exit: 1, Write: files{"/workspace/a.html": text, "/etc/" + text: text}}}
	}
	s, at := twoRuns(t, run(hostile), run("日本語"+hostile))
	at[0].Session.Task, at[0].Session.Labels = hostile, map[string]string{hostile: hostile}
	ranking, err := rank.Rank(t.Context(), s, at, rank.Options{GroupBy: hostile, Verifier: &rank.Verifier{
		Command: hostile,
		Run: func(context.Context, sessions.Position) (rank.Check, error) {
			return rank.Check{ExitCode: new(1), Output: []byte(hostile), Notices: []string{hostile}}, nil
		},
	}})
	require.NoError(t, err)

	var page, text bytes.Buffer
	require.NoError(t, HTML(t.Context(), &page, s, ranking))
	assert.Contains(t, page.String(), "&lt;script&gt;")
	assert.NotRegexp(t, `<script|<img|src="|url\(|https?:`, page.String())

	require.NoError(t, Ranking(&text, ranking, Options{}))
	assert.Contains(t, text.String(), "a@3  destructive command")
	for _, width := range []int{0, 1, 80} {
		options := Options{Width: width, Theme: textdiff.Dark, Layout: textdiff.Layout{SideBySide: width > 0}}
		text.WriteString(regexp.MustCompile(`\x1b\[[0-9;]*m`).ReplaceAllString(comparisonText(t, s, at, options), ""))
	}
	for line := range strings.SplitSeq(text.String()+page.String(), "\n") {
		require.Equal(t, termtext.Line(line), line)
	}
}
