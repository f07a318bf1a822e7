package diffview

import (
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// Result says whether a run succeeded.
type Result string

// The results.
const (
	Pass    Result = "pass"
	Fail    Result = "fail"
	Unknown Result = "unknown"
)

// Basis is what a result rests on.
type Basis string

// The bases, from the strongest. ByLastExit means that nobody graded the run.
const (
	ByCheck    Basis = "check"
	ByVerdict  Basis = "verdict"
	ByLastExit Basis = "last_exit_code"
)

// Outcome is whether a run succeeded, and how that is known.
type Outcome struct {
	// Result is Pass only if a check or a verdict says so.
	Result Result
	Basis  Basis
	// Detail is the exit status behind the result, if there is one.
	Detail string
	Score  *float64
	// Ending is how the run stopped, if that is known.
	Ending sessions.Ending
}

// Outcome uses the session's verdict if that is about this step. Failing that, a last
// step that failed is a sign of failure, but one that worked is no sign of success.
func (r Run) Outcome() Outcome {
	outcome := Outcome{Result: Unknown, Basis: ByLastExit, Detail: Exit(r.Step.Record)}
	if r.IsHead() {
		outcome.Ending = r.Session.Ended()
	}
	if verdict := r.Session.Verdict; verdict != nil && r.Step.Number == r.Session.JudgedStep() {
		return Outcome{Result: Result(verdict.String()), Basis: ByVerdict, Score: verdict.Score, Ending: outcome.Ending}
	}
	if r.Step.Failed() && outcome.Ending.Kind == "" {
		outcome.Result = Fail
	}
	return outcome
}

// Grade returns the result that counts in totals: Unknown, unless a check or a verdict decided it.
func (o Outcome) Grade() Result {
	if o.Basis == ByLastExit {
		return Unknown
	}
	return o.Result
}

// String never calls a mere exit code a pass.
func (o Outcome) String() string {
	ending := termtext.Line(string(o.Ending.Kind))
	var text string
	switch {
	case o.Basis == ByCheck && o.Result == Pass:
		text = "pass (check)"
	case o.Basis == ByCheck:
		text = fmt.Sprintf("%s (check: %s)", o.Result, o.Detail)
	case o.Basis == ByVerdict && o.Score != nil:
		text = fmt.Sprintf("%s (marked, score %g)", o.Result, *o.Score)
	case o.Basis == ByVerdict:
		text = string(o.Result) + " (marked)"
	case ending != "":
		return "not graded, " + ending
	case o.Detail == "":
		return "unknown (no exit code)"
	default:
		return o.Detail + " (last exit code only)"
	}
	if o.Ending.Abnormal() {
		text += ", " + ending
	}
	return text
}

// Ending says how a run stopped, such as "crashed: InternalServerError", as one safe line.
func Ending(e sessions.Ending) string {
	const width = 80
	text, _, _ := strings.Cut(strings.TrimSuffix(string(e.Kind)+": "+strings.TrimSpace(e.Detail), ": "), "\n")
	return termtext.Fit(OneLine(text), width)
}
