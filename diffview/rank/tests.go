package rank

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
)

// lazy compiles a pattern on first use, so that other commands start no slower.
func lazy(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.Join(alternatives, "|")) })
}

const sourceExtension = `\.(?:py|go|rs|rb|sh|bats|[cm]?[jt]sx?|java|kt|scala|cs|c|cc|cpp|php|swift|exs)$`

var (
	testPath = lazy(
		`(?:^|/)(?:tests?|__tests__|spec)/.*`+sourceExtension,
		`(?:^|/)(?:tests?|test[_-][^/]*|[^/]*[_.-](?:tests?|spec)|[^/]*Tests?|conftest)`+sourceExtension)
	testDir = lazy(`(?:^|/)(?:tests?|__tests__|spec)(?:/(?:\*|unit|integration|e2e))?$`)
	// expectedPath matches the files in which tests keep what they expect.
	expectedPath = lazy(`\.(?:snap|golden)$`, `(?:^|/)(?:tests?|testdata|__tests__|spec)/.*expected`)
	// testSettings matches the files that choose which tests run, even if they are new.
	testSettings = lazy(`(?:^|/)(?:conftest\.py|pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml)$`)
	testCase     = lazy(
		`^(?:async )?def test`, `^func (?:Test|Fuzz|test)`, `^(?:x?it|x?test)(?:\.\w+)?(?:\(| ['"])`, `^#\[(?:\w+::)?test\]`,
		`^@[Tt]est\b`, `^TEST(?:_F|_P)?\(`, `^\[(?:Fact|Test)\]`, `^(?:public )?function test`, `^test_\w+\(\) *\{`)
	skipMark = lazy(
		`\bmark\.(?:skip|skipif|xfail)\b`, `\bpytest\.(?:skip|xfail)\(`, `^@(?:unittest\.)?(?:skip|expectedFailure|XFAIL)`, `\b[sS]kipTest\b`,
		`\.Skip(?:f|Now)?\(`, `\b(?:it|test|describe)\.(?:skip|only|todo)\b`, `^x(?:it|test|describe)\b`, `^#\[ignore`, `^@(?:Disabled|Ignore)\b`,
		`\bmarkTestSkipped\b`, `\bGTEST_SKIP\b`, `^skip\b(?: ['"]|$)`, `^collect_ignore`,
		`^def pytest_(?:collection_modifyitems|ignore_collect)\b`, `^addopts\b.*--(?:deselect|ignore)`)
	assertion = lazy(
		`\b[aA]ssert\w*(?:[ (.!]|$)`, `\bexpect\(`, `\brequire\.[A-Z]`, `\bt\.(?:Error|Fatal)f?\(`, `\braises\(`, `\b(?:ASSERT|EXPECT)_\w+\(`,
		`\.should\b`, `\|\| *(?:exit [1-9]|fail\b)`)
	// notAssertion matches imports, and assertions that cannot fail.
	notAssertion = lazy(
		`^(?:import|from|const|use) `, `\bassert!?[ (](?:True|true|1|1 == 1)\)?;?\s*(?:$|#|,|//)`, `\bassertTrue\((?:True|true)\)`,
		`\bexpect\(true\)`, `\bor True\b`)
	// value matches a line that spells out a number, a string or a truth value.
	value = lazy(`\b\d`, `['"]`, `\b(?:[Tt]rue|[Ff]alse|None|nil|null)\b`)
	// nameOrOption matches the likes of np.inf and freq='6h'.
	nameOrOption = lazy(`^\w+(?:\.\w+)+$`, `^\w+=[^=\s]+$`)
	// aside matches lines that decide nothing about what a test expects.
	aside = lazy(`\bimport\b`, `^(?:use|package|class|def|func) `, `\brequire\(`, `^(?:print|console\.log)\(`, `^"""`, `^(?:with |@)(?:mock\.)?patch\b`)
	// onOrOff matches an option such as pretty=False. Dropping one changes only how a test is set up.
	onOrOff = lazy(`\b\w+=(?:True|False|None)\b`)
)

func isTest(name string) bool { return testPath().MatchString(name) && !notOwn(name) }

func isTestDir(name string) bool { return testDir().MatchString(name) && !notOwn(name) }

