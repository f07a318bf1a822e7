package cause

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// askWhy asks for a check, and for a harness if the agent is not in the sandbox. That is never taken from the recording.
func (t *Tools) askWhy(session sessions.Session) {
	env, title := t.Env, "Why did "+session.Name+" fail?"
	t.askCheck(title, "A command that passes when the task is done.", func() {
		if session.Config.Agent != nil {
			t.planWhy(title, session, why.Resident(env.Client, session, api.RunAgent{Access: client.ModelAccess(jsonview.NewSession(session))}))
			return
		}
		env.Ask(ui.Prompt{
			Title: title, Value: cmp.Or(t.harness, env.Getenv("STEPWIND_HARNESS")),
			Help: "The command that starts the agent, such as python agent.py. It runs on this machine, several at once.",
			Accept: func(harness string) error {
				if t.harness = strings.TrimSpace(harness); t.harness == "" {
					return errors.New("give the command that starts the agent")
				}
				agent, err := why.Harness(env.Client, client.Retry{Harness: []string{t.harness}})
				if err == nil {
					t.planWhy(title, session, agent)
				}
				return err
			},
		})
	})
}

// planWhy shows the most that a search would spend, and starts it if the user agrees.
func (t *Tools) planWhy(title string, session sessions.Session, agent why.Agent) {
	env := t.Env
	experiment := why.Experiment{
		Client: env.Client, Reader: env.Reader, Agent: agent, Jobs: why.DefaultJobs, RunTimeout: why.DefaultRunTimeout,
		Check: client.Check{Command: t.check, Timeout: client.DefaultCheckTimeout},
	}
	var study *why.Study
	env.Change("Checking "+session.Name, func(ctx context.Context, _ api.Listener) error {
		last, err := sessions.Resolve(env.Reader, session.ID)
		if err == nil {
			study, err = experiment.Search(ctx, last, -1, why.DefaultBudget)
		}
		return err
	}, func() {
		env.Confirm(title, strings.Join(study.Notices, "\n\n"), "start", func() { t.runWhy(title, session, study) })
	})
}

// runWhy takes the samples. The timeline draws them, as the catalogue hears of each.
func (t *Tools) runWhy(title string, session sessions.Session, study *why.Study) {
	env := t.Env
	env.ShowStep(session.ID, session.Steps)
	var result why.Result
	env.Change("Sampling "+session.Name, func(ctx context.Context, listener api.Listener) (err error) {
		ended := 0
		result, err = study.Run(ctx, func(sample why.Sample) {
			ended++
			listener.Say(fmt.Sprintf("run %d of at most %d, %s", ended, study.Limit(), sample))
		})
		return err
	}, func() {
		if result.DecisiveStep != nil {
			env.ShowStep(session.ID, *result.DecisiveStep)
		}
		if result.Example == nil {
			env.Tell(title, result.Summary)
			return
		}
		env.Choose(title, result.Summary, ui.Choice{Key: "c", Label: "compare with " + *result.Example + ", which passed", Do: func() {
			env.Resolve(session.ID, func(failed sessions.Position) {
				env.Resolve(*result.Example, func(passed sessions.Position) { env.ShowComparison(failed, passed) })
			})
		}}, ui.Choice{Key: "n", Label: "close", Do: func() {}})
	})
}
