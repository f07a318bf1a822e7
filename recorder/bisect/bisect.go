// Package bisect finds where in a session a check starts or stops passing, by
// running it in throwaway forks of the steps' machines.
package bisect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// SkipCode is the exit code by which a check says that it cannot judge a step.
const SkipCode = 125

// slowCheck is about what a restore takes. Preparing forks would only get in the way of a quicker check.
const slowCheck = 300 * time.Millisecond

// Verdict is what a check made of a step.
type Verdict string

// The verdicts. A timeout fails, and a step is skipped if its fork's machine dies or cannot be restored.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	Skip Verdict = "skip"
)

// VerdictOf returns what a check's outcome stands for.
func VerdictOf(outcome api.Outcome) Verdict {
	switch {
	case outcome.TimedOut:
	case outcome.ExitCode == nil || outcome.Interrupted || *outcome.ExitCode == SkipCode:
		return Skip
	case *outcome.ExitCode == 0:
		return Pass
	}
	return Fail
}

// Sign returns the verdict as one character.
func (v Verdict) Sign() string { return map[Verdict]string{Pass: "✓", Fail: "✗", Skip: "?"}[v] }

// Trial is one run of the check.
type Trial struct {
	Step    sessions.Step
	Verdict Verdict
	api.Outcome
	// Unrestorable is set if the check never ran, because the step's memory could not be restored.
	Unrestorable bool
}

// Ending says how the check ended.
func (t Trial) Ending() string {
	switch {
	case t.Unrestorable:
		return "cannot be restored"
	case t.TimedOut:
		return "timed out"
	case t.ExitCode == nil:
		return "its machine died"
	}
	return fmt.Sprint("exit ", *t.ExitCode)
}

// Progress is a trial that has just ended, and about how many are left.
type Progress struct {
	Trial
	Left int
}

func (p Progress) String() string {
	text := fmt.Sprintf("step %d: %s (%s)", p.Step.Number, p.Verdict, p.Ending())
	if p.Left > 0 {
		text += fmt.Sprintf("; about %d to go", p.Left)
	}
	return text
}

// Search is a check and a stretch of a session to run it on.
type Search struct {
	Reader sessions.Reader
	// The stretch runs from the step numbered First to Last.
	First int
	Last  sessions.Position
	// Run runs the check in a fork, as a client.Checker does. Set FilesOnly if its forks have no memory.
	Run       func(context.Context, sessions.Position, api.Listener) (api.Outcome, error)
	FilesOnly bool
	// Prepare, if set, hears of a step that may be run next.
	Prepare func(context.Context, sessions.Position)

	// Notice hears of anything lost or weakened. Either may be nil, and no two calls overlap.
	Progress func(Progress)
	Notice   func(string)
}

// Result is what Bisect found.
type Result struct {
	// Bad is the first trial to fail, and Good the last to pass before it.
	// The check skipped the steps in Skipped, which lie between, so one of them may be the guilty one.
	Good, Bad Trial
	Skipped   []int
	// Trials are in the order they ran.
	Trials []Trial
}

// Finding puts the result in a sentence.
func (r Result) Finding(session sessions.Session) string {
	bad := session.Ref(r.Bad.Step.Number)
	switch len(r.Skipped) {
	case 0:
		return bad + " is the first bad step"
	case 1:
		return fmt.Sprintf("%s is the first step known to be bad; step %d was skipped, and may be the guilty one", bad, r.Skipped[0])
	}
	return fmt.Sprintf("%s is the first step known to be bad; steps %d to %d were skipped, and may hold the guilty one", bad, r.Skipped[0], r.Skipped[len(r.Skipped)-1])
}

// EndError says that the check does not fail at the end, or was not seen to pass before it.
type EndError struct {
	Trial   Trial
	message string
}

func (e *EndError) Error() string { return e.message }

// Bisect finds the first step at which the check fails, after trying both
// ends. A test or a server is often not there at the start, so a failure at
// the first step ends the search only if the caller has vouched for that step.
func (s Search) Bisect(ctx context.Context, vouched bool) (Result, error) {
	if s.First >= s.Last.Step.Number {
		return Result{}, sessions.Errorf(sessions.ErrInvalid, "there is nothing to bisect: the good step (%d) must come before the bad one (%d)", s.First, s.Last.Step.Number)
	}
	r, err := s.begin(ctx)
	if err != nil {
		return Result{}, err
	}
	result, err := r.bisect(ctx, vouched)
	if _, undecided := errors.AsType[*EndError](err); undecided && r.unrestorable != nil {
		return Result{}, r.tooFewRestored()
	}
	return result, err
}

// tooFewRestored explains a search that the steps which could be restored were not enough for.
func (r *run) tooFewRestored() error {
	return fmt.Errorf("too few steps can be restored to tell; --files-only checks each step's files without its processes\n%w", r.unrestorable)
}

func (r *run) bisect(ctx context.Context, vouched bool) (Result, error) {
	bad, err := r.lastJudged(ctx)
	if err != nil {
		return Result{}, err
	}
	if r.tried[bad].Verdict == Pass {
		return Result{}, r.endError(bad, "the check passes at %s, so there is nothing to find: `stepwind probe` shows whether it ever failed")
	}
	start, err := r.try(ctx, 0, func() int { return halvings(bad) })
	if err != nil {
		return Result{}, err
	}
	if start == Fail && vouched {
		return Result{}, r.endError(0, "the check already fails at %s: give another step as --good, or see whether it ever passed with `stepwind probe`")
	} else if start == Fail && bad > 1 {
		r.say(fmt.Sprintf("the check fails at step %d too, so this looks for a later step that passes, and for the first failure after that", r.First))
	}
	good, bad, err := r.narrow(ctx, 0, bad, Pass)
	if err != nil {
		return Result{}, err
	}
	if r.tried[good].Verdict != Pass {
		return Result{}, r.endError(bad, "the check already fails at %s, and passed at no step that was tried: give one as --good, or try them all with `stepwind probe`")
	}
	result := Result{Good: *r.tried[good], Bad: *r.tried[bad], Trials: r.trials}
	for _, step := range r.steps[good+1 : bad] {
		result.Skipped = append(result.Skipped, step.Number)
	}
	return result, nil
}

