package diffview

import (
	"fmt"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview/internal/noise"
	"github.com/stepwind/stepwind/sessions"
)

// Run is a session's history up to one of its steps.
type Run struct {
	sessions.Position
	// Steps is indexed by step number, from step 0.
	Steps []sessions.Step
}

// LoadRun reads the steps that lead to a position, whose step needs only its ID and number.
func LoadRun(r sessions.Reader, at sessions.Position) (Run, error) {
	steps, err := r.Steps(at.Step.ID, 0, at.Step.Number)
	if err == nil && len(steps) != at.Step.Number+1 {
		err = sessions.Errorf(sessions.ErrNotFound, "%s was deleted", at)
	}
	if err == nil {
		at.Step = steps[at.Step.Number]
	}
	return Run{at, steps}, err
}

// Name returns the shortest ref for the run's last step.
func (r Run) Name() string {
	if r.IsHead() {
		return r.Session.Name
	}
	return r.String()
}

// Duration adds up the time that the steps took, without the pauses between them.
func (r Run) Duration() (total time.Duration) {
	for _, step := range r.Steps[1:] {
		total += step.Duration
	}
	return total
}

// Relative returns a path from the workspace, or whole if it lies outside.
func (r Run) Relative(path string) string {
	if workspace := r.Session.Config.WorkDir; workspace != "" {
		return strings.TrimPrefix(path, strings.TrimSuffix(workspace, "/")+"/")
	}
	return path
}

func (r Run) noise() noise.Run {
	run := noise.Run{Workspace: r.Session.Config.WorkDir, Start: r.Steps[0].Started, End: r.Step.Started.Add(r.Step.Duration)}
	if run.Start.IsZero() {
		run.Start = run.End
	}
	for _, step := range r.Steps {
		run.Commands = append(run.Commands, step.Command)
	}
	return run
}

// Exit says how a step ended, such as "exit 1" or "timed out". It is empty if that is unknown.
func Exit(step sessions.Record) string {
	switch {
	case step.TimedOut:
		return "timed out"
	case step.Interrupted:
		return "interrupted"
	case step.Call.Refused:
		return "refused"
	case step.ExitCode != nil:
		return fmt.Sprintf("exit %d", *step.ExitCode)
	case step.Failed():
		return "failed"
	}
	return ""
}
