package demo

import (
	"context"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// check tells whether the task is done.
const check = "sh test.sh"

// explain has `why` find the step that doomed a run. Outside has the moves to play if the agent cannot run in the sandbox.
func (d director) explain(ctx context.Context, recorded Recorded, outside func(from int) []move) (*why.Result, error) {
	d.progress.Story(fmt.Sprintf("Could we have found that step without reading? Let the agent try again from several: stepwind why %s --check '%s'", recorded.Failed, check))
	reader := d.client.NewReader()
	last, err := sessions.Resolve(reader, recorded.Failed)
	if err != nil {
		return nil, err
	}
	agent := why.Resident(d.client, last.Session, api.RunAgent{})
	if outside != nil {
		quiet := d
		quiet.progress.Step = func(jsonview.Step, bool) {}
		agent = why.Agent{Identity: "demo", Run: func(ctx context.Context, branch jsonview.Session) (bool, error) {
			return false, quiet.playOutside(ctx, branch, outside(branch.Steps), false)
		}}
	}
	experiment := why.Experiment{Client: d.client, Reader: reader, Agent: agent, Jobs: 2, Check: client.Check{Command: check, Timeout: stepTimeout}}
	study, err := experiment.Search(ctx, last, -1, why.DefaultBudget)
	if err != nil {
		return nil, err
	}
	result, err := study.Run(ctx, func(sample why.Sample) { d.progress.Notice(sample.String()) })
	if err != nil {
		return nil, err
	}
	if result.DecisiveStep == nil || *result.DecisiveStep != recorded.Mistake {
		return nil, fmt.Errorf("the demo did not go as scripted: %s", result.Summary)
	}
	_, err = d.client.Note(ctx, last.Session.Ref(recorded.Mistake), "stepwind why: "+result.Summary+".")
	return &result, err
}
