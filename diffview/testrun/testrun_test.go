package testrun

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestParse(t *testing.T) {
	for name, c := range map[string]struct {
		output, runner, counts string
		failing                []string
	}{
		"pytest -v": {`test_a.py::test_ok PASSED                [ 20%]
test_a.py::test_bad[c - d] FAILED        [ 60%]
test_a.py::test_skip SKIPPED (later)     [ 80%]
test_a.py::test_err ERROR                [100%]
=========== short test summary info ===========
FAILED test_a.py::test_bad[c - d] - AssertionError: no - way
ERROR test_a.py::test_err
===== 1 failed, 1 passed, 1 skipped, 2 warnings, 1 error in 61.09s (0:01:01) =====`,
			"pytest", "2 failed, 1 passed, 1 skipped", []string{"test_a.py::test_bad[c - d]", "test_a.py::test_err"}},
		"pytest -q in colour": {"\x1b[31mFAILED\x1b[0m t/a.py::A::b\n\x1b[31m1 failed\x1b[0m, 23 passed in 2.9s", "pytest", "1 failed, 23 passed", []string{"t/a.py::A::b"}},
		"pytest | head":       {"a.py::one PASSED\na.py::two FAILED\na.py::thr", "pytest", "at least 1 failed, 1 passed", []string{"a.py::two"}},
		"pytest import error": {"ERROR tests/test_a.py - ImportError\n=== 1 error in 0.1s ===", "pytest", "1 failed", []string{"tests/test_a.py"}},
		"pytest -k nothing":   {"=== 12 deselected in 0.2s ===", "pytest", "no tests ran", nil},
		"pytest twice":        {"2 passed in 0.1s\nFAILED a.py::b\n1 failed, 1 passed in 0.1s", "pytest", "1 failed, 3 passed", []string{"a.py::b"}},
		"unittest": {"FAIL: test_a (m.T.test_a)\nERROR: test_b (m.T.test_b)\n-----\nRan 9 tests in 0.002s\n\nFAILED (failures=1, errors=1, skipped=2)",
			"unittest", "2 failed, 5 passed, 2 skipped", []string{"test_a (m.T.test_a)", "test_b (m.T.test_b)"}},
		"unittest ok": {"...\nRan 3 tests in 0.000s\n\nOK", "unittest", "3 passed", nil},
		"go test": {"ok  \tx/a\t0.01s\nok  \tx/c\t(cached)\n--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)\nFAIL\nFAIL\tx/b\t0.02s\nFAIL\tx/d [build failed]\nFAIL",
			"go test", "2 failed, 2 packages ok", []string{"TestA/b", "x/d"}},
		"go test -v": {"--- FAIL: TestA (0.00s)\n    --- PASS: TestA/b (0.00s)\n--- PASS: TestB (0.00s)\n    --- SKIP: TestB/c (0.00s)\nFAIL\tx\t0.1s",
			"go test", "1 failed, 1 passed, 1 skipped", []string{"TestA"}},
		"go test -json": {`{"Time":"t","Action":"output","Output":"--- PASS: TestA (0.00s)\n"}` + "\n" + `{"Time":"t","Action":"output","Output":"ok  \tx\t0.1s\n"}`,
			"go test", "1 passed", nil},
		"jest": {"FAIL ./a.test.js\n  ● sum › adds\n  ● Console\nFAIL ./b.test.js (5.1 s)\n  ● Test suite failed to run\n" +
			"Test Suites: 2 failed, 2 total\nTests:       1 failed, 1 skipped, 4 passed, 6 total",
			"jest", "2 failed, 4 passed, 1 skipped", []string{"sum › adds", "./b.test.js"}},
		"jest | tail": {"Test Suites: 1 failed, 1 total\nTests:       0 total", "jest", "1 failed", nil},
		"vitest": {" FAIL  a.test.ts > sum > adds\n Test Files  1 failed (1)\n      Tests  1 failed | 2 passed (3)",
			"vitest", "1 failed, 2 passed", []string{"a.test.ts > sum > adds"}},
		"cargo": {"test a::ok ... ok\ntest a::bad ... FAILED\n\nfailures:\n\n---- a::bad stdout ----\npanicked\n\nfailures:\n    a::bad\n\n" +
			"test result: FAILED. 1 passed; 1 failed; 2 ignored; 0 measured; 0 filtered out; finished in 0.00s\n" +
			"test result: ok. 3 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s",
			"cargo", "1 failed, 4 passed, 2 skipped", []string{"a::bad"}},
		"cargo | tail": {"failures:\n    a::bad\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored", "cargo", "1 failed", []string{"a::bad"}},
		"no tests":     {"2 errors\n1 warning\n● nginx.service\nERROR: pip failed\nOK\nfailures:\n  none\nprint('1 failed, 2 passed in 1s')\nFAILED to connect", "", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			for _, output := range []string{c.output, strings.ReplaceAll(c.output, "\n", "\r\n") + "\r\n\r\n"} {
				got := Parse([]byte(output))
				require.Equal(t, []any{c.runner, c.counts, c.failing}, []any{got.Runner, got.String(), got.Failing})
			}
		})
	}
}

func TestOfReadsTheEndsOfBothStreamsOfCommandsOnly(t *testing.T) {
	s := sessionstest.Open(t)
	run := sessionstest.Step{Command: "test", Stdout: strings.Repeat("noise\n", MaxBytes/5) + "1 passed in 1s", Stderr: "Ran 2 tests in 1s\nFAILED (errors=1)"}
	read := run
	read.Edit = func(r *sessions.Record) { r.Kind = sessions.KindRead }
	steps, err := s.Steps(sessionstest.Create(t, s, "s", run, read).Head, 1, 2)
	require.NoError(t, err)
	for i, want := range []string{"1 failed, 2 passed", ""} {
		got, err := Of(s, steps[i].Record)
		require.NoError(t, err)
		require.Equal(t, want, got.String())
	}
}
