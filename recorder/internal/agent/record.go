package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/secret"
)

// maxTask bounds the first message, as the session's task.
const maxTask = 64 << 10

// saveMemo makes a change to the memo, and leaves that in the guest.
func (r *run) saveMemo(change func(*memo)) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	change(&r.memo)
	data, err := json.Marshal(r.memo)
	r.mu.Unlock()
	if err != nil {
		return err
	}
	return r.guest.SetMemo(r.life, data)
}

// cut records the steps that are ready, and calls saved once the machine runs again.
// The snapshot's memo no longer has them, so no restore records them twice.
func (r *run) cut(saved func()) {
	defer saved()
	recorded, err := r.resident.Record(r.life, func(next int) (drafts []step.Draft, err error) {
		var taken []conversation.Step
		err = r.saveMemo(func(m *memo) { taken = m.Take(next) })
		for _, made := range taken {
			draft := step.Draft{Record: r.describe(made).Record, Run: step.Observed(func(context.Context, *step.Attempt) (importer.Described, string, error) {
				return r.describe(made), r.redacted(made).Arguments(), nil
			})}
			if len(taken) > 1 {
				draft.Notices = []string{sessions.SharedSnapshotNotice(next, next+len(taken)-1)}
			}
			drafts = append(drafts, draft)
		}
		return drafts, err
	}, saved)
	if err != nil { // the machine has moved past the store
		r.end(err)
	}
	for _, made := range recorded {
		r.noteInSession(made)
		r.tellDecided(made)
		r.say(fmt.Sprintf("step %d: %.200s", made.Number, secret.Mask(made.Command)), true)
	}
}

func (r *run) describe(made conversation.Step) importer.Described {
	return r.redacted(made).Describe(r.resident.Session.Config.WorkDir)
}

// redacted takes the secrets out of what the pipeline stores as it is.
func (r *run) redacted(made conversation.Step) conversation.Step {
	made.Call.Arguments = r.resident.Secrets.Redact(made.Call.Arguments)
	return made
}

// noteInSession gives the session its task, its model and its ending, as an import would.
func (r *run) noteInSession(made sessions.Step) {
	now, err := r.sessions.Store.Session(made.Session)
	task, model := now.Task == "" && made.Agent.Prompt != "", now.Labels["model"] == "" && made.Agent.Model != ""
	ended := made.Kind == sessions.KindMessage && made.ExitCode != nil
	if err != nil || made.Call.SubAgent != "" || !task && !model && !ended {
		return
	}
	r.setDetails(func(d *sessions.Details) {
		if task {
			d.Task = secret.Mask(fmt.Sprintf("%.*s", maxTask, made.Agent.Prompt))
		}
		if model && d.Labels == nil {
			d.Labels = map[string]string{}
		}
		if model {
			d.Labels["model"] = fmt.Sprintf("%.200s", made.Agent.Model)
		}
		if ended {
			d.Ending = endingOf(*made.ExitCode, made.ID)
		}
	})
}

func endingOf(exitCode int, stepID string) sessions.Ending {
	const hungUp, interrupted, terminated = 128 + 1, 128 + 2, 128 + 15
	detail := fmt.Sprint("exit code ", exitCode)
	switch exitCode {
	case 0:
		return sessions.Ending{Kind: sessions.Submitted, Step: stepID}
	case hungUp, interrupted, terminated:
		return sessions.Ending{Kind: sessions.Interrupted, Detail: detail, Step: stepID}
	default:
		return sessions.Ending{Kind: sessions.Crashed, Detail: detail, Step: stepID}
	}
}