// run is a search under way.
type run struct {
	Search
	// steps are those of the stretch whose forks could differ from the one before, and tried their trials so far.
	steps     []sessions.Step
	tried     []*Trial
	preparing sync.WaitGroup

	mu     sync.Mutex
	trials []Trial
	said   []string
	// unrestorable is why the first step that could not be restored was not.
	unrestorable error
}

func (s Search) begin(ctx context.Context) (*run, error) {
	if !s.Last.Step.HasFiles {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%s is only a transcript, and has no snapshots to check: make them with `stepwind rerun %[1]s --name NAME`, and use NAME", s.Last.Session.Name)
	}
	r := &run{Search: s}
	for step, err := range sessions.Walk(ctx, s.Reader, s.Last.Step.ID, s.First, s.Last.Step.Number) {
		if err != nil {
			return nil, err
		}
		if n := len(r.steps); n == 0 || step.Tree != r.steps[n-1].Tree || !slices.Equal(step.Shared, r.steps[n-1].Shared) || r.hasMemory(step) || r.hasMemory(r.steps[n-1]) {
			r.steps = append(r.steps, step)
		}
	}
	r.tried = make([]*Trial, len(r.steps))
	return r, nil
}

func (r *run) hasMemory(step sessions.Step) bool {
	return !r.FilesOnly && step.Snapshot != sessions.SnapshotFiles && step.Snapshot != sessions.SnapshotNone
}

// lastJudged returns the last step that the check does not skip.
func (r *run) lastJudged(ctx context.Context) (int, error) {
	for i := range slices.Backward(r.steps) {
		if verdict, err := r.try(ctx, i, func() int { return min(i, 1) + halvings(i) }); err != nil || verdict != Skip {
			return i, err
		}
	}
	return 0, &EndError{r.trials[0], fmt.Sprintf("the check skipped every step, by exiting with %d or by killing its machine", SkipCode)}
}

func (r *run) endError(i int, format string) error {
	return &EndError{*r.tried[i], fmt.Sprintf(format, r.Last.Session.Ref(r.steps[i].Number))}
}

// narrow closes in on the end of a verdict, until only skipped steps lie between its two sides.
func (r *run) narrow(ctx context.Context, before, after int, earlier Verdict) (int, int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer r.preparing.Wait()
	defer cancel()
	for {
		var untried []int
		for i := before + 1; i < after; i++ {
			if r.tried[i] == nil {
				untried = append(untried, i)
			}
		}
		if len(untried) == 0 {
			return before, after, nil
		}
		half := len(untried) / 2
		middle := untried[half]
		r.prepareMiddle(ctx, untried[:half])
		r.prepareMiddle(ctx, untried[half+1:])
		verdict, err := r.try(ctx, middle, func() int { return halvings(len(untried)+1) - 1 })
		switch {
		case err != nil:
			return 0, 0, err
		case verdict == earlier:
			before = middle
		case verdict != Skip:
			after = middle
		}
	}
}

// prepareMiddle has the fork made that would be tried among these steps, while the check runs in another.
func (r *run) prepareMiddle(ctx context.Context, untried []int) {
	if r.Prepare == nil || len(untried) == 0 || r.trials[len(r.trials)-1].DurationMS < slowCheck.Milliseconds() {
		return
	}
	at := sessions.Position{Session: r.Last.Session, Step: r.steps[untried[len(untried)/2]]}
	r.preparing.Go(func() { r.Prepare(ctx, at) })
}

// halvings returns how many trials it takes to choose among n steps.
func halvings(n int) (count int) {
	for ; n > 1; n = (n + 1) / 2 {
		count++
	}
	return count
}

// try runs the check at a step, unless it has been.
func (r *run) try(ctx context.Context, i int, left func() int) (Verdict, error) {
	if r.tried[i] != nil {
		return r.tried[i].Verdict, nil
	}
	at := sessions.Position{Session: r.Last.Session, Step: r.steps[i]}
	outcome, err := r.Run(ctx, at, api.Listener{Notice: r.say})
	unrestorable := errors.Is(err, api.ReasonNeedsFilesOnly)
	if ctx.Err() != nil {
		return "", ctx.Err()
	} else if err != nil && !unrestorable {
		return "", fmt.Errorf("check %s: %w", at, err)
	}
	trial := Trial{Step: at.Step, Verdict: VerdictOf(outcome), Outcome: outcome, Unrestorable: unrestorable}
	switch {
	case unrestorable:
		trial.Verdict, trial.Notices = Skip, []string{err.Error()}
		r.say("skipping the steps whose memory cannot be restored; --files-only checks their files instead")
	case outcome.TimedOut:
	case outcome.ExitCode == nil || outcome.Interrupted:
		for _, notice := range outcome.Notices {
			r.say(fmt.Sprintf("skipped %s: %s", at, notice))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unrestorable = cmp.Or(r.unrestorable, err)
	if r.tried[i], r.trials = &trial, append(r.trials, trial); r.Progress != nil {
		r.Progress(Progress{trial, left()})
	}
	return trial.Verdict, nil
}

// say passes on each notice once, however many forks give it.
func (r *run) say(notice string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Notice != nil && !slices.Contains(r.said, notice) {
		r.said = append(r.said, notice)
		r.Notice(notice)
	}
}
