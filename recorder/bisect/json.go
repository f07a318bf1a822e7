package bisect

import (
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// JSON returns a trial as the API carries it.
func (t Trial) JSON() api.Checked {
	return api.Checked{Step: t.Step.Number, StepID: t.Step.ID, Verdict: string(t.Verdict), Unrestorable: t.Unrestorable, Outcome: t.Outcome}
}

// JSON returns progress as the API carries it.
func (p Progress) JSON() api.Progress { return api.Progress{Checked: p.Trial.JSON(), Left: p.Left} }

// JSON returns trials as the API carries them.
func (c Course) JSON() []api.Checked {
	views := make([]api.Checked, len(c))
	for i, trial := range c {
		views[i] = trial.JSON()
	}
	return views
}

// TrialOf is the inverse of JSON. Its step has only a number and an ID.
func TrialOf(checked api.Checked) Trial {
	return Trial{sessions.Step{ID: checked.StepID, Record: sessions.Record{Number: checked.Step}}, Verdict(checked.Verdict), checked.Outcome, checked.Unrestorable}
}

// LastLines returns the end of what the check printed, made safe for a terminal.
func (t Trial) LastLines(colour bool) []string {
	const kept = 15
	lines := append(termtext.Lines([]byte(t.Stdout), colour), termtext.Lines([]byte(t.Stderr), colour)...)
	if len(lines) > kept {
		return append([]string{"… " + termtext.Count(len(lines)-kept, "earlier line")}, lines[len(lines)-kept:]...)
	}
	return lines
}
