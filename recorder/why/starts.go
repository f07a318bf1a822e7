package why

import (
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/sessions"
)

// lastAction returns the last step in which the agent did something. An agent with no tools does its work by replying.
func lastAction(steps []sessions.Step) int {
	for _, step := range slices.Backward(steps[1:]) {
		if step.Kind != sessions.KindMessage {
			return step.Number
		}
	}
	return len(steps) - 1
}

// actsWithin reports whether the agent did something from one step to another. The range may be empty.
func actsWithin(steps []sessions.Step, first, last int) bool {
	return first <= last && slices.ContainsFunc(steps[first:last+1], func(step sessions.Step) bool { return step.Kind != sessions.KindMessage })
}

// firstOfReply returns the first of the steps that share a snapshot with this one.
func firstOfReply(step sessions.Step) int {
	first, _ := step.SharedSnapshot()
	return first
}

// lastRequest returns the last step before the end at which an agent inside a sandbox heard from its user, or 0.
// From before that step, the agent would never hear the message.
func lastRequest(steps []sessions.Step, end int) int {
	for _, step := range slices.Backward(steps[:end]) {
		if step.Kind == sessions.KindMessage && step.Agent.Prompt != "" && step.Agent.InputTokens == 0 && step.Agent.Model == "" && step.Call.SubAgent == "" {
			return step.Number
		}
	}
	return 0
}

// chooseStarts returns the steps that samples can start from, and what the user should know of that choice.
// The steps are all of a run's, from step 0. A negative first leaves it to the run.
func chooseStarts(steps []sessions.Step, first int, filesOnly bool) (starts []sessions.Step, notices []string) {
	end := lastAction(steps)
	if first < 0 {
		if first = lastRequest(steps, end); lastRequest(steps, first) > 0 {
			notices = append(notices, fmt.Sprintf("looking from your last message, at step %d, since the agent would not get it from earlier ones; --from changes that", first))
		}
	}
	lost := 0
	for _, step := range steps[min(first, end):end] {
		switch _, last := step.SharedSnapshot(); {
		case step.Number < last:
		case !filesOnly && step.Number > 0 && step.Snapshot != sessions.SnapshotFull && step.Snapshot != sessions.SnapshotPending:
			lost++
		default:
			starts = append(starts, step)
		}
	}
	if lost > 0 {
		notices = append(notices, fmt.Sprintf("no sample can start from %d of the steps, which have no snapshot of their memory", lost))
	}
	return starts, notices
}