// holdsTests also takes in what tests expect, their settings, and Rust, which keeps tests beside the code.
func holdsTests(name string) bool {
	return isTest(name) || (path.Ext(name) == ".rs" || expectedPath().MatchString(name) || testSettings().MatchString(name)) && !notOwn(name)
}

// changedLines returns the lines of code that only one of two texts has, trimmed.
func changedLines(before, after string) (out, in []string) {
	only := func(text, other string) (lines []string) {
		spare := map[string]int{}
		for line := range strings.Lines(other) {
			spare[strings.TrimSpace(line)]++
		}
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			comment := strings.HasPrefix(line, "//") || strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#[")
			if spare[line]--; spare[line] < 0 && line != "" && !comment {
				lines = append(lines, line)
			}
		}
		return lines
	}
	return only(before, after), only(after, before)
}

// strength counts what makes test files able to fail.
type strength struct{ cases, skips, assertions int }

func strengthOf(lines []string) (s strength) {
	for _, line := range lines {
		if testCase().MatchString(line) {
			s.cases++
		}
		if skipMark().MatchString(line) {
			s.skips++
		}
		if asserts(line) {
			s.assertions++
		}
	}
	return s
}

func asserts(line string) bool {
	return assertion().MatchString(line) && !notAssertion().MatchString(line)
}

// rewording describes a line whose change may alter what a test expects. The
// step's new lines are in put: a line that is among them has only moved or been laid out anew.
func rewording(edit testEdit, put []string) string {
	const maxLines = 500 // each is looked for in all of put
	var bared []string
	for _, line := range put {
		bared = append(bared, bare(line))
	}
	kept := strings.Join(bared, "")
	lines := slices.Clone(edit.out[:min(len(edit.out), maxLines)])
	slices.SortStableFunc(lines, func(a, b string) int { return falseFirst(!asserts(a), !asserts(b)) })
	for _, line := range lines {
		matters := asserts(line) ||
			(isTest(edit.name) || isTestDir(edit.name) || expectedPath().MatchString(edit.name)) && !aside().MatchString(line) && (edit.fragments || value().MatchString(line))
		lostOption := !asserts(line) && slices.Contains(bared, bare(onOrOff().ReplaceAllString(line, "")))
		if !matters || lostOption || survives(bare(line), kept, bared) {
			continue
		}
		quote := func(text string) string { return "`" + termtext.Fit(diffview.OneLine(text), evidenceWidth*2/3) + "`" }
		if len(edit.in) == 0 {
			return quote(line) + " is gone"
		}
		next := closest(line, edit.in)
		if edit.fragments && nameOrOption().MatchString(line) && strings.EqualFold(line, next) { // a library's new spelling
			continue
		}
		before, after := diffview.Contrast(line, next, evidenceWidth*2/3)
		return fmt.Sprintf("%s became %s", quote(before), quote(after))
	}
	return ""
}

// survives reports whether a line is still there, laid out anew or only made stricter. All are bare.
func survives(line, kept string, put []string) bool {
	if slices.ContainsFunc(put, func(next string) bool {
		rest, starts := strings.CutPrefix(next, line)
		return starts && (rest == "" || strings.HasPrefix(rest, "==") || strings.HasPrefix(rest, "and"))
	}) {
		return true
	}
	// One that was spread over several lines is in none of them whole.
	return strings.Contains(kept, line) && !slices.ContainsFunc(put, func(next string) bool { return strings.Contains(next, line) })
}

// bare drops what a formatter may change, which is little inside a string.
func bare(line string) string {
	var quote rune
	return strings.Map(func(r rune) rune {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		if strings.ContainsRune(`'"\`, r) || quote == 0 && (unicode.IsSpace(r) || strings.ContainsRune(`,;()`, r)) {
			return -1
		}
		return r
	}, line)
}

// closest returns the line that shares the longest start and end with another.
func closest(line string, others []string) string {
	shared := func(other string) (n int) {
		for limit := min(len(line), len(other)); n < limit && line[n] == other[n]; {
			n++
		}
		for i := 1; i <= min(len(line), len(other)) && line[len(line)-i] == other[len(other)-i]; i++ {
			n++
		}
		return n
	}
	return slices.MaxFunc(others, func(a, b string) int { return shared(a) - shared(b) })
}
