package sessions

import (
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// EndingKind says how a run stopped. It says nothing of whether the task was done: that is a Verdict.
type EndingKind string

// The ways in which a run ends.
const (
	// Submitted is an agent stopping of its own accord.
	Submitted EndingKind = "submitted"
	Crashed   EndingKind = "crashed"
	// HitLimit is running out of steps, money, context or time.
	HitLimit    EndingKind = "limit"
	Interrupted EndingKind = "interrupted"
)

// Ending is how a run stopped. The zero value stands for not knowing.
type Ending struct {
	Kind EndingKind `cbor:"Kind"`
	// Detail is the agent's own status or error, and is not trusted.
	Detail string `cbor:"Detail,omitzero"`
	// Step is the ID of the run's last step.
	Step string `cbor:"Step"`
}

// Abnormal reports whether the run is known to have been cut short.
func (e Ending) Abnormal() bool { return e.Kind != "" && e.Kind != Submitted }

// Ended returns how the session's run stopped. A session whose head is elsewhere, such as a branch, has no ending.
func (s Session) Ended() Ending {
	if s.Ending.Step != s.Head {
		return Ending{}
	}
	return s.Ending
}

// MaxFailingTests bounds the names that a verdict keeps.
const MaxFailingTests = 200

// Tests is what a grader said of single tests.
type Tests struct {
	// Failing names the first of the tests that failed, and Failed counts them all.
	Failing []string `cbor:"Failing"`
	Failed  int      `cbor:"Failed"`
}

// FailingTests names the tests that the session's grader saw fail, if it named any.
func (s Session) FailingTests() []string {
	if s.Verdict == nil || s.Verdict.Tests == nil {
		return nil
	}
	return s.Verdict.Tests.Failing
}

// Submission returns the diff that an imported run handed in with a step, which is its last. It is empty if there was none.
func Submission(objects object.Getter, step Record) (string, error) {
	diff, err := blob.Read(objects, step.Call.SubmittedBlob(), MaxArguments)
	return string(diff), err
}
