package testrun

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// pattern compiles on first use, so that other commands start no slower.
func pattern(expression string) func(line string) []string {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	return func(line string) []string { return compiled().FindStringSubmatch(line) }
}

// count adds n tests with an outcome, in any runner's word for it.
func (r *Result) count(outcome string, n int) {
	switch strings.ToLower(outcome) {
	case "passed", "pass", "ok", "xpassed", "xpass":
		r.Passed += n
	case "failed", "fail", "error", "errors":
		r.Failed += n
	case "skipped", "skip", "ignored", "todo", "xfailed", "xfail":
		r.Skipped += n
	}
}

// counted reads a list such as "1 failed, 64 passed".
func counted(runner, list string) Result {
	r := Result{Runner: runner}
	words := strings.FieldsFunc(list, func(c rune) bool { return strings.ContainsRune(" ,;|", c) })
	for i := 1; i < len(words); i++ {
		if n, err := strconv.ParseUint(words[i-1], 10, 30); err == nil {
			r.count(words[i], int(n))
		}
	}
	return r
}

// runs follows a runner that lists its tests and then sums them up.
type runs struct {
	// ended has the runs whose summary was seen, and open what has been listed since.
	ended, open Result
}

func (r *runs) list(runner, name, outcome string) {
	failed := r.open.Failed
	r.open.Runner, r.open.Partial = runner, true
	if slices.Contains(r.open.Failing, name) {
		return
	}
	r.open.count(outcome, 1)
	if r.open.Failed > failed {
		r.open.name(name)
	}
}

func (r *runs) end(summary Result) {
	if summary.Failed > 0 {
		summary.Failing = r.open.Failing
	}
	r.ended.add(summary)
	r.open = Result{}
}

func (r *runs) result() Result {
	r.ended.add(r.open)
	return r.ended
}

const (
	pytestOutcome = `(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)`
	pytestCount   = `\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun|subtests \w+)`
)

var (
	pytestSummary = pattern(`^(?:=+ )?(no tests ran|` + pytestCount + `(?:, ` + pytestCount + `)*)(?: in [\d.]+(?:s| seconds)(?: \([\d:]+\))?)?(?: =+)?$`)
	pytestVerbose = pattern(`^(\S+\.py::[^\s\[]+(?:\[.*?\])?) ` + pytestOutcome + `\b`)
	pytestShort   = pattern(`^(?:\[gw\d+\] (?:\[ *\d+%\] )?)?` + pytestOutcome + ` (\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - |$)`)
)

type pytest struct{ runs }

func (p *pytest) read(line string) {
	if m := pytestSummary(line); m != nil {
		// A compiler also ends with "2 errors" or "1 warning".
		summary := counted("pytest", m[1])
		if strings.Contains(line, " in ") || strings.Contains(line, "passed") {
			p.end(summary)
		}
	} else if m := pytestShort(line); m != nil {
		p.list("pytest", m[2], m[1])
	} else if strings.Contains(line, ".py::") {
		if m := pytestVerbose(line); m != nil {
			p.list("pytest", m[1], m[2])
		}
	}
}

var (
	unittestFailure = pattern(`^(FAIL|ERROR): (\w+ \([\w.]+\))`)
	unittestRan     = pattern(`^Ran (\d{1,9}) tests? in [\d.]+s$`)
	unittestVerdict = pattern(`^(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$`)
)

type unittest struct {
	runs
	ran string
}

func (u *unittest) read(line string) {
	if m := unittestFailure(line); m != nil {
		u.list("unittest", m[2], m[1])
	} else if m := unittestRan(line); m != nil {
		u.ran = m[1]
	} else if m := unittestVerdict(line); m != nil && u.ran != "" {
		summary := Result{Runner: "unittest"}
		for part := range strings.SplitSeq(m[1], ", ") {
			outcome, number, _ := strings.Cut(part, "=")
			n, _ := strconv.ParseUint(number, 10, 30)
			summary.count(unittestOutcomes[outcome], int(n))
		}
		ran, _ := strconv.Atoi(u.ran)
		summary.Passed, u.ran = max(ran-summary.Failed-summary.Skipped, 0), ""
		u.end(summary)
	}
}

var unittestOutcomes = map[string]string{
	"failures": "failed", "errors": "failed", "unexpected successes": "failed", "skipped": "skipped", "expected failures": "skipped",
}

