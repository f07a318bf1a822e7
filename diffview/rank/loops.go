package rank

import (
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/internal/effects"
	"github.com/stepwind/stepwind/diffview/internal/noise"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
)

const (
	// minLoop is how many failures of one command make a loop.
	minLoop = 3
	// loopOutputBytes is how much of two outputs is compared.
	loopOutputBytes = 64 << 10
)

// failingLoops finds commands that kept failing without progress: nothing was
// changed between two tries, or they printed the same. Editing and testing
// towards a fix is no loop.
func failingLoops(r sessions.Reader, run diffview.Run, did []effects.Step) ([]Flag, error) {
	masker := noise.New(noise.Run{}, noise.Run{})
	var streaks []*[]int
	open := map[string]*[]int{}
	lastChange := 0
	for _, step := range run.Steps[1:] {
		command := strings.TrimSpace(step.Command)
		streak := open[command]
		if streak != nil && refusedInSameReply(step) {
			continue
		}
		if delete(open, command); step.Failed() {
			stuck := streak != nil && (!step.Call.Refused || step.Agent.Prompt == "") // an edit that the user asks for again is a new one
			if stuck && lastChange > (*streak)[len(*streak)-1] {
				var err error
				if stuck, err = sameOutput(r, masker, run.Steps[(*streak)[len(*streak)-1]], step); err != nil {
					return nil, err
				}
			}
			if !stuck {
				streak = new([]int)
				streaks = append(streaks, streak)
			}
			*streak, open[command] = append(*streak, step.Number), streak
		}
		if len(did[step.Number].Changes) > 0 || did[step.Number].Unseen {
			lastChange = step.Number
		}
	}

	var flags []Flag
	for _, streak := range streaks {
		if steps := *streak; len(steps) >= minLoop {
			evidence := fmt.Sprintf("`%s` failed %d times, from step %d to step %d", excerpt(run.Steps[steps[0]].Command), len(steps), steps[0], steps[len(steps)-1])
			flags = append(flags, Flag{FailingLoop, steps[0], evidence})
		}
	}
	return flags, nil
}

// refusedInSameReply reports whether a step is a further edit in the text of one reply, as Aider writes them. Together they are one try.
func refusedInSameReply(step sessions.Step) bool {
	return step.Kind == sessions.KindEdit && step.Call.Refused && step.Call.ID == "" && step.Agent.Reasoning == ""
}

func sameOutput(r sessions.Reader, masker *noise.Masker, a, b sessions.Step) (bool, error) {
	var lines [2][]string
	for side, step := range [...]sessions.Step{a, b} {
		for _, stream := range [...]sessions.Stream{step.Output.Stdout, step.Output.Stderr} {
			data, err := blob.Read(r, stream.Data, loopOutputBytes)
			if err != nil {
				return false, err
			}
			lines[side] = append(lines[side], termtext.Lines(data, false)...)
		}
	}
	return masker.SameLines(lines[0], lines[1], a.Command), nil
}