var (
	goResult  = pattern(`^--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$`)
	goPackage = pattern(`^(ok|FAIL) +(\S+) +(?:[\d.]+s|\(cached\)|\[(?:build|setup) failed\])`)
)

// goTest counts a test that has subtests by those alone.
type goTest struct {
	runs
	// tests has the present package's outcomes, in order.
	tests [][2]string
}

func (g *goTest) read(line string) {
	if strings.HasPrefix(line, `{"`) && strings.Contains(line, `"Action":"output"`) { // go test -json
		line = strings.Join(strings.Fields(gjson.Get(line, "Output").Str), " ")
	}
	if m := goResult(line); m != nil {
		g.tests = append(g.tests, [2]string{m[2], m[1]})
	} else if m := goPackage(line); m != nil {
		g.listTests()
		if m[1] == "ok" {
			g.open.PassedPackages++
		} else if g.open.Failed == 0 { // it did not build, or it crashed
			g.list("go test", m[2], "fail")
		}
		g.open.Runner, g.open.Partial = "go test", false
		g.end(g.open)
	}
}

func (g *goTest) listTests() {
	// A parent that fails by itself still counts, and so is keyed by its outcome too.
	parents := map[[2]string]bool{}
	for _, test := range g.tests {
		for i, c := range test[0] {
			if c == '/' {
				parents[[2]string{test[0][:i], test[1]}], parents[[2]string{test[0][:i], "PASS"}] = true, true
			}
		}
	}
	for _, test := range g.tests {
		if !parents[test] {
			g.list("go test", test[0], test[1])
		}
	}
	g.tests = nil
}

func (g *goTest) result() Result {
	g.listTests()
	return g.runs.result()
}

var (
	jestSuites    = pattern(`^Test (?:Suites:|Files) +(\d+ (?:failed|passed|skipped|total).*)$`)
	jestSummary   = pattern(`^Tests(:?) +(\d+ (?:failed|passed|skipped|todo|total).*|no tests)$`)
	jestFile      = pattern(`^FAIL +(\S+\.[cm]?[jt]sx?)(?: \(.*\)| \[.*\]|( > .+))?$`)
	jestSuiteLost = "Test suite failed to run"
)

// jest also reads vitest, which follows its layout.
type jest struct {
	runs
	file   string
	suites Result
	// lost counts the files that could not be run, whose tests are in no total.
	lost int
}

func (j *jest) read(line string) {
	if m := jestFile(line); m != nil {
		j.file = m[1]
		if m[2] != "" {
			j.open.name(m[1] + m[2])
		}
	} else if name, ok := strings.CutPrefix(line, "● "); ok && name != "Console" {
		if name == jestSuiteLost && !slices.Contains(j.open.Failing, j.file) {
			j.lost++
		}
		if name == jestSuiteLost {
			name = j.file
		}
		if j.file != "" {
			j.list("jest", name, "failed")
		} else if name != "" { // other programs print bullets too, so it counts only if a summary follows
			j.open.name(name)
		}
	} else if m := jestSuites(line); m != nil {
		j.suites = counted("jest", m[1])
	} else if m := jestSummary(line); m != nil {
		summary := counted(map[string]string{":": "jest", "": "vitest"}[m[1]], m[2])
		summary.Failed = max(summary.Failed+j.lost, j.suites.Failed)
		j.end(summary)
		j.file, j.suites, j.lost = "", Result{}, 0
	}
}

var (
	cargoResult  = pattern(`^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b`)
	cargoCapture = pattern(`^---- (.+) stdout ----$`)
	cargoSummary = pattern(`^test result: (?:ok|FAILED)\. (\d+ passed; \d+ failed;.*)`)
)

type cargo struct {
	runs
	// naming is set within the list of failures that ends a run, which is all that `| tail` may leave.
	naming bool
}

func (c *cargo) read(line string) {
	if m := cargoSummary(line); m != nil {
		c.end(counted("cargo", m[1]))
		c.naming = false
	} else if m := cargoResult(line); m != nil {
		c.list("cargo", m[1], m[2])
	} else if m := cargoCapture(line); m != nil {
		c.naming = false
	} else if c.naming {
		c.open.name(line)
	} else {
		c.naming = line == "failures:"
	}
}
